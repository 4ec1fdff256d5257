"""The rules of `diff`, one to a file."""
