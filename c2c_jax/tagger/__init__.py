"""Training slot taggers, and tagging with them."""
