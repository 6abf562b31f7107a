"""Scoring predictions and submissions against gold labels, and the page about a run."""
