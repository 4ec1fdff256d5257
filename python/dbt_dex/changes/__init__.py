"""A baseline, and which nodes differ from it and why."""
