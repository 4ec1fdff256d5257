"""The dbt project as typed records, from a manifest on disk or in memory."""
