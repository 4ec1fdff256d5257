"""What SQL means, on any data. Nothing here reads a warehouse or a file."""
