"""Resolve a query's columns: their names, types and origins, and the references that fail.

It reads SQL that cannot be bound: a parent's columns may be unknown, or a name may be missing. If
`orders` has only `id`, then `select id + 1 as n from orders where gone` has one field, a number
from `orders.id`, and the problem that `gone` is missing. sqlglot's own lineage is not used, since
it matches `UNION BY NAME` by position and knows neither filters nor `count(*)`.
"""

import re
from collections.abc import Callable
from dataclasses import replace

from sqlglot import exp

from dbt_dex.semantics.chain import is_windowed
from dbt_dex.semantics.columns.namespace import Namespace, Spelling
from dbt_dex.semantics.columns.pivots import pivoted
from dbt_dex.semantics.columns.shape import (
    Conversion,
    Field,
    Origin,
    Problem,
    Shape,
    Usage,
    merged,
    origins_of,
    rows_of,
)
from dbt_dex.semantics.columns.unions import combined
from dbt_dex.sql.conversions import conversion_of
from dbt_dex.sql.parse import INLINED, NotUnderstood
from dbt_dex.sql.types import named, signature, type_of

Ctes = dict[str, Shape]
OPAQUE = Shape(unknown=frozenset())
_PASSES_ON = (exp.Alias, exp.Select, exp.Group, exp.Ordered, exp.Window, exp.Distinct)
_ANY_TYPE = (*_PASSES_ON, exp.Is, exp.Count)


