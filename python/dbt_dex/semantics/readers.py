"""Which scopes of a query read which, and what they ask of the rows that they read."""

from collections import defaultdict
from functools import cached_property

from sqlglot import exp
from sqlglot.optimizer.scope import Scope, traverse_scope

from dbt_dex.semantics.chain import follow
from dbt_dex.sql.parse import conjuncts
from dbt_dex.sql.spelling import columns_from, joins_of, sources_of

MAX_FILTER_NODES = 500
"""A filter can double at each CTE that it is rewritten through. Past this size it is let go."""

Reading = tuple[Scope, str | None]
"""A scope, and the alias under which it reads another (None in a set operation)."""


class Readers:
    def __init__(self, query: exp.Query) -> None:
        self.query = query
        self.scopes = traverse_scope(query)
        """Each comes after those that it reads."""
        self.chain = follow(self.scopes[-1] if self.scopes else None)
        self._readings: dict[int, list[Reading]] = defaultdict(list)
        self.pivoted: set[Scope] = set()
        for scope in self.scopes:
            select = scope.expression
            if isinstance(select, exp.SetOperation):
                for branch in (select.this, select.expression):
                    self._readings[id(branch.unnest())].append((scope, None))
            for item in sources_of(select):
                for source in _scopes_behind(scope, item):
                    if item.args.get("pivots"):
                        self.pivoted.add(source)
                    else:
                        self._readings[id(source.expression)].append((scope, item.alias_or_name))

    def of(self, scope: Scope) -> list[Reading]:
        return self._readings[id(scope.expression)]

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

    @cached_property
    def common_filters(self) -> dict[Scope, list[exp.Expr]]:
        """For each scope, the filters that all its readers apply, in terms of its own sources."""
        found: dict[Scope, list[exp.Expr]] = {}
        for scope in reversed(self.scopes):
            each = [_pushed(scope, reading, found) for reading in self.of(scope)] or [[]]
            found[scope] = [one for one in each[0] if all(one in other for other in each[1:])]
        return found

    @cached_property
    def result_filters(self) -> dict[Scope, list[exp.Expr]]:
        """The same, but where one reader leads to the result's own rows, that reader's."""
        found: dict[Scope, list[exp.Expr]] = {}
        driving = dict(zip(self.chain.scopes[1:], self.chain.scopes, strict=False))
        for scope in reversed(self.scopes):
            main = [reading for reading in self.of(scope) if reading[0] is driving.get(scope)]
            found[scope] = _pushed(scope, main[0], found) if main else self.common_filters[scope]
        return found


def outputs_of(scope: Scope) -> dict[str, exp.Expr]:
    """What a scope's columns stand for. Those of a set operation stand for themselves."""
    query = scope.expression
    if isinstance(query, exp.SetOperation):
        return {name: exp.column(name) for name in query.named_selects}
    selects = query.selects if isinstance(query, exp.Select) else []
    return {each.alias_or_name: each.unalias() for each in selects}


def names_in(reader: Scope, alias: str | None, scope: Scope) -> dict[str, str]:
    """The name that each column of `scope` has in `reader`."""
    names, query = list(outputs_of(scope)), reader.expression
    if isinstance(query, exp.SetOperation) and not query.args.get("by_name"):
        return dict(zip(names, outputs_of(reader), strict=False))
    sources = (source for source in sources_of(query) if source.alias_or_name == alias)
    listed = [name for source in sources for name in source.alias_column_names]
    return dict(zip(names, listed + names[len(listed) :], strict=False))


def _scopes_behind(scope: Scope, item: exp.Expr) -> list[Scope]:
    if isinstance(item.parent, exp.Join) and item.parent.is_semi_or_anti_join:
        return []
    source = scope.sources.get(item.alias_or_name)
    if isinstance(source, Scope) and isinstance(source.expression, exp.Lateral):
        return source.subquery_scopes
    if isinstance(source, Scope):
        return [source]
    return [each for each in scope.table_scopes if each.expression.parent is item]


def _pushed(scope: Scope, reading: Reading, found: dict[Scope, list[exp.Expr]]) -> list[exp.Expr]:
    reader, alias = reading
    if _may_be_absent(reader.expression, alias):
        return []
    outputs = outputs_of(scope)
    values = {new: outputs[old] for old, new in names_in(reader, alias, scope).items()}
    aliases = {source.alias_or_name for source in sources_of(reader.expression)} | {""}
    pushed = []
    for condition in conjuncts(reader.expression.args.get("where")) + found.get(reader, []):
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
