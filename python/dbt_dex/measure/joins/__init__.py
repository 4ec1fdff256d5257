"""Which relations join: declared, inferred from names and profiles, and verified."""
