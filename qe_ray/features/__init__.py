"""All that is frozen about a sentence: its encoding, its trunk, the evidence beside it, and their cache."""
