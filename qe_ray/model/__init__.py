"""All that is learnt: adapters, heads and losses; calibration; the stored ensemble."""
