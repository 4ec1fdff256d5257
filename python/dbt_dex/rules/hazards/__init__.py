"""The rules of `hazards`, one to a file."""
