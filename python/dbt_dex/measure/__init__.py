"""Questions put to today's data."""