class Resolver(Spelling):
    """`relation` gives the shape of a table, or of an ephemeral model's inlined CTE."""

    def __init__(self, dialect: str | None, relation: Callable[[exp.Table], Shape | None]) -> None:
        super().__init__(dialect)
        self.relation, self.usage = relation, Usage()

    def query(self, node: exp.Expr, ctes: Ctes, outer: Namespace | None = None) -> Shape:
        ctes = self._with(node, ctes, outer)
        if isinstance(node, exp.Subquery):
            return self.query(node.this, ctes, outer)
        if isinstance(node, exp.SetOperation):
            left, right = (self.query(side, ctes, outer) for side in (node.this, node.expression))
            return combined(node, left, right, self.usage, self.fold)
        if isinstance(node, exp.Select):
            return self._select(node, ctes, outer)
        names = Namespace(self.fold, self.usage, outer)
        if isinstance(node, exp.Pivot):
            return self._pivoted(node, node.this, self._source(node.this, ctes, names), ctes)
        return self._source(node, ctes, names)

    def _with(self, node: exp.Expr, ctes: Ctes, outer: Namespace | None) -> Ctes:
        clause = node.args.get("with_")
        for cte in clause.expressions if clause else []:
            name = self.fold(self.name(cte.args["alias"].this))
            if name.lower().startswith(INLINED) and self.relation(exp.table_(cte.alias)):
                continue
            if clause and clause.args.get("recursive") and isinstance(cte.this, exp.Union):
                ctes = {**ctes, name: self._renamed(self.query(cte.this.this, ctes, outer), cte)}
                for _ in ctes[name].fields[1:]:  # each round can move a value to another column
                    before = [each.origins for each in ctes[name].fields]
                    ctes[name] = self._renamed(self.query(cte.this, ctes, outer), cte)
                    if before == [each.origins for each in ctes[name].fields]:
                        break
            ctes = {**ctes, name: self._renamed(self.query(cte.this, ctes, outer), cte)}
        return ctes

    def _renamed(self, shape: Shape, node: exp.Expr) -> Shape:
        """Apply a column list, as in `t(a, b)`."""
        alias = node.args.get("alias")
        names = [self.name(each) for each in alias.columns] if alias else []
        if names and shape.unknown is not None:
            fields = [Field(name, signature(node.sql(), name), shape.unknown) for name in names]
            function = not isinstance(node.this, exp.Identifier | exp.Query)
            return Shape(tuple(fields), shape.tables, None if function else shape.unknown)
        self.usage.union_pairs |= {
            (n.lower(), f.name.lower()) for n, f in zip(names, shape.fields, strict=False)
        }
        fields = [replace(f, name=name) for f, name in zip(shape.fields, names, strict=False)]
        return replace(shape, fields=(*fields, *shape.fields[len(names) :])) if names else shape

    def _source(self, node: exp.Expr, ctes: Ctes, names: Namespace) -> Shape:
        if isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
            own = None if node.db else ctes.get(self.fold(self.name(node.this)))
            shape = own or self.relation(node) or OPAQUE
        elif isinstance(node, exp.Subquery | exp.Lateral) and isinstance(
            node.this, exp.Query | exp.Pivot | exp.Values
        ):
            shape = self.query(node.this, ctes, names)
        elif isinstance(node, exp.Values):
            rows = [
                [self._value(e, ctes, names) for e in row.expressions or [row]]
                for row in node.expressions
            ]
            shape = Shape(tuple(merged("", list(column)) for column in zip(*rows, strict=False)))
        elif isinstance(node, exp.Subquery):
            raise NotUnderstood("it has joins in parentheses")
        else:  # UNNEST, FLATTEN or another table function
            arguments = node.expressions if isinstance(node, exp.Unnest) else [node.this]
            origins = origins_of(self._value(each, ctes, names) for each in arguments)
            self.usage.unpacked |= origins
            shape = Shape(unknown=origins)
        shape = self._renamed(shape, node)
        for pivot in node.args.get("pivots") or []:
            shape = self._pivoted(pivot, node, shape, ctes)
        return shape

    def _pivoted(self, node: exp.Pivot, source: exp.Expr, shape: Shape, ctes: Ctes) -> Shape:
        names = Namespace(self.fold, self.usage)
        names.add(self.name(exp.to_identifier(source.alias_or_name)), shape, [], False)

        def read(each: exp.Expr) -> list[Field] | None:
            if not each.is_star and not each.find(exp.Columns):
                return [self._projection(each, ctes, names)]
            found = self._star(each, ctes, names)
            return list(found.fields) if found.unknown is None else None

        return pivoted(node, shape, self, self.usage, read)

    def _select(self, node: exp.Select, ctes: Ctes, outer: Namespace | None) -> Shape:
        names, start = Namespace(self.fold, self.usage, outer), node.args.get("from_")
        joins = node.args.get("joins") or []
        for item in [*([start] if start else []), *joins, *(node.args.get("laterals") or [])]:
            source = item if isinstance(item, exp.Lateral) else item.this
            shape = self._source(source, ctes, names)
            using = [self.name(each.find(exp.Identifier)) for each in item.args.get("using") or []]
            if item.text("method").upper() == "NATURAL":
                shared = {self.fold(each.name) for each in names.star}
                using = [each.name for each in shape.fields if self.fold(each.name) in shared]
                self.usage.problems.add(Problem("natural_join", ", ".join(using)))
            before = list(names.star)
            names.add(self._alias(source), shape, using, self.dialect != "duckdb")
            self._filter(item.args.get("on"), ctes, names)
            if item.text("kind").upper() in ("SEMI", "ANTI"):
                names.hide_last(before)

        fields: list[Field] = []
        unknown: frozenset[Origin] | None = None
        for projection in node.expressions:
            if projection.is_star or projection.find(exp.Columns):
                shape = self._star(projection, ctes, names)
                fields += shape.fields
                unknown = unknown if shape.unknown is None else shape.unknown | (unknown or set())
            else:
                fields.append(self._projection(projection, ctes, names))
                names.aliases[self.fold(fields[-1].name)] = fields[-1]
        self._row_clauses(node, fields, ctes, names)
        return Shape(tuple(fields), names.tables, unknown)

    def _alias(self, source: exp.Expr) -> str:
        pivots = source.args.get("pivots") or []
        alias = (pivots[-1].args.get("alias") if pivots else None) or source.args.get("alias")
        own = source.this if isinstance(source, exp.Table) else None
        return self.name(alias.this if alias else own)

    def _row_clauses(
        self, node: exp.Select, fields: list[Field], ctes: Ctes, names: Namespace
    ) -> None:
        for clause in ("where", "having", "qualify", "distinct"):
            self._filter(node.args.get(clause), ctes, names)
        for window in node.args.get("windows") or []:
            self._filter(window, ctes, names)
        group, order = node.args.get("group"), node.args.get("order")
        outputs = {self.fold(each.name): each for each in fields}
        groups_by_alias = self.dialect not in ("duckdb", "postgres")
        keys = list(group.iter_expressions()) if group else []
        for key in keys + [each.this for each in order or []]:
            bare = isinstance(key, exp.Column) and not key.table and self.fold(self.name(key.this))
            if key.is_int and 0 < int(key.name) <= len(fields):
                found = fields[int(key.name) - 1]
            elif bare in outputs and (key.parent is not group or groups_by_alias):
                found = outputs[str(bare)]
            elif key.is_int and names.unknown is None:
                found = names.missing(f"number {key.name}")
            else:
                found = self._value(key, ctes, names)
            if key.parent is group or node.args.get("limit"):
                self.usage.row_origins |= found.origins
        if group and group.args.get("all"):
            pairs = zip(node.expressions, fields, strict=False)
            self.usage.row_origins |= origins_of(f for e, f in pairs if not e.find(exp.AggFunc))
        elif group and len(fields) == len(node.expressions):
            self._check_grouping(node, group)

    def _check_grouping(self, node: exp.Select, group: exp.Group) -> None:
        keys = {each.name.lower() for each in group.find_all(exp.Column, exp.Literal)}
        for place, projection in enumerate(node.expressions, 1):
            value = projection.unalias()
            spellings = {str(place), value.name.lower(), projection.alias.lower()}
            if isinstance(value, exp.Column) and not value.is_star and not keys & spellings:
                self.usage.problems.add(Problem("ungrouped", value.name))
            aggregated = any(not is_windowed(each) for each in value.find_all(exp.AggFunc))
            if aggregated and any(k.is_int and int(k.name) == place for k in group.expressions):
                self.usage.problems.add(Problem("ungrouped", f"number {place}"))

    def _filter(self, node: exp.Expr | None, ctes: Ctes, names: Namespace) -> None:
        if node:
            self.usage.row_origins |= self._value(node, ctes, names).origins

    def _projection(self, node: exp.Expr, ctes: Ctes, names: Namespace) -> Field:
        value, inner = self._value(node.unalias(), ctes, names), node.unnest()
        while isinstance(inner, exp.Cast) and self.dialect in ("postgres", "redshift"):
            inner = inner.this
        if isinstance(node, exp.Alias):
            return replace(value, name=self.name(node.args["alias"]))
        if isinstance(inner, exp.Column) and inner is not node.unnest():
            return replace(value, name=self.name(inner.this))
        return value if isinstance(inner, exp.Column) else replace(value, name="")

    def _star(self, node: exp.Expr, ctes: Ctes, names: Namespace) -> Shape:
        shape: Shape | None = Shape(tuple(names.star), unknown=names.unknown)
        if isinstance(node, exp.Column):
            shape = names.source(self.name(node.args["table"]))
        if not shape or not isinstance(node, exp.Column | exp.Columns | exp.Star):
            return Shape(unknown=origins_of(names.star))
        star = node if isinstance(node, exp.Star) else node.this
        if star.is_string:
            matching = tuple(each for each in shape.fields if _matches(star.name, each.name))
            return replace(shape, fields=matching)
        if not isinstance(star, exp.Star) or star.args.get("ilike"):
            return Shape(unknown=origins_of(names.star))

        changes: dict[int, Field | None] = {}
        for clause in ("except_", "replace", "rename"):
            for each in star.args.get(clause) or []:
                target = each.args["alias"] if clause == "replace" else each.unalias().this
                name = self.name(target)
                table = each.table if isinstance(each, exp.Column) else ""
                among = (names.source(table) if table else None) or shape
                hits = [f for f in among.fields if self.fold(f.name) == self.fold(name)]
                if not hits and shape.unknown is None:
                    names.missing(name)
                for hit in hits:
                    new = self._projection(each, ctes, names) if clause != "except_" else None
                    changes[id(hit)] = new
        fields = (changes.get(id(each), each) for each in shape.fields)
        return replace(shape, fields=tuple(each for each in fields if each))

    def _value(self, node: exp.Expr, ctes: Ctes, names: Namespace) -> Field:
        leaves: dict[int, Field] = {}
        origins: set[Origin] = set()
        for each in node.walk(prune=lambda each: isinstance(each, exp.Column | exp.Query)):
            if isinstance(each, exp.Column) and not each.is_star:
                found = leaves[id(each)] = names.resolve([self.name(part) for part in each.parts])
                self._note_use(each, found)
            elif isinstance(each, exp.Query):
                shape = self.query(each, ctes, names)
                leaves[id(each)] = merged("", list(shape.fields))
                self.usage.computed_on |= leaves[id(each)].origins
            elif isinstance(each, exp.PositionalColumn):
                place = int(each.name) - 1
                known = origins_of(names.star[place : place + 1])
                origins |= known if names.unknown is None else rows_of(names.tables)
            elif isinstance(each, exp.Dot) and isinstance(each.expression, exp.Func):
                origins |= self._receiver(each.this, names)
            elif each.is_star or (isinstance(each, exp.Count) and not each.find(exp.Column)):
                origins |= rows_of(names.tables)
        if id(node.unnest()) in leaves:
            return leaves[id(node.unnest())]

        types = {key: leaf.type for key, leaf in leaves.items()}
        inner = node.this if isinstance(node, exp.Cast) else node
        origins |= origins_of(leaves.values())
        if node.find(exp.Explode):
            self.usage.unpacked |= origins
        null = isinstance(inner, exp.Null) or (
            id(inner) in leaves and leaves[id(inner)].always_null
        )
        kind = type_of(node, lambda each: types.get(id(each)), self.dialect)
        return Field("", kind, frozenset(origins), always_null=null)

    def _receiver(self, node: exp.Expr, names: Namespace) -> frozenset[Origin]:
        """DuckDB reads `a.f()` as `f(a)`, unless `a` is the function's schema."""
        if self.dialect != "duckdb" or node.find(exp.Func, exp.Column):
            return frozenset()
        parts = [self.name(each) for each in node.find_all(exp.Identifier, bfs=False)]
        found = (names.find_in(shape, part) for part in parts for _, shape in names.sources)
        return origins_of(filter(None, found))

    def _note_use(self, column: exp.Column, found: Field) -> None:
        if conversion := conversion_of(column, self.dialect):
            to, is_unchanged = conversion[0], conversion[1] and found.copied
            self.usage.conversions |= {Conversion(o, to, is_unchanged) for o in found.origins}
        user = column.parent
        if isinstance(user, exp.Cast):
            family = named(user.to.sql(self.dialect), self.dialect).family
            if family != "text" and not isinstance(user, exp.TryCast):
                self.usage.computed_on |= found.origins
                if found.type.family not in (family, None) and not found.always_null:
                    self.usage.problems.add(Problem("risky_cast", f"{found.name} to {family}"))
        elif not isinstance(user, _ANY_TYPE):
            self.usage.computed_on |= found.origins


def _matches(pattern: str, name: str) -> bool:
    try:
        return re.search(pattern, name) is not None
    except re.error:
        raise NotUnderstood("its COLUMNS pattern cannot be read") from None
