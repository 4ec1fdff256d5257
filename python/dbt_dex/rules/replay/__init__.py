"""The rules of `replay`, one to a file."""
