"""Public data sets of raw translations with error spans, each turned into JSON Lines that are split by document."""
