"""One folder a command, and in it one file a rule. CONTRIBUTING.md says how to write one."""
