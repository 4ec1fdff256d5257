"""Defects that can be planted in a model, and where they stand in its file. Pure."""
