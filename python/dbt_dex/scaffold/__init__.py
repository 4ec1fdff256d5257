"""What was proven, written back as YAML."""
