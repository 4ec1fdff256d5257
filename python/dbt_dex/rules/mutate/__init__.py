"""The rules of `mutate`, one to a file."""
