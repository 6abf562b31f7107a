"""Choosing members, the stored ensemble, and predicting with it."""
