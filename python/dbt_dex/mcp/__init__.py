"""`dbt-dex mcp`: the commands as tools of a coding agent, over the Model Context Protocol."""
