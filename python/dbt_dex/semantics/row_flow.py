"""What the rest of a query does with the rows that leave one of its joins."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from sqlglot import exp
from sqlglot.optimizer.scope import Scope

from dbt_dex.semantics.chain import aggregates, definition, is_windowed
from dbt_dex.semantics.readers import Readers, names_in, outputs_of
from dbt_dex.sql.parse import own_nodes

Amounts = dict[frozenset[str], str]
"""The terms that a value adds up: for each, the sides of its factors and a column's name."""
_OTHER = frozenset({"other"})


@dataclass(frozen=True)
class Provenance:
    """Where a value comes from. A side is `left` or `right` of the join, or `other`."""

    sides: frozenset[str] = _OTHER
    amounts: Amounts = field(default_factory=lambda: {_OTHER: ""})
    copies: frozenset[str] = frozenset()
    """The columns of the joined side that go into it."""


@dataclass(frozen=True)
class Path:
    """One way that the join's rows take to a scope."""

    scope: Scope
    alias: str | None = None
    """Under which `scope` reads them."""
    before: "Path | None" = None


@dataclass(frozen=True)
class Total:
    """An aggregate that grows with repeated rows."""

    path: Path
    function: exp.Expr
    groups: list[exp.Expr]
    side: str | None
    """The side whose values it adds up on their own, if any."""
    name: str = ""
    value: exp.Expr | None = None
    """What a row adds for that side."""
    numeric: bool = False
    """Whether a zero adds nothing."""

    @property
    def is_average(self) -> bool:
        """Whether it is `avg(x)`, or the sum in `sum(x) / count(*)`."""
        above = self.function.parent
        if isinstance(above, exp.Div) and above.this is self.function:
            count = above.expression.unnest()
            return isinstance(count, exp.Count) and isinstance(count.this, exp.Star)
        return isinstance(self.function, exp.Avg)


@dataclass
class Flow:
    totals: list[Total] = field(default_factory=list)
    outputs: dict[str, Provenance] = field(default_factory=dict)
    """The columns of the result. Empty if repeats cannot reach it."""
    path: Path | None = None
    """To the result."""
    grouped: bool = False
    """Whether aggregates are taken on the way."""
    merged: bool = False
    """Whether there is a GROUP BY or a DISTINCT on the way."""
    pivoted: bool = False


Tracer = Callable[[exp.Column], Provenance]


def trace(start: Scope, origins: Tracer, readers: Readers) -> Flow:
    """Visits each scope once, however many ways lead to it."""
    flow = Flow()
    arrived: dict[Scope, dict[str | None, tuple[Path, dict[str, Provenance]]]] = {}
    for scope in readers.scopes:
        if scope is not start and scope not in arrived:
            continue
        inputs, query = arrived.get(scope, {}), scope.expression
        paths = {alias: path for alias, (path, _) in inputs.items()}
        path = next(iter(paths.values()), Path(start))
        values = _Values(scope, origins if scope is start else _reading(inputs))
        outputs = {name: values.origin(value) for name, value in outputs_of(scope).items()}
        if isinstance(query, exp.Select):
            flow.totals += _totals(query, values, paths, path)
            if aggregates(query):
                flow.grouped |= any(each.find(exp.AggFunc) for each in query.selects)
                if not any(values.origin(key).sides - {"left"} for key in group_keys(query)):
                    continue
        flow.merged |= bool(query.args.get("group") or query.args.get("distinct"))
        flow.pivoted |= scope in readers.pivoted
        if scope.is_root:
            flow.outputs, flow.path = outputs, path
        for reader, alias in readers.of(scope):
            renamed = {new: outputs[old] for old, new in names_in(reader, alias, scope).items()}
            arrived.setdefault(reader, {}).setdefault(alias, (Path(reader, alias, path), renamed))
    return flow


def group_keys(select: exp.Expr) -> list[exp.Expr]:
    group = select.args.get("group")
    if group and group.args.get("all"):
        values = (each.unalias() for each in select.expressions)
        return [value for value in values if not value.find(exp.AggFunc, exp.Window)]
    keys, pending = [], list(group.iter_expressions()) if group else []
    for key in pending:
        if isinstance(key, exp.Rollup | exp.Cube | exp.GroupingSets | exp.Tuple):
            pending += key.expressions
        elif key.find(exp.Column):
            keys.append(key)
    return keys


