"""`docs`: the stored results in dbt's docs site, and as one HTML report."""
