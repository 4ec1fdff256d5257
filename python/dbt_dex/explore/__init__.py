"""What is in the warehouse: inventory, profiles, joins and drift."""
