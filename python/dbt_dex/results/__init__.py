"""What commands found: the one store, what of it is current, and the accepted findings."""
