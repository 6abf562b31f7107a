"""From words to subword ids, and back."""
