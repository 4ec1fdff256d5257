"""The rules of `map`, one to a file."""
