"""What the front doors share: start a run, call the command, render its result."""
