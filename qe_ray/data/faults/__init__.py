"""Labelled faults made from good translations."""
