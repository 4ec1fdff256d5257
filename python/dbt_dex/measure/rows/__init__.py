"""What a model's joins do to today's rows."""
