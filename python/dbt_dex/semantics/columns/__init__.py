"""The names, types and origins of a query's columns."""
