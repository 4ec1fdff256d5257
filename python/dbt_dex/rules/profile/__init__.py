"""The rules of `profile`, one to a file."""
