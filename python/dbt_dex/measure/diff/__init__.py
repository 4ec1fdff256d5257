"""The rows that each model would have before and after a change, and what makes them differ."""
