"""All that is trained: adapters, heads, the loss, and one trial."""
