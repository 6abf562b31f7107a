"""Starting or joining Ray, and what its nodes have to offer."""
