"""Compare two sets of rows inside the warehouse, for `diff` and `replay`."""
