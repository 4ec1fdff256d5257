"""Rows that come from something whose meaning the prover does not know, such as a PIVOT.

The same text over the same inputs gives the same rows, so an edit elsewhere can still be proven.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from sqlglot import exp

from dbt_dex.semantics.equivalence.aggregates import contents
from dbt_dex.semantics.equivalence.datatypes import BOOLEAN, WHOLE, signature
from dbt_dex.semantics.equivalence.syntax import spelled
from dbt_dex.semantics.equivalence.values import Bag, Value, call, variable
from dbt_dex.semantics.terms import WHOLE_ROWS

ALL_COLUMNS = "*"
"""The one column of a query whose columns are not known."""


class NamedRows(NamedTuple):
    """A bag, with a name for each output."""

    names: tuple[str, ...]
    bag: Bag

    def columns(self) -> dict[str, Value]:
        """Those whose name is not ambiguous."""
        pairs = zip(self.names, self.bag.outputs, strict=True)
        return {name: value for name, value in pairs if self.names.count(name) == 1}


def unknown_rows(text: str, inputs: Sequence[Value], names: Iterable[str]) -> NamedRows:
    names, row = tuple(names), variable(WHOLE)
    given = [(each.type, each.detail if each.op == "constant" else "") for each in inputs]
    name = signature("other", text, given).name
    outputs = []
    for place, column in enumerate(names):
        kind = signature("other", name, column, names[:place].count(column))
        outputs.append(call("call", kind.name, kind, [*inputs, row]))
    bag = Bag((row,), outputs=tuple(outputs)).where(call("call", name, BOOLEAN, [*inputs, row]))
    return NamedRows(names, bag)


def sealed(rows: Bag) -> Bag:
    """The same rows as those of one table, of which nothing is known but where they come from."""
    values, row = [*rows.outputs, *rows.order], variable(WHOLE)
    args = [contents(rows.giving(values)), row]
    columns = [call("call", f"column {n}", each.type, args) for n, each in enumerate(values)]
    width = len(rows.outputs)
    bag = Bag((row,), outputs=tuple(columns[:width]), order=tuple(columns[width:]))
    return bag.where(call("call", "has row", BOOLEAN, args))


def text_and_inputs(
    query: exp.Expr, ctes: Mapping[str, NamedRows], without: Sequence[str]
) -> tuple[str, list[Value]]:
    """The query apart from what it calls its sources, and the contents of the CTEs it reads."""
    query = query.copy()
    for key in without:
        query.set(key, None)
    nodes = list(query.walk())
    aliases = [n for n in nodes if isinstance(n, exp.TableAlias) and n.name]
    columns = [each for each in nodes if isinstance(each, exp.Column)]
    tables = [n for n in nodes if isinstance(n, exp.Table) and not n.db and n.name in ctes]
    is_plain = _names_all_it_reads(nodes)
    used = {each.name for each in nodes if isinstance(each, exp.Identifier)}
    headings, inputs, read = [], [], list(dict.fromkeys(each.name for each in tables))
    for name in read:
        names, bag = ctes[name]
        kept = [n for n, each in enumerate(names) if not is_plain or each in (*used, ALL_COLUMNS)]
        headings.append([names[n] for n in kept])
        inputs.append(contents(bag.giving([*(bag.outputs[n] for n in kept), *bag.order])))
    if not is_plain:
        return repr((spelled(query), headings)), inputs
    known = list(dict.fromkeys(each.name for each in aliases))
    for table in tables:
        table.set("this", exp.Placeholder(this=str(read.index(table.name))))
    for node, key in [*((each, "this") for each in aliases), *((c, "table") for c in columns)]:
        if node.text(key) in known:
            node.set(key, exp.Placeholder(this=str(known.index(node.text(key)))))
    return repr((spelled(query), headings)), inputs


def _names_all_it_reads(nodes: Sequence[exp.Expr]) -> bool:
    """Whether it reads columns only by name, and uses aliases only to qualify them."""
    aliases = {each.name for each in nodes if isinstance(each, exp.TableAlias)}
    for node in nodes:
        is_counted = isinstance(node, exp.Star) and isinstance(node.parent, exp.Count)
        if isinstance(node, (*WHOLE_ROWS, exp.Pivot, exp.With)) and not is_counted:
            return False
        if isinstance(node, exp.Column) and not node.table and node.name in aliases:
            return False
        if isinstance(node, exp.Table) and (node.alias_column_names or not node.alias):
            return False
        if isinstance(node, exp.Join) and node.method == "NATURAL":
            return False
    return True


def output_names(query: exp.Expr) -> list[str]:
    selects = query.selects if isinstance(query, exp.Query) else []
    is_open = any(each.is_star or each.find(exp.Columns) for each in selects)
    by_name = any(each.args.get("by_name") for each in query.find_all(exp.SetOperation))
    if is_open or by_name or query.args.get("pivots") or not selects:
        return [ALL_COLUMNS]
    return [each.alias_or_name for each in selects]
