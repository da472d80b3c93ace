"""Information tables, and the sparse subsets chosen from them."""
