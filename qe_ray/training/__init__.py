"""From labelled data to a stored ensemble. None of it imports Ray."""
