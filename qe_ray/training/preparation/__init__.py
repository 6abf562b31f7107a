"""From the user's files to the corpus that trials read."""
