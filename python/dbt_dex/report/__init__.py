"""Records in, another tool's language out. Pure."""
