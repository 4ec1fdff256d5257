"""What the rest of a query does with the rows that leave one of its joins.

    with j as (select o.day, o.amount from orders as o left join items as i on o.id = i.order_id)
    select j.day, sum(j.amount) as revenue from j group by j.day

The join's flow has a total that adds up `amount` of its left side, by `day`. Its repeats are
merged there, so no path leads on to the result.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from sqlglot import exp

from dbt_dex.semantics.chain import aggregates, is_windowed
from dbt_dex.semantics.column_origins import branches, choices, definition
from dbt_dex.semantics.readers import ReadBy, Readers, outputs_of
from dbt_dex.sql.parse import own_nodes

Amounts = dict[frozenset[str], str]
"""The terms that a value adds up: for each, the sides of its factors and a column's name."""
_OTHER, _RIGHT = frozenset({"other"}), frozenset({"right"})


@dataclass(frozen=True)
class Provenance:
    """Where a value comes from. A side is `left` or `right` of the join, or `other`."""

    sides: frozenset[str] = _OTHER
    amounts: Amounts = field(default_factory=lambda: {_OTHER: ""})
    copies: frozenset[str] = frozenset()
    """The columns of the joined side that go into it."""


@dataclass(frozen=True)
class Path:
    """One way that the join's rows take to a query."""

    query: exp.Expr
    reading: ReadBy | None = None
    """How `query` reads them, unless it holds the join."""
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
    def is_count(self) -> bool:
        return isinstance(self.function, exp.Count | exp.CountIf)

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
    """Where the rows that leave a join are added up, and whether they reach the result."""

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
    keeps_joined_amount: bool = False
    """Whether an amount of the joined side outlives a GROUP BY that merges the driving rows."""


Tracer = Callable[[exp.Column], Provenance]


def trace(start: exp.Expr, origins: Tracer, readers: Readers) -> Flow:
    """`start` is the SELECT that holds the join, and `origins` knows the sides of its columns."""
    flow = _trace(start, origins, readers, past_groups=False)
    if flow.keeps_joined_amount:
        # One row for each payment still repeats `max(orders.amount)` for each of an order's.
        known = {id(total.function) for total in flow.totals if total.side == "right"}
        further = _trace(start, origins, readers, past_groups=True).totals
        flow.totals += [t for t in further if t.side == "right" and id(t.function) not in known]
    flow.totals = [total for total in flow.totals if readers.is_used(total.function)]
    return flow


def _trace(start: exp.Expr, origins: Tracer, readers: Readers, past_groups: bool) -> Flow:
    """Visits each query once, however many ways lead to it."""
    flow = Flow()
    arrived: dict[int, dict[str | None, tuple[Path, dict[str, Provenance]]]] = {id(start): {}}
    for query in readers.queries:
        if (inputs := arrived.get(id(query))) is None:
            continue
        paths = {alias: path for alias, (path, _) in inputs.items()}
        path = next(iter(paths.values()), Path(start))
        values = _Values(query, origins if query is start else _reading(inputs))
        outputs = {name: values.origin(value) for name, value in outputs_of(query).items()}
        if isinstance(query, exp.Select):
            flow.totals += _totals(query, values, paths, path)
            if aggregates(query):
                flow.grouped |= any(each.find(exp.AggFunc) for each in query.selects)
                keeps_repeats = any(values.origin(k).sides - {"left"} for k in group_keys(query))
                if not keeps_repeats and not past_groups:
                    flow.keeps_joined_amount |= any(_RIGHT in o.amounts for o in outputs.values())
                    continue
        flow.merged |= bool(query.args.get("group") or query.args.get("distinct"))
        flow.pivoted |= id(query) in readers.pivoted
        if query is readers.queries[-1]:
            flow.outputs, flow.path = outputs, path
        for reading in readers.of(query):
            reader, alias, names = reading
            renamed = {names[name]: origin for name, origin in outputs.items() if name in names}
            onward = Path(reader, reading, path), renamed
            arrived.setdefault(id(reader), {}).setdefault(alias, onward)
    return flow


