"""Which parts of a query read which, and what they ask of the rows that they read.

    with totals as (select o.id as id, o.net + o.tax as gross, o.note as note from orders as o)
    select t.id from totals as t where t.gross > 0

The main SELECT is the one reader of `totals`. Its filter, in the CTE's own terms, is
`(o.net + o.tax) > 0`. Nothing uses `note`.
"""

from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

from sqlglot import exp
from sqlglot.optimizer.scope import traverse_scope

from dbt_dex.semantics.chain import follow
from dbt_dex.semantics.column_origins import output_names, query_of, renames
from dbt_dex.sql.parse import conjuncts
from dbt_dex.sql.spelling import columns_from, joins_of, sources_of

MAX_FILTER_NODES = 500
"""A filter can double at each CTE that it is rewritten through. Past this size it is let go."""

Filters = dict[int, list[exp.Expr]]
"""By the `id` of a query, since two queries with the same text are equal."""


class ReadBy(NamedTuple):
    """One place where a query takes in the rows of another."""

    reader: exp.Expr
    alias: str | None
    """None in a set operation."""
    names: dict[str, str]
    """The name that each column has in the reader."""


class Readers:
    """The SELECTs and set operations of one bound query, and who reads each."""

    def __init__(self, query: exp.Query) -> None:
        self.query, self.chain = query, follow(query)
        self.queries: list[exp.Expr] = [scope.expression for scope in traverse_scope(query)]
        """Each comes after those that it reads."""
        self.pivoted: set[int] = set()
        self._searched: set[int] = set()
        """Those that a semi or an anti join looks into."""
        self._readings: dict[int, list[ReadBy]] = defaultdict(list)
        self._used: dict[tuple[int, str], bool] = {}
        for reader in self.queries:
            if isinstance(reader, exp.SetOperation):
                for branch in (reader.left.unnest(), reader.right.unnest()):
                    self.of(branch).append(ReadBy(reader, None, renames(branch, reader)))
            for source in sources_of(reader):
                if not (read := query_of(source)):
                    continue
                if isinstance(source.parent, exp.Join) and source.parent.is_semi_or_anti_join:
                    self._searched.add(id(read))
                elif source.args.get("pivots"):
                    self.pivoted.add(id(read))
                else:
                    names = renames(read, source)
                    self.of(read).append(ReadBy(reader, source.alias_or_name, names))

    def of(self, query: exp.Expr) -> list[ReadBy]:
        return self._readings[id(query)]

    def is_unread(self, select: exp.Expr) -> bool:
        """Whether it is in a CTE that the result does not depend on."""
        while select.parent and select.parent is not self.query.args.get("with_"):
            select = select.parent
        return isinstance(select, exp.CTE) and select.alias in self._unread

    @cached_property
    def _unread(self) -> set[str]:
        unread = {cte.alias: cte for cte in self.query.ctes}
        parts: list[exp.Expr] = list(self.query.iter_expressions())
        pending = [n for n in parts if not isinstance(n, exp.With)]
        for node in pending:
            names = {table.name.lower() for table in node.find_all(exp.Table) if not table.db}
            pending += [unread.pop(name) for name in list(unread) if name.lower() in names]
        return set(unread)

    def is_used(self, node: exp.Expr) -> bool:
        """False only for a part of a column that is dropped before it decides anything."""
        while node.parent and not isinstance(node.parent, exp.Select):
            node = node.parent
        if not node.parent or node.arg_key != "expressions":
            return True
        group = node.parent.args.get("group")
        is_key = group and group.args.get("all") and not node.find(exp.AggFunc)
        if is_key or node.find(exp.Explode):  # either decides which rows there are
            return True
        return self._is_column_used(node.parent, node.alias_or_name, node)

    def _is_column_used(self, query: exp.Expr, name: str, value: exp.Expr | None = None) -> bool:
        if (key := (id(query), name)) not in self._used:
            self._used[key] = True  # which a recursive CTE finds
            self._used[key] = (
                self._needs_all_columns(query)
                or any(_names_alias(part, name) for part in _clauses(query) if part is not value)
                or any(self._reads(each, each.names.get(name, "")) for each in self.of(query))
            )
        return self._used[key]

    def _needs_all_columns(self, query: exp.Expr) -> bool:
        is_whole = not self.of(query) or id(query) in self.pivoted | self._searched
        compares_rows = query.args.get("distinct") or isinstance(query, exp.Except | exp.Intersect)
        return bool(is_whole or compares_rows or query.args.get("limit"))

    def _reads(self, reading: ReadBy, name: str) -> bool:
        reader, alias, names = reading
        if not name or "*" in names or "*" in output_names(reader):
            return True
        if alias is None:
            return self._is_column_used(reader, name)
        for node in (each for clause in _clauses(reader) for each in clause.walk()):
            if isinstance(node, exp.Columns | exp.TableColumn):  # several columns, or the whole row
                return True
            is_ours = isinstance(node, exp.Column) and node.table in (alias, "")
            is_nested = is_ours and node.parent_select is not reader
            if is_ours and node.name in (name, alias, "*") and (is_nested or self.is_used(node)):
                return True
        return False

    @cached_property
    def common_filters(self) -> Filters:
        """For each query, the filters that all its readers apply, in terms of its own sources."""
        found: Filters = {}
        for query in reversed(self.queries):
            first, *others = [_pushed(query, each, found) for each in self.of(query)] or [[]]
            found[id(query)] = [one for one in first if all(one in other for other in others)]
        return found

    @cached_property
    def result_filters(self) -> Filters:
        """The same, but where one reader leads to the result's own rows, that reader's."""
        found, chain = Filters(), self.chain.queries
        driving = dict(zip(map(id, chain[1:]), chain, strict=False))
        for query in reversed(self.queries):
            key = id(query)
            main = [each for each in self.of(query) if each.reader is driving.get(key)]
            found[key] = _pushed(query, main[0], found) if main else self.common_filters[key]
        return found


