"""Predictions files, submissions, their evaluation, and the report."""
