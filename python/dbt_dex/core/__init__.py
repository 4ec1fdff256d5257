"""What every layer shares: declarations, records, the run, the store and the protocols."""
