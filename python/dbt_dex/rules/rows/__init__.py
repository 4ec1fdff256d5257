"""The rules of `rows`, one to a file."""
