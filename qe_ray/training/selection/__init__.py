"""Choosing an ensemble's members and their weights."""
