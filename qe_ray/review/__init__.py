"""Scoring a translation job in this process, the files that reviewers open, and decisions that rest on the scores."""
