"""Users' files as checked segments, and the corpus made of them: splits, derived labels and downloads."""
