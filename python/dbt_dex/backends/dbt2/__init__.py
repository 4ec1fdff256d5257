"""The backend for dbt 2. It parses, selects and compiles, and a 1.x adapter sends the SQL."""
