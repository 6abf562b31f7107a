"""What the heads are told about each word besides the backbone's states."""
