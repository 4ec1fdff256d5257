"""One folder a command. Its `__init__` declares it, and imports nothing that is slow."""
