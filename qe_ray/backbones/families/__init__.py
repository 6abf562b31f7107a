"""A file for each family of checkpoints: where its tensors lie, and how it tokenises."""
