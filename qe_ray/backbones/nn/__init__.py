"""The one Transformer implementation that runs every family."""
