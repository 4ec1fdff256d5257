"""What a contract promises, beside what the SELECT produces."""

from collections.abc import Iterator, Mapping
from typing import Literal

from typing_extensions import TypedDict

from dbt_dex.project.manifest import Node
from dbt_dex.semantics.columns.shape import Field
from dbt_dex.semantics.lineage import Lineage
from dbt_dex.sql.types import Type, named

Status = Literal["match", "missing", "extra", "untyped", "type", "size", "unchecked"]
CONSTRAINTS = frozenset({"not_null", "unique", "primary_key", "foreign_key", "check"})
ENFORCED = {
    "duckdb": CONSTRAINTS,
    "postgres": CONSTRAINTS,
    "sqlserver": CONSTRAINTS,
    "databricks": frozenset({"not_null", "check"}),
    "snowflake": frozenset({"not_null"}),
    "bigquery": frozenset({"not_null"}),
    "redshift": frozenset({"not_null"}),
    "spark": frozenset(),
}
"""What each adapter's `CONSTRAINT_SUPPORT` marks as enforced."""


class Promise(TypedDict):
    """One column of a contract, or of the SELECT under it."""

    name: str
    promised: str | None
    produced: str | None
    exact: bool
    """False when `produced` is the catalog's type, which is that of the last build."""
    status: Status


def is_enforced(node: Node) -> bool:
    return bool((node.config.get("contract") or {}).get("enforced"))


def constraints(node: Node) -> Iterator[tuple[str | None, str]]:
    """(column, kind) of each constraint. One on the whole model has no column."""
    on_columns = {name: each.get("constraints") or [] for name, each in node.columns.items()}
    for column, declared in [(None, node.constraints), *on_columns.items()]:
        yield from ((column, each["type"]) for each in declared if each["type"] in CONSTRAINTS)


def column_key(name: str) -> str:
    return name.strip('"`').lower()


def has_column(fields: tuple[Field, ...], name: str) -> bool:
    """`a.b` may be a field of the struct `a`."""
    spellings = (column_key(name), column_key(name.partition(".")[0]))
    return any(each.name.lower() in spellings for each in fields)


def promises(node: Node, lineage: Lineage) -> list[Promise]:
    fields = lineage.of(node.id).fields
    produced = {each.name.lower(): each for each in fields or ()}
    built = {name.lower(): kind for name, kind in lineage.project.catalog.get(node.id, {}).items()}
    rows = []
    for name, column in node.columns.items():
        promised, field = column.get("data_type"), produced.get(column_key(name))
        kind, exact = _produced(field, built, lineage.dialect) if field else (None, True)
        status: Status = "unchecked"
        if fields is not None and not has_column(fields, name):
            status = "missing"
        elif not promised:
            status = "untyped"
        elif kind:
            status = _compare(named(promised, lineage.dialect), kind)
        rows.append(_row(name, promised, kind, exact, status))

    listed = {column_key(part) for name in node.columns for part in (name, name.partition(".")[0])}
    for key, field in produced.items():
        if key not in listed:
            rows.append(_row(field.name, None, *_produced(field, built, lineage.dialect), "extra"))
    return rows


def _row(
    name: str, promised: str | None, kind: Type | None, exact: bool, status: Status
) -> Promise:
    produced = kind.name if kind else None
    return Promise(name=name, promised=promised, produced=produced, exact=exact, status=status)


def _produced(
    field: Field, built: Mapping[str, str], dialect: str | None
) -> tuple[Type | None, bool]:
    if field.type.known:
        return field.type, True
    stored = built.get(field.name.lower())
    return (named(stored, dialect) if stored else None), False


def _compare(promised: Type, produced: Type) -> Status:
    if promised.name == produced.name:
        return "match"
    if promised.name in ("struct", "array", "record") and produced.family == "nested":
        return "unchecked"
    return "size" if promised.base == produced.base and promised.family != "nested" else "type"
