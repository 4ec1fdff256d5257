"""Which declared constraints reject a row."""

from collections.abc import Iterator

from dbt_dex.commands.contracts.promises import is_enforced
from dbt_dex.project.manifest import Node

_ALL = frozenset({"not_null", "unique", "primary_key", "foreign_key", "check"})
ENFORCED = {
    "duckdb": _ALL,
    "postgres": _ALL,
    "sqlserver": _ALL,
    "databricks": frozenset({"not_null", "check"}),
    "snowflake": frozenset({"not_null"}),
    "bigquery": frozenset({"not_null"}),
    "redshift": frozenset({"not_null"}),
    "spark": frozenset(),
}
"""What each adapter's `CONSTRAINT_SUPPORT` marks as enforced."""


def declared(node: Node) -> Iterator[tuple[str | None, str]]:
    """(column, kind) of each constraint. One on the whole model has no column."""
    for column, holder in [(None, node.raw), *node.columns.items()]:
        for constraint in holder.get("constraints") or []:
            if constraint["type"] in _ALL:
                yield column, constraint["type"]


def why_unenforced(node: Node, kind: str, adapter: str) -> str | None:
    if node.materialized in ("view", "ephemeral"):
        return f"dbt applies none to a model materialized as {node.materialized}"
    if not is_enforced(node):
        return "dbt applies none without an enforced contract"
    return None if kind in ENFORCED.get(adapter, _ALL) else f"{adapter} does not enforce it"
