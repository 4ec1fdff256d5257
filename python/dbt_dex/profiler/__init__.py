"""The package's Jinja, run from Python. No other code names a macro."""
