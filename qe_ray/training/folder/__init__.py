"""The run folder: its manifest, trial records and lease."""
