"""The rules of `contracts`, one to a file."""
