"""Frozen features, computed once and kept on disk for every trial."""