def _reading(inputs: dict[str | None, tuple[Path, dict[str, Provenance]]]) -> Tracer:
    def origins(column: exp.Column) -> Provenance:
        arrival = inputs.get(column.table or None)
        return arrival[1].get(column.name, Provenance()) if arrival else Provenance()

    return origins


@dataclass(frozen=True)
class _Values:
    scope: Scope
    origins: Tracer

    def origin(self, value: exp.Expr) -> Provenance:
        parts = [self.origins(column) for column in value.find_all(exp.Column)]
        sides = frozenset(side for part in parts for side in part.sides)
        copies = frozenset(name for part in parts for name in part.copies)
        sides |= _OTHER if value.find(exp.Window) else frozenset()
        return Provenance(sides, self.amounts(value), copies)

    def amounts(self, value: exp.Expr) -> Amounts:
        if isinstance(value, exp.Column):
            return self.origins(value).amounts
        if isinstance(value, exp.Predicate | exp.Connector | exp.Not):
            return {}
        if isinstance(value, exp.Window | exp.Query | exp.Sum | exp.Avg | exp.Count):
            return {_OTHER: ""}
        if terms := _terms(value):
            return {k: v for term in reversed(terms) for k, v in self.amounts(term).items()}
        if isinstance(value, exp.Div) and self._is_count(value.expression):
            return {_OTHER: ""}
        product: Amounts = {}
        for factor in filter(None, map(self.amounts, value.iter_expressions())):
            product = {a | b: name for a, name in product.items() for b in factor} or factor
        return product

    def share(self, value: exp.Expr, side: str) -> exp.Expr:
        """`value` with a zero for each term that is not of this side alone."""
        holder = exp.paren(value)
        pending = [holder.this]
        for each in pending:
            if frozenset({side}) not in self.amounts(each):
                zero = exp.paren(each) * 0 if each.find(exp.Column) else exp.Literal.number(0)
                each.replace(zero)
            else:
                pending += _terms(each)
        return holder

    def _is_count(self, value: exp.Expr) -> bool:
        """Dividing by a count shares an amount out among the repeats."""
        columns = value.find_all(exp.Column)
        return any(definition(self.scope, column)[1].find(exp.Count) for column in columns)


def _terms(value: exp.Expr) -> list[exp.Expr]:
    """The parts that a value adds together, or chooses between."""
    if isinstance(value, exp.Case):
        parts = [*(each.args["true"] for each in value.args["ifs"]), value.args.get("default")]
    elif isinstance(value, exp.If):
        parts = [value.args.get("true"), value.args.get("false")]
    elif isinstance(value, exp.Add | exp.Sub | exp.Coalesce | exp.Paren):
        parts = list(value.iter_expressions())
    else:
        parts = []
    return [part for part in parts if part]


def _totals(
    select: exp.Select, values: _Values, paths: dict[str | None, Path], main: Path
) -> Iterator[Total]:
    grouped = aggregates(select)
    for function in own_nodes(select):
        if not isinstance(function, exp.Sum | exp.Avg | exp.Count | exp.CountIf):
            continue
        windowed, value = is_windowed(function), function.this
        if isinstance(value, exp.Distinct) or (windowed and grouped):
            continue
        if windowed and not isinstance(function, exp.Sum | exp.Avg):
            continue
        groups = _partition(select, function) if windowed else group_keys(select)
        read = (paths.get(column.table) for column in function.find_all(exp.Column))
        path = next(filter(None, read), main)
        amounts = values.amounts(value) if value else {}
        for side in ("left", "right"):
            if name := amounts.get(frozenset({side})):
                counts = isinstance(function, exp.Count | exp.CountIf)
                share = value if counts else values.share(value, side)
                yield Total(path, function, groups, side, name, share, not counts)
        if not windowed:
            yield Total(path, function, groups, None)


def _partition(select: exp.Select, function: exp.Expr) -> list[exp.Expr]:
    window = function.find_ancestor(exp.Window)
    assert window
    bases = [each for each in select.args.get("windows") or [] if each.name == window.alias]
    return [key for each in (window, *bases) for key in each.args.get("partition_by") or []]