def outputs_of(query: exp.Expr) -> dict[str, exp.Expr]:
    """What a query's columns stand for. Those of a set operation stand for themselves."""
    if isinstance(query, exp.Select):
        return {each.alias_or_name: each.unalias() for each in query.selects}
    return {name: exp.column(name) for name in output_names(query)}


def _clauses(query: exp.Expr) -> list[exp.Expr]:
    """Its own parts, without its CTEs and the branches of a set operation."""
    parts = query.iter_expressions()
    return [each for each in parts if each.arg_key not in ("with_", "this", "expression")]


def _names_alias(clause: exp.Expr, name: str) -> bool:
    return any(not each.table and each.name == name for each in clause.find_all(exp.Column))


def _pushed(query: exp.Expr, reading: ReadBy, found: Filters) -> list[exp.Expr]:
    reader, alias, names = reading
    if _may_be_absent(reader, alias):
        return []
    values = {names[name]: value for name, value in outputs_of(query).items() if name in names}
    aliases = {source.alias_or_name for source in sources_of(reader)} | {""}
    pushed = []
    for condition in conjuncts(reader.args.get("where")) + found.get(id(reader), []):
        holder = exp.paren(condition)
        columns = list(columns_from(holder, aliases))
        if columns and all(c.table == (alias or "") and c.name in values for c in columns):
            used = [values[column.name] for column in columns]
            for column, value in zip(columns, used, strict=True):
                column.replace(value.copy() if isinstance(value, exp.Column) else exp.paren(value))
            small = sum(1 for _ in holder.walk()) <= MAX_FILTER_NODES
            if small and not any(value.find(exp.AggFunc, exp.Window) for value in used):
                pushed.append(holder.this.pop())
    return list(dict.fromkeys(pushed))


def _may_be_absent(select: exp.Expr, alias: str | None) -> bool:
    """Whether an outer join can put nulls in place of this source's row."""
    return any(
        join.side in ("RIGHT", "FULL") or (join.side and join.this.alias_or_name == alias)
        for join in joins_of(select)
    )
