"""SQL analysis with sqlglot. Pure: text in, records out."""
