"""Judge one measured join: a defect, or plainly meant?"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from sqlglot import exp

from dbt_dex.records import Severity
from dbt_dex.sql.chain import definition, follow, is_not_null
from dbt_dex.sql.joins import JoinSite
from dbt_dex.sql.probes import Counts

NEARLY_A_LOOKUP = 0.25
"""When fewer matched rows than this find several partners, several is the exception."""


@dataclass(frozen=True)
class Knowledge:
    """What the project and the warehouse know beyond the model's own SQL."""

    is_key: Callable[[exp.Table, list[str]], bool]
    """Whether these columns are declared, or named, as the relation's key."""
    is_id: Callable[[str], bool]
    is_filtered: Callable[[exp.Table], bool]
    grains: list[list[str]]
    """The model's declared keys, in lower case."""
    grain_breaks: Callable[[list[str]], bool]


@dataclass(frozen=True)
class Defect:
    rule: str
    severity: Severity
    rows: int
    what: str
    fix: str


def plainly_meant(site: JoinSite) -> str | None:
    """Why the SQL alone shows that this join is there to change the rows."""
    if site.kind not in ("inner", "left", "full"):
        return f"{site.kind} join"
    if site.is_range:
        return "range join"
    if site.kind == "left" and any(map(_is_null, site.right_filters)) and _tests_its_key(site):
        return "anti join"
    start = follow(site.scope)
    names = " ".join([*site.left_aliases, start.table.name if start.table else ""])
    generated = any(scope.expression.find(exp.GenerateSeries) for scope in start.scopes[1:])
    if site.index == 0 and (generated or re.search(r"(?i)spine|calendar", names)):
        return "date spine"
    return None


def judge(site: JoinSite, counts: Counts, known: Knowledge) -> tuple[list[Defect], str | None]:
    """The defects of a join, and why any other change to the rows is taken as meant."""
    if meant := plainly_meant(site):
        return [], meant
    fanout = _fanout(site, counts, known) if counts.multiplied else None
    if isinstance(fanout, str) and fanout.startswith("one-to-many") and site.kind == "inner":
        return [], fanout
    verdicts = [_loss(site, counts, known), fanout]
    reasons = [each for each in verdicts if isinstance(each, str)]
    return [each for each in verdicts if isinstance(each, Defect)], "; ".join(reasons) or None


def _loss(site: JoinSite, counts: Counts, known: Knowledge) -> Defect | str | None:
    lost = counts.unmatched if site.kind == "inner" else counts.unmatched_dropped
    if not lost:
        return None
    what = f"drops {lost:,} of {counts.rows_in:,} rows that find no match"
    what += f", {counts.null_keys:,} of them with a null key"
    if site.kind != "inner":
        if all(is_not_null(each) for each in site.right_filters) and _tests_its_key(site):
            return "semi join"
        what += ": a WHERE on the joined side turns it into an inner join"
        fix = "Move that condition into the ON clause, or let it accept nulls."
        return Defect("row_loss", "error", lost, what, fix)

    table = site.right.table
    if (
        site.right.filtered
        or any(site.sides(each) == {"right"} and not is_not_null(each) for each in site.conditions)
        or (table and not site.uses_right_columns and known.is_filtered(table))
    ):
        return "join to a filtered relation"
    if not site.uses_right_columns and any(
        scope.expression.args.get("distinct") for scope in site.right.scopes
    ):
        return "semi join"
    if _picks_extreme(site):
        return "de-duplication"
    fix = "Use a left join, or load the missing rows. If it is meant, set `expect_row_loss`."
    return Defect("row_loss", "error", lost, what, fix)


def _fanout(site: JoinSite, counts: Counts, known: Knowledge) -> Defect | str:
    flow, rows = site.flow, counts.multiplied or 0
    what = f"repeats {rows:,} of {counts.rows_in:,} rows, so that {counts.rows_out:,} leave it"
    fix = "Reduce the joined side to one row for each key first, or complete the ON clause."

    def defect(severity: Severity, then: str = "") -> Defect:
        return Defect("row_fanout", severity, rows, what + then, fix)

    if flow.summed:
        return defect("error", f", and {flow.summed} is then added up once for each repeat")
    lookup = _is_lookup(site, known)
    if not flow.outputs:
        return defect("warn") if lookup and flow.counted else _collapsed(lookup)

    outputs = {name.lower(): sides for name, sides in flow.outputs.items()}
    for grain in known.grains:
        if all(outputs.get(name) == {"left"} for name in grain) and known.grain_breaks(grain):
            return defect("error", f", and the declared grain {' + '.join(grain)} breaks")
    if any("right" in outputs.get(name, ()) for grain in known.grains for name in grain):
        return "one-to-many join"
    keys = {column.name for _, key in site.keys for column in key.find_all(exp.Column)}
    taken = [name for name, sides in flow.outputs.items() if "right" in sides and name not in keys]
    usual = rows >= NEARLY_A_LOOKUP * (counts.rows_in - (counts.unmatched or 0))
    if not lookup and (any(map(known.is_id, taken)) or (usual and (taken or "*" in outputs))):
        return "one-to-many join"
    return defect("warn")


def _collapsed(lookup: bool) -> str:
    return "de-duplication" if lookup else "one-to-many join that is aggregated"


def _is_lookup(site: JoinSite, known: Knowledge) -> bool:
    """Whether the join is on what should be the key of the joined relation."""
    columns = [column for _, key in site.keys for column in key.find_all(exp.Column)]
    origins = [definition(site.scope, column) for column in columns]
    table = site.right.table
    names = [value.name for source, value in origins if source is table]
    return bool(table and names and known.is_key(table, names))


def _picks_extreme(site: JoinSite) -> bool:
    """`join (select id, max(at) ...)` on both columns keeps the latest row of each id."""
    columns = (column for _, key in site.keys for column in key.find_all(exp.Column))
    values = (definition(site.scope, column)[1] for column in columns)
    return any(value.find(exp.Max, exp.Min) for value in values)


def _tests_its_key(site: JoinSite) -> bool:
    keys = {column for _, key in site.keys for column in key.find_all(exp.Column)}
    return all(set(each.find_all(exp.Column)) <= keys for each in site.right_filters)


def _is_null(condition: exp.Expr) -> bool:
    is_test = isinstance(condition, exp.Is) and isinstance(condition.expression, exp.Null)
    return is_test and not condition.args.get("negate")
