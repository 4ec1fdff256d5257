"""All that dbt-dex needs from dbt. Only the front doors choose an implementation."""
