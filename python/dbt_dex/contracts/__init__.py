"""Contracts and exposures, checked against the SQL."""
