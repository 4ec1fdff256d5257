"""Which rows the next run of an incremental model adds to those that are stored."""

from collections.abc import Iterator
from contextlib import suppress

from sqlglot import exp

from dbt_dex.analysis.declared import column_names, tested_grains
from dbt_dex.analysis.lineage import Lineage
from dbt_dex.commands.plan.change import Change, Impact, is_cumulative
from dbt_dex.commands.plan.risk import Found, Risk, Risks, by_cause, rule, search
from dbt_dex.commands.plan.rules.storage import unique_key, unique_key_change
from dbt_dex.project.manifest import Node
from dbt_dex.project.relations import node_key
from dbt_dex.sql.parse import NotUnderstood, conjuncts, inlined_model, parse, relation_key
from dbt_dex.sql.shape import Origin

_FIX = "Check that no row is loaded twice or skipped, or plan a full refresh."
_THIS = "this"


@rule("warn", _FIX)
def incremental_filter_change(change: Change, impact: Impact) -> Risks:
    """Review. An incremental model picks its new rows in another way, or takes over a table with no
    filter or key to stop rows from repeating."""
    old, node = change.old, change.node
    if not old or not change.keeps_history or not change.edit or change.unseen_branch:
        return
    try:
        was = _queries(impact, impact.before, old)
        now = _queries(impact, impact.after, node)
    except NotUnderstood:
        return  # `unknown_columns` says so
    key, strategy = unique_key(node), node.config.get("incremental_strategy")
    earlier, later = _filter(was), _filter(now)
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
                if chain := _recomputed(impact, node, name, set()):
                    text = "It tells new rows from stored ones, and is now computed in another way."
                    yield from by_cause(edits, [(found, Risk("review", text, _FIX, name), chain)])


def _watermarks(impact: Impact, node: Node) -> list[str]:
    try:
        conditions = _filter(_queries(impact, impact.after, node))
    except NotUnderstood:
        return []
    return sorted({column.name for each in conditions for column in each.find_all(exp.Column)})


def _recomputed(impact: Impact, node: Node, name: str, seen: set[Origin]) -> list[str] | None:
    """The chain from the model that computes a column differently down to `node`."""
    old = impact.edits.old.get(node.id)
    if old and node.kind in ("model", "snapshot") and impact.edits.why(node):
        with suppress(NotUnderstood):
            was = _queries(impact, impact.before, old)[-1]
            now = _queries(impact, impact.after, node)[-1]
            if _definitions(was, name) != _definitions(now, name):
                return [node.id]
    fields = impact.after.of(node.id).fields
    origins = {o for each in fields or () if each.name.lower() == name for o in each.origins}
    if fields is None:
        origins = {Origin(parent, name) for parent in node.parents}
    for origin in sorted(origins - seen, key=str):
        seen.add(origin)
        parent = impact.edits.after.nodes.get(origin.node)
        column = origin.column and origin.column.lower()
        if parent and column and (chain := _recomputed(impact, parent, column, seen)):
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
    whole = isinstance(value, exp.Max) and value.this == condition.this and _reads_itself(query)
    return condition.this.name.lower() if whole else None


def _queries(impact: Impact, side: Lineage, node: Node) -> list[exp.Query]:
    """Each branch, without what an alias, letter case or the target decides."""
    queries = [parse(text, impact.after.dialect) for text in impact.sql(side, node)]
    for query in queries:
        for table in list(query.find_all(exp.Table)):
            own = relation_key(table) == node_key(node)
            if own or table.db:
                table.replace(exp.table_(_THIS if own else table.name))
        for column in query.find_all(exp.Column):
            for part in ("table", "db", "catalog"):
                column.set(part, None)
        for identifier in query.find_all(exp.Identifier):
            identifier.set("this", identifier.name.lower())
            identifier.set("quoted", False)
    return queries


def _filter(queries: list[exp.Query]) -> set[exp.Expr]:
    """The conditions that only one branch has, and whatever reads the stored table."""
    full, incremental = _conditions(queries[0]), _conditions(queries[-1])
    readers = {each for each in incremental if _reads_itself(each)}
    for table in queries[-1].find_all(exp.Table):
        if table.name == _THIS and isinstance(table.parent, exp.From) and table.parent_select:
            readers.add(table.parent_select)
    return (full ^ incremental) | readers


def _conditions(query: exp.Query) -> set[exp.Expr]:
    clauses = [
        *query.find_all(exp.Where, exp.Having, exp.Qualify, exp.Limit),
        *(join.args.get("on") for join in query.find_all(exp.Join)),
    ]
    return {each for clause in clauses for each in conjuncts(clause)}


def _reads_itself(node: exp.Expr) -> bool:
    return any(table.name == _THIS for table in node.find_all(exp.Table))


def _definitions(query: exp.Query, name: str) -> set[exp.Expr]:
    """The computations behind a column. Renaming it, casting it and constants do not count."""
    found: set[exp.Expr] = set()
    aliases = [each for each in query.find_all(exp.Alias) if not inlined_model(each)]
    for wanted in (names := [name]):
        for value in (each.this for each in aliases if each.alias == wanted):
            while isinstance(value, exp.Cast | exp.Paren):
                value = value.this
            if not isinstance(value, exp.Column) and value.find(exp.Column):
                found.add(value)
            names += {column.name for column in value.find_all(exp.Column)} - {*names}
    return found or {exp.column(names[-1])}
