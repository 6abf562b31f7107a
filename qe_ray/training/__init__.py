"""One trial, the trunk cache, and the run folder with its trial records."""
