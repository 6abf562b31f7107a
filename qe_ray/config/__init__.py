"""A trial's settings and the search space over them."""
