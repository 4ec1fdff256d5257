"""Each module here registers its rules, and is found without being listed."""
