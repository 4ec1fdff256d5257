"""The rules of `drift`, one to a file."""
