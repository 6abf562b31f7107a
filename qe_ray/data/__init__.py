"""Users' files as checked segments: readers, tokenisers, derived labels and downloads."""
