"""Which rows the next run of an incremental model adds to those that are stored."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from sqlglot import exp

from dbt_dex.changes.filters import Branches, filters, reads_itself, row_filter, sources_of
from dbt_dex.commands.plan.change import Change, Impact, by_name, is_cumulative
from dbt_dex.commands.plan.risk import Found, Risk, Risks, by_cause, rule, search
from dbt_dex.commands.plan.rules.storage import unique_key, unique_key_change
from dbt_dex.project.declared import column_names, tested_grains
from dbt_dex.project.manifest import Node
from dbt_dex.project.relations import node_key
from dbt_dex.semantics.columns.shape import Origin
from dbt_dex.semantics.lineage import Lineage
from dbt_dex.sql.parse import NotUnderstood, inlined_model

_FIX = "Check that no row is loaded twice or skipped, or plan a full refresh."


@rule("warn", _FIX)
def incremental_filter_change(change: Change, impact: Impact) -> Risks:
    """Review. An incremental model picks its new rows in another way, or takes over a table with no
    filter or key to stop rows from repeating."""
    old, node = change.old, change.node
    if not old or not change.keeps_history or not change.edit or change.unseen_branch:
        return
    try:
        earlier, later = filters(*_both(impact, old, node))
    except NotUnderstood:
        return  # `unknown_columns` says so
    key, strategy = unique_key(node), node.config.get("incremental_strategy")
    replaces = bool(key) and strategy in (None, "merge", "delete+insert")
    if not is_cumulative(old):
        if node.kind == "model" and not _takes_over(impact, node, key, later, replaces):
            text = f"Its first run adds to all the rows that the {old.materialized} holds, and"
            yield Risk("review", f"{text} nothing proves that none is repeated or lost.")
    elif earlier != later and not later and not replaces:
        yield Risk("review", "Its incremental filter is gone, so stored rows load again.")
    elif earlier != later and later:
        yield Risk("review", "Its incremental filter changes which rows count as new.")


@search
def recomputed_keys(impact: Impact) -> Iterator[Found]:
    """A key or watermark that is computed anew, however far upstream, fits no stored row."""
    edits = impact.edits
    for node in (edits.after.nodes[key] for key in edits.reached()):
        old = edits.old.get(node.id)
        if old and is_cumulative(old) and impact.keeps_history(node):
            key = column_names(node.config.get("unique_key"))
            names = dict.fromkeys(_watermarks(impact, node), incremental_filter_change)
            names |= dict.fromkeys(map(str.lower, key), unique_key_change)
            for name, found in names.items():
                if chain := recomputed(impact, node, name, set()):
                    text = "It tells new rows from stored ones, and is now computed in another way."
                    yield from by_cause(edits, [(found, Risk("review", text, _FIX, name), chain)])


def _watermarks(impact: Impact, node: Node) -> list[str]:
    try:
        conditions = row_filter(_branches(impact, impact.after, node).plain())
    except NotUnderstood:
        return []
    return sorted({column.name for each in conditions for column in each.find_all(exp.Column)})


def recomputed(
    impact: Impact, node: Node, name: str, seen: set[Origin], constants: bool = False
) -> list[str] | None:
    """The chain from the model that computes a column differently down to `node`."""
    old = impact.edits.old.get(node.id)
    if old and node.kind in ("model", "snapshot") and impact.edits.why(node):
        with suppress(NotUnderstood):
            was, now = _both(impact, old, node)
            if not _is_computed_alike(was, now, name, constants):
                return [node.id]
    fields = impact.after.of(node.id).fields
    origins = {o for each in fields or () if each.name.lower() == name for o in each.origins}
    if fields is None:
        origins = {Origin(parent, name) for parent in node.parents}
    for origin in sorted(origins - seen, key=str):
        seen.add(origin)
        parent = impact.edits.after.nodes.get(origin.node)
        column = origin.column and origin.column.lower()
        if parent and column and (chain := recomputed(impact, parent, column, seen, constants)):
            return [*chain, node.id]
    return None


def _takes_over(
    impact: Impact, node: Node, key: set[str], conditions: set[exp.Expr], replaces: bool
) -> bool:
    """Whether a run over a fully built table provably keeps each of its rows once."""
    if not conditions:
        return replaces
    grains = tested_grains(impact.edits.after).get(node.id, [])
    if replaces and any({name.lower() for name in grain} <= key for grain in grains):
        return True
    marks = {_high_water(each) for each in conditions if not isinstance(each, exp.Select)}
    return len(marks) == 1 and None not in marks and (not key or (replaces and marks <= key))


def _high_water(condition: exp.Expr) -> str | None:
    """The column of `column > (select max(column) from this)`."""
    if not isinstance(condition, exp.GT) or not isinstance(condition.this, exp.Column):
        return None
    query = condition.expression.unnest()
    if not isinstance(query, exp.Select) or query.args.get("where"):
        return None
    value = query.expressions[0].unalias()
    value = value.this if isinstance(value, exp.Coalesce) else value
    maximum = value.this if isinstance(value, exp.Max) else None
    whole = isinstance(maximum, exp.Column) and maximum.name == condition.this.name
    return condition.this.name.lower() if whole and reads_itself(query) else None


def _both(impact: Impact, old: Node, node: Node) -> tuple[Branches, Branches]:
    was, now = _branches(impact, impact.before, old), _branches(impact, impact.after, node)
    texts = [impact.edits.at_todays_time(sql, "\n".join(now.texts), old, node) for sql in was.texts]
    return was if texts == was.texts else replace(was, texts=texts), now


def _branches(impact: Impact, side: Lineage, node: Node) -> Branches:
    parents = filter(None, map(side.project.nodes.get, node.parents))
    columns = {
        node_key(parent).rpartition(".")[2]: by_name(fields).keys()
        for parent in parents
        if (fields := side.stored(parent))
    }
    return Branches(node, impact.sql(side, node), impact.after.dialect, columns)


def _is_computed_alike(was: Branches, now: Branches, name: str, constants: bool) -> bool:
    """By the same expressions, from the same tables."""
    tables = [
        {(each.table, each.copy) for each in sources.output(side.queries[-1], name)}
        for side, sources in zip((was, now), sources_of(was, now), strict=True)
    ]
    earlier, later = (_definitions(side.plain()[-1], name, constants) for side in (was, now))
    return earlier == later and (tables[0] == tables[1] or not all(tables))


def _definitions(query: exp.Query, name: str, constants: bool) -> set[exp.Expr]:
    """The computations behind a column. Renaming it and casting it do not count."""
    found: set[exp.Expr] = set()
    aliases = [each for each in query.find_all(exp.Alias) if not inlined_model(each)]
    for wanted in (names := [name]):
        for value in (each.this for each in aliases if each.alias == wanted):
            while isinstance(value, exp.Cast | exp.Paren):
                value = value.this
            if not isinstance(value, exp.Column) and (constants or value.find(exp.Column)):
                found.add(value)
            names += {column.name for column in value.find_all(exp.Column)} - {*names}
    return found or {exp.column(names[-1])}
