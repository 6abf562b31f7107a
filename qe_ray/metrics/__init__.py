"""Pure functions: edit alignment, labels, reference-based metrics, QE scores and significance."""
