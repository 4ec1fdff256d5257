"""The rules of `plan`, one to a file."""
