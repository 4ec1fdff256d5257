"""Which table's column a name in a query stands for, whatever the aliases and CTEs between.

In `with s as (select id, loaded as seen from scans) select 1 from parcels p, s where s.seen > 0`,
`s.seen` stands for `scans.loaded`. It needs no catalog: a bare name that several tables may hold
stands for all of them. The query need not be bound, but its names must be in lower case.
"""

from collections.abc import Mapping
from collections.abc import Set as AbstractSet
from typing import NamedTuple

from sqlglot import exp

from dbt_dex.semantics.column_origins import inner_name, query_of, source_of
from dbt_dex.sql.parse import INLINED, own_nodes
from dbt_dex.sql.spelling import sources_of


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
        name, select = column.name, column.parent_select
        if (source := source_of(column)) and source.parent_select:
            return self._among(source.parent_select, name, column.table)
        if not select:
            return set()
        if column.table:  # it is a struct's field
            return self._among(select, column.table, "")
        own = [
            each for each in select.selects if isinstance(each, exp.Alias) and each.alias == name
        ]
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
            other = inner_name(query.right, query, name)
            return self.output(query.left, name) | self.output(query.right, other)
        if not isinstance(query, exp.Select):
            return set()
        found: set[Source] = set()
        if named := [each for each in query.selects if each.alias_or_name == name]:
            for column in named[0].find_all(exp.Column):
                found |= self.of(column)
        else:
            for star in (each for each in query.selects if each.is_star):
                found |= self._among(query, name, star.text("table"))
        return {each._replace(combined=True) for each in found} if _combines(query) else found

    def _among(self, select: exp.Select, name: str, qualifier: str) -> set[Source]:
        holders: list[set[Source]] = []
        earlier: list[set[str]] = []
        for relation in sources_of(select):
            found = self._in_relation(relation, name)
            tables = {each.table for each in found}
            copy = earlier.count(tables)
            earlier.append(tables)
            if found and qualifier in ("", relation.alias_or_name):
                holders.append({each._replace(copy=each.copy + copy) for each in found})
        if len(holders) == 1 and len(holders[0]) == 1:
            self._seen.update(each[:2] for each in holders[0])
        proven = [found for found in holders if any(map(self._is_proven, found))]
        return set().union(*(proven or holders))

    def _is_proven(self, source: Source) -> bool:
        return source.table in self._columns or source[:2] in self._seen

    def _in_relation(self, relation: exp.Expr, name: str) -> set[Source]:
        table = relation.name
        if not table.startswith(INLINED) and (query := query_of(relation)):
            return self.output(query, name)
        return {Source(table, name)} if name in self._columns.get(table, {name}) else set()


def _combines(select: exp.Select) -> bool:
    if any(select.args.get(clause) for clause in ("group", "distinct", "limit", "qualify")):
        return True
    nodes = (node for each in select.selects for node in own_nodes(each))
    return any(isinstance(node, exp.Window | exp.AggFunc) for node in nodes)
