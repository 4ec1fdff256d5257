"""Read a bound query as one bag of rows.

CTEs, subqueries, aliases and the order of inner joins leave no trace in it, so

    with paid as (select * from orders where is_paid) select id from paid

is built exactly like `select o.id from orders as o where o.is_paid`.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from sqlglot import exp

from dbt_dex.semantics.equivalence import aggregates, bags, opaque, syntax
from dbt_dex.semantics.equivalence.grouping import aggregates_in, groups_of
from dbt_dex.semantics.equivalence.inputs import Inputs
from dbt_dex.semantics.equivalence.opaque import ALL_COLUMNS, NamedRows
from dbt_dex.semantics.equivalence.operators import Operators
from dbt_dex.semantics.equivalence.scalars import Scalars, Sources
from dbt_dex.semantics.equivalence.syntax import Unread, require_only
from dbt_dex.semantics.equivalence.values import TRUE, Bag, Value, all_same, negated, same
from dbt_dex.sql.spelling import columns_from, joins_of, sources_of

Ctes = Mapping[str, NamedRows]
_ENDINGS = ("with_", "order", "limit", "offset")
_CLAUSES = ("expressions", "from_", "joins", "where", "group", "having", "qualify", "distinct")
_MOST_VARIABLES = 28
"""A larger CTE is not looked into by its readers, each of which would double the work."""
_MOST_BRANCHES = 40


class QueryReader:
    """Reads one query. `on_part` sees each CTE and derived table, and may put an equal for it."""

    def __init__(
        self, inputs: Inputs, operators: Operators, on_part: Callable[[str, NamedRows], NamedRows]
    ) -> None:
        self._inputs, self._operators, self._on_part = inputs, operators, on_part
        self._calls = Counter[str]()
        self.unread: dict[Value, Unread] = {}
        """Why each query that is known only by its text is so."""

    def read(self, query: exp.Expr, ctes: Ctes, outer: Sources) -> NamedRows:
        clause, without = query.args.get("with_"), []
        try:
            if clause and clause.args.get("recursive"):
                raise Unread("a recursive CTE")
            for cte in clause.expressions if clause else []:
                ctes = {**ctes, cte.alias: self._part(cte, ctes, outer)}
            without = ["with_"]
            return self._understood(query, ctes, outer)
        except Unread as reason:
            if outer and _may_be_correlated(query, outer):
                raise
            text, inputs = opaque.text_and_inputs(query, ctes, without)
            if any(map(syntax.is_unknown_function, query.walk())):
                self._calls[text] += 1  # two calls may give different values
                text += str(self._calls[text])
            found = opaque.unknown_rows(text, inputs, opaque.output_names(query))
            self.unread[aggregates.contents(found.bag)] = reason
            return found

    def _part(self, holder: exp.Expr, ctes: Ctes, outer: Sources) -> NamedRows:
        found = _aliased(self.read(holder.this, ctes, outer), holder)
        names, bag = self._on_part(holder.alias, found)
        return NamedRows(names, opaque.sealed(bag) if len(bag.variables) > _MOST_VARIABLES else bag)

    def _understood(self, query: exp.Expr, ctes: Ctes, outer: Sources) -> NamedRows:
        def subquery(node: exp.Expr, sources: Sources) -> Bag:
            return _with_columns(self.read(node, ctes, sources)).bag

        scalars = Scalars(self._operators, outer, subquery)
        if isinstance(query, exp.Select):
            return self._select(query, ctes, scalars)
        if isinstance(query, exp.Subquery):
            require_only(query, "this", "alias", *_ENDINGS)
            found = self.read(query.this, ctes, outer)
        elif isinstance(query, exp.SetOperation):
            found = self._set_operation(query, ctes, outer)
        else:
            raise Unread(syntax.name_of(query))
        return self._ended(query, found, replace(scalars, outputs=found.columns()))

    def _set_operation(self, query: exp.SetOperation, ctes: Ctes, outer: Sources) -> NamedRows:
        require_only(query, "this", "expression", "distinct", *_ENDINGS)
        if isinstance(query, exp.Intersect) and type(query.this) in (exp.Union, exp.Except):
            raise Unread("an INTERSECT beside another set operation")
        parts = [_with_columns(self.read(each, ctes, outer)) for each in (query.left, query.right)]
        left, right = self._in_common_types([each.bag for each in parts])
        is_distinct = query.args.get("distinct")
        if isinstance(query, exp.Union):
            rows = bags.union_all([left, right])
        elif is_distinct:
            left = bags.distinct(left)
            is_in_both = bags.exists(right.where(all_same(left.outputs, right.outputs)))
            is_kept = is_in_both if isinstance(query, exp.Intersect) else negated(is_in_both)
            return NamedRows(parts[0].names, left.where(is_kept))
        else:
            raise Unread(f"`{query.key} all`")
        return NamedRows(parts[0].names, bags.distinct(rows) if is_distinct else rows)

    def _in_common_types(self, parts: Sequence[Bag]) -> list[Bag]:
        if len({len(each.outputs) for each in parts}) != 1:
            raise Unread("branches of different widths")
        columns = zip(*(each.outputs for each in parts), strict=True)
        unified = [self._operators.unified(column) for column in columns]
        return [bag.giving(column[n] for column in unified) for n, bag in enumerate(parts)]

    def _select(self, select: exp.Select, ctes: Ctes, scalars: Scalars) -> NamedRows:
        require_only(select, *_CLAUSES, *_ENDINGS, "windows")
        select, outer = _with_windows_spelt_out(select), scalars.sources
        rows, own = self._joined(select, ctes, scalars)
        scalars = replace(scalars, sources={**outer, **own})
        if where := select.args.get("where"):
            rows = rows.where(scalars.condition(where.this))
        functions = list(aggregates_in(select))
        for function in functions:
            tables = {column.table for column in function.find_all(exp.Column)}
            if tables and tables.isdisjoint(own):
                raise Unread("an aggregate of another query's columns")
        inputs = {name for columns in own.values() for name in columns}
        if functions or select.args.get("group") or select.args.get("having"):
            rows, known = groups_of(select, rows, scalars)
            own = {alias: _columns_of(alias, known) for alias in own}
            scalars = replace(scalars, sources={**outer, **own}, known=known)
        if having := select.args.get("having"):
            rows = rows.where(scalars.condition(having.this))
        scalars = replace(scalars, rows=rows)
        outputs = [self._operators.as_column(scalars.value(each)) for each in select.selects]
        found = NamedRows(tuple(e.alias_or_name for e in select.selects), rows.giving(outputs))
        # Warehouses differ on whether an output hides an input of the same name.
        plain = {
            name: value
            for name, value in found.columns().items()
            if name not in inputs or any(each.get(name) == value for each in own.values())
        }
        scalars = replace(scalars, outputs=plain)
        if qualify := select.args.get("qualify"):
            found = NamedRows(found.names, found.bag.where(scalars.condition(qualify.this)))
        return self._ended(select, found, scalars)

    def _ended(self, query: exp.Expr, found: NamedRows, scalars: Scalars) -> NamedRows:
        """After DISTINCT, ORDER BY and LIMIT."""
        rows, columns = found.bag, found.columns()

        def read(node: exp.Expr) -> Value:
            if node.is_int and ALL_COLUMNS not in columns:
                return dict(enumerate(rows.outputs, 1)).get(int(node.to_py())) or scalars.value(
                    node
                )
            is_output = isinstance(node, exp.Column) and not node.table and node.name in columns
            return columns[node.name] if is_output else scalars.value(node)

        if ALL_COLUMNS in columns and any(query.args.get(key) for key in _ENDINGS[1:]):
            raise Unread("columns that are not known")
        order = aggregates.sort_keys(query.args.get("order"), read)
        distinct = query.args.get("distinct") if isinstance(query, exp.Select) else None
        if distinct and (on := distinct.args.get("on")):
            keys = [read(each) for each in (on.expressions if isinstance(on, exp.Tuple) else [on])]
            place = aggregates.Partition(rows, keys, order, self._operators).place()
            rows = rows.where(same(place, aggregates.ONE))
        elif distinct:
            rows = bags.distinct(rows)
            now = dict(zip(found.bag.outputs, rows.outputs, strict=True))
            if any(key.value not in now for key in order):
                raise Unread("an ORDER BY of what its DISTINCT leaves out")
            order = [key._replace(value=now[key.value]) for key in order]
        rows = aggregates.limited(query, rows, order, self._operators)
        rows = replace(rows, order=(*(key.as_value() for key in order), *rows.order))
        return NamedRows(found.names, bags.simplified(rows))

    def _joined(self, select: exp.Select, ctes: Ctes, scalars: Scalars) -> tuple[Bag, Sources]:
        rows, outer = Bag(), scalars.sources
        parts: list[tuple[str, tuple[str, ...]]] = []
        joins = [exp.Join(), *joins_of(select)]
        for source, join in zip(sources_of(select), joins, strict=False):
            require_only(join, "this", "on", "side", "kind")
            own, alias = _by_alias(parts, rows), source.alias_or_name
            if alias in own or (source.find(exp.Column) and _is_unclear(source, own, outer)):
                raise Unread(f"two sources called `{alias}`")
            names, right = self._source(source, ctes, replace(scalars, sources={**outer, **own}))
            sources = {**outer, **own, alias: NamedRows(names, right).columns()}
            on = join.args.get("on")
            condition = replace(scalars, sources=sources).condition(on) if on else TRUE
            rows = _join(join, rows, right, condition)
            if join.kind not in ("SEMI", "ANTI"):
                parts.append((alias, names))
        return rows, _by_alias(parts, rows)

    def _source(self, source: exp.Expr, ctes: Ctes, scalars: Scalars) -> NamedRows:
        inner = source.this
        if isinstance(source, exp.Subquery | exp.Lateral) and isinstance(inner, exp.Query):
            require_only(source, "this", "alias")
            return self._part(source, ctes, scalars.sources)
        if isinstance(source, exp.Table) and isinstance(inner, exp.Identifier):
            require_only(source, "this", "alias")
            if source.name in ctes:
                names, bag = ctes[source.name]
                return _aliased(NamedRows(names, bag.renamed()), source)
            if source.name not in self._inputs.tables or source.alias_column_names:
                raise Unread(f"the table `{source.name}`, whose columns are not known")
            return self._inputs.rows(source.name)
        if isinstance(source, exp.Values) and len(source.expressions) <= _MOST_BRANCHES:
            cells = (tuple(map(scalars.value, row.expressions)) for row in source.expressions)
            rows = bags.union_all(self._in_common_types([Bag(outputs=each) for each in cells]))
            return _aliased(NamedRows(("",) * len(rows.outputs), rows), source)
        return _table_function(source, scalars)


def _table_function(source: exp.Expr, scalars: Scalars) -> NamedRows:
    function, operands = source, list[exp.Expr]()
    if isinstance(source, exp.Table | exp.Lateral):
        require_only(source, "this", "alias")
        function = source.this
    text = syntax.spelled(function, operands, without=["alias"])
    text += repr(source.alias_column_names or source.alias)
    read = columns_from(source.parent_select or source, {source.alias_or_name})
    names = dict.fromkeys(column.name for column in read)
    return opaque.unknown_rows(text, [scalars.value(each) for each in operands], names)


def _join(join: exp.Join, left: Bag, right: Bag, on: Value) -> Bag:
    if join.kind in ("SEMI", "ANTI") and join.side in ("", "LEFT"):
        is_matched = bags.exists(right.where(on))
        return left.where(is_matched if join.kind == "SEMI" else negated(is_matched))
    if not join.side and join.kind in ("", "INNER", "CROSS"):
        return left.times(right).where(on)
    if join.kind in ("", "OUTER") and join.side == "LEFT":
        return bags.left_join(left, right, on)
    is_lateral = not aggregates.contents(right).free.isdisjoint(left.variables)
    if join.kind in ("", "OUTER") and join.side == "FULL" and not is_lateral:
        return bags.full_join(left, right, on)
    if join.kind in ("", "OUTER") and join.side == "RIGHT" and not is_lateral:
        rows, width = bags.left_join(right, left, on), len(right.outputs)
        return rows.giving(rows.outputs[width:] + rows.outputs[:width])
    raise Unread(f"a {join.side} {join.kind} join".lower())


def _by_alias(parts: Sequence[tuple[str, tuple[str, ...]]], rows: Bag) -> Sources:
    outputs = iter(rows.outputs)
    return {
        alias: NamedRows(names, rows.giving(next(outputs) for _ in names)).columns()
        for alias, names in parts
    }


def _columns_of(alias: str, known: Mapping[exp.Expr, Value]) -> dict[str, Value]:
    columns = (each for each in known if isinstance(each, exp.Column) and each.table == alias)
    return {column.name: known[column] for column in columns}


def _aliased(rows: NamedRows, holder: exp.Expr) -> NamedRows:
    if not (names := holder.alias_column_names):
        return rows
    if len(names) > len(_with_columns(rows).names):
        raise Unread("more names than columns")
    return NamedRows((*names, *rows.names[len(names) :]), rows.bag)


def _with_columns(rows: NamedRows) -> NamedRows:
    if ALL_COLUMNS in rows.names:
        raise Unread("columns that are not known")
    return rows


def _may_be_correlated(query: exp.Expr, outer: Sources) -> bool:
    own = {each.alias_or_name for each in sources_of(query)}
    is_bare = any(not column.table for column in query.find_all(exp.Column))
    hidden = any(any(columns_from(each, set(outer))) for each in sources_of(query))
    reads_outer = any(columns_from(query, set(outer) - own))
    return is_bare or hidden or reads_outer or bool(query.find(exp.TableColumn))


def _is_unclear(source: exp.Expr, own: Sources, outer: Sources) -> bool:
    """Whether it reads an alias that both a source beside it and an outer query have."""
    return any(columns_from(source, own.keys() & outer.keys()))


def _with_windows_spelt_out(select: exp.Select) -> exp.Select:
    if not select.args.get("windows"):
        return select
    select = select.copy()
    named = {each.name.lower(): each for each in select.args["windows"]}
    select.set("windows", None)
    for window in [w for w in select.find_all(exp.Window) if w.parent_select is select]:
        base = named.get(window.alias.lower())
        if base and not base.alias:
            window.set("alias", None)
            for key in ("partition_by", "order", "spec"):
                window.set(key, window.args.get(key) or base.copy().args.get(key))
    return select