def group_keys(select: exp.Expr) -> list[exp.Expr]:
    """Every key of a GROUP BY, also those within a ROLLUP, a CUBE or GROUPING SETS."""
    group = select.args.get("group")
    if group and group.args.get("all"):
        values = (each.unalias() for each in select.expressions)
        return [value for value in values if not value.find(exp.AggFunc, exp.Window)]
    return _keys_in(group) if group else []


def _keys_in(node: exp.Expr) -> list[exp.Expr]:
    if isinstance(node, exp.Group | exp.Rollup | exp.Cube | exp.GroupingSets | exp.Tuple):
        return [key for part in node.iter_expressions() for key in _keys_in(part)]
    return [node] if node.find(exp.Column) else []


def subtotal_keys(value: exp.Expr) -> list[exp.Expr]:
    """For a sum or a count under a ROLLUP, a CUBE or GROUPING SETS, the keys of its levels."""
    function = value.this if isinstance(value, exp.Filter) else value
    select = value.parent_select if isinstance(function, exp.Sum | exp.Count) else None
    return group_keys(select) if select and _has_subtotals(select) else []


def _has_subtotals(select: exp.Expr) -> bool:
    group = select.args.get("group")
    return bool(group and group.find(exp.Rollup, exp.Cube, exp.GroupingSets))


def _widest_groups(select: exp.Expr) -> list[list[exp.Expr]]:
    """The keys of the groups that merge the most rows: a ROLLUP's total, or each grouping set."""
    if not _has_subtotals(select):
        return [group_keys(select)]
    found: list[list[exp.Expr]] = [[]]
    for part in select.args["group"].iter_expressions():
        if isinstance(part, exp.Rollup | exp.Cube) and not part.expressions:
            return [[]]  # WITH ROLLUP, which applies to all the keys
        sets = part.expressions if isinstance(part, exp.GroupingSets) else [part]
        keys = [[] if isinstance(s, exp.Rollup | exp.Cube) else _keys_in(s) for s in sets]
        found = [earlier + more for earlier in found for more in keys]
    return found


def _reading(inputs: dict[str | None, tuple[Path, dict[str, Provenance]]]) -> Tracer:
    def origins(column: exp.Column) -> Provenance:
        arrival = inputs.get(column.table or None)
        return arrival[1].get(column.name, Provenance()) if arrival else Provenance()

    return origins


@dataclass(frozen=True)
class _Values:
    """Traces the expressions of one query, given where its columns come from."""

    query: exp.Expr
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
        return any(definition(self.query, column)[1].find(exp.Count) for column in columns)


def _terms(value: exp.Expr) -> list[exp.Expr]:
    """The parts that a value adds together, or chooses between."""
    if isinstance(value, exp.Add | exp.Sub | exp.Coalesce | exp.Paren):
        return list(value.iter_expressions())
    return branches(value)


def amount_parts(value: exp.Expr) -> list[exp.Expr]:
    """The parts of a value that grow it. A difference or a ratio of totals may be a true amount."""
    if isinstance(value, exp.Add | exp.Mul):
        return [value.left, value.right]
    if isinstance(value, exp.Sub):
        is_step = value.find(exp.Lag, exp.Lead) or value.right.find(exp.Window)
        return [] if is_step else [value.left]
    if isinstance(value, exp.Div):
        return [] if value.right.find(exp.Column) else [value.left]
    if isinstance(value, exp.Neg | exp.Round | exp.Abs):
        return [value.this]
    is_total = isinstance(value, exp.AggFunc | exp.Window | exp.Filter | exp.Query)
    return [] if is_total else choices(value)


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
        read = (paths.get(column.table) for column in function.find_all(exp.Column))
        path = next(filter(None, read), main)
        amounts = values.amounts(value) if value else {}
        for groups in [_partition(select, function)] if windowed else _widest_groups(select):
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
