"""The project as the warehouse holds it: its relations, and SQL that runs over them."""
