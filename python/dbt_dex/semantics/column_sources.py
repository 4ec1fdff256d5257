"""Which table's column a name in a query stands for, whatever the aliases and CTEs between.

In `with s as (select id, loaded as seen from scans) select 1 from parcels p, s where s.seen > 0`,
`s.seen` stands for `scans.loaded`. It needs no catalog: a bare name that several tables may hold
stands for all of them.
"""

from collections.abc import Iterator, Mapping
from collections.abc import Set as AbstractSet
from typing import NamedTuple

from sqlglot import exp

from dbt_dex.sql.parse import INLINED, own_nodes


class Source(NamedTuple):
    """A column of a stored table or an ephemeral model, in lower case."""

    table: str
    column: str
    copy: int = 0
    """Which reading of the table it is, in a self join."""
    combined: bool = False
    """Whether its rows were grouped, ranked or limited on the way."""


class ColumnSources:
    """`columns` are the tables' columns, where known. `seen` collects those that SQL proves."""

    def __init__(self, columns: Mapping[str, AbstractSet[str]], seen: set[tuple[str, str]]) -> None:
        self._columns, self._seen = columns, seen
        self._found: dict[tuple[int, str], tuple[exp.Expr, set[Source]]] = {}

    def of(self, column: exp.Column) -> set[Source]:
        name, qualifier, select = column.name.lower(), column.table.lower(), column.parent_select
        while select and qualifier:
            if any(each.alias_or_name.lower() == qualifier for each in _relations(select)):
                return self._among(select, name, qualifier)
            select = select.parent_select
        select = column.parent_select
        if not select:
            return set()
        if qualifier:  # it is a struct's field
            return self._among(select, qualifier, "")
        own = [each for each in select.selects if _computes(each, name)]
        is_own = any(inner is column for each in own for inner in each.find_all(exp.Column))
        found = self._among(select, name, "")
        return found | self.output(select, name) if own and not is_own else found

    def output(self, query: exp.Expr, name: str) -> set[Source]:
        """What feeds a column of a query's result."""
        key = id(query), name
        if key not in self._found:
            self._found[key] = query, set()  # a recursive CTE reads itself
            self._found[key] = query, self._output(query.unnest(), name)
        return self._found[key][1]

    def _output(self, query: exp.Expr, name: str) -> set[Source]:
        if isinstance(query, exp.SetOperation):
            left, right = ([n.lower() for n in q.named_selects] for q in (query.left, query.right))
            by_place = name in left[: len(right)] and "*" not in left + right
            other = right[left.index(name)] if by_place and not query.args.get("by_name") else name
            return self.output(query.left, name) | self.output(query.right, other)
        if not isinstance(query, exp.Select):
            return set()
        found: set[Source] = set()
        if named := [each for each in query.selects if each.alias_or_name.lower() == name]:
            for column in named[0].find_all(exp.Column):
                found |= self.of(column)
        else:
            for star in (each for each in query.selects if each.is_star):
                found |= self._among(query, name, star.text("table").lower())
        return {each._replace(combined=True) for each in found} if _combines(query) else found

    def _among(self, select: exp.Select, name: str, qualifier: str) -> set[Source]:
        holders: list[set[Source]] = []
        earlier: list[set[str]] = []
        for relation in _relations(select):
            found = self._in_relation(relation, name)
            tables = {each.table for each in found}
            copy = earlier.count(tables)
            earlier.append(tables)
            if found and qualifier in ("", relation.alias_or_name.lower()):
                holders.append({each._replace(copy=each.copy + copy) for each in found})
        if len(holders) == 1 and len(holders[0]) == 1:
            self._seen.update(each[:2] for each in holders[0])
        proven = [found for found in holders if any(map(self._is_proven, found))]
        return set().union(*(proven or holders))

    def _is_proven(self, source: Source) -> bool:
        return source.table in self._columns or source[:2] in self._seen

    def _in_relation(self, relation: exp.Expr, name: str) -> set[Source]:
        if isinstance(relation, exp.Subquery):
            return self.output(relation, name)
        table = relation.name.lower()
        if cte := _cte_of(relation):
            return self.output(cte.this, name)
        return {Source(table, name)} if name in self._columns.get(table, {name}) else set()


def _relations(select: exp.Select) -> Iterator[exp.Expr]:
    for clause in (select.args.get("from_"), *select.args.get("joins", ())):
        if clause:
            yield clause.this


def _computes(selected: exp.Expr, name: str) -> bool:
    return isinstance(selected, exp.Alias) and selected.alias.lower() == name


def _combines(select: exp.Select) -> bool:
    if any(select.args.get(clause) for clause in ("group", "distinct", "limit", "qualify")):
        return True
    nodes = (node for each in select.selects for node in own_nodes(each))
    return any(isinstance(node, exp.Window | exp.AggFunc) for node in nodes)


def _cte_of(table: exp.Expr) -> exp.CTE | None:
    name, query = table.name.lower(), table.find_ancestor(exp.Query)
    if table.args.get("db") or name.startswith(INLINED):
        return None
    while query:
        for cte in query.ctes:
            if cte.alias.lower() == name:
                return cte
        query = query.find_ancestor(exp.Query)
    return None
