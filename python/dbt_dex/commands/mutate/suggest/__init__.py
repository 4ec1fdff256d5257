"""Write the unit tests that kill surviving mutants."""
