"""The only code that imports dbt."""
