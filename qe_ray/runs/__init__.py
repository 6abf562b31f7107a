"""The run folder: its manifest, corpus, trial records and lease, and all that prepares or resumes one."""
