"""`--dry-run`: what a run would download, store and take."""
