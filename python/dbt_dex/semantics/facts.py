"""What a query's structure proves of its rows: which columns fix which, and which hold no null."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product

from sqlglot import exp

from dbt_dex.semantics.chain import aggregates, is_not_null, is_windowed
from dbt_dex.sql.parse import conjuncts, own_nodes
from dbt_dex.sql.spelling import joins_of

Terms = frozenset[Hashable]
Dependency = tuple[Terms, Terms]
"""Rows that agree on the first terms agree on the second."""
_Way = frozenset[int]
"""Places among a SELECT's terms, which sort as the terms do not."""
ROW = "*"
"""The term that tells all rows apart. What fixes it is a key."""
_IS_SET = "!"
"""Ends the term for `this flag is true`, which only a filter on the flag fixes."""
_STRICT = (exp.Add, exp.Sub, exp.Mul, exp.Neg, exp.DPipe, exp.Cast, exp.Paren, exp.Abs, exp.Round)
_STRICT_CALLS = (exp.Lower, exp.Upper, exp.Trim, exp.MD5, exp.DateTrunc, exp.TimestampTrunc)
_COMPARISONS = (exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Like, exp.ILike)
_VOLATILE = (exp.AggFunc, exp.Window, exp.Query, exp.Rand, exp.Uuid, exp.Explode, exp.Unnest)
SPREADING = (*_STRICT, *_STRICT_CALLS, exp.Div, exp.DateDiff, exp.DateAdd)
"""What is null if any of its parts is."""
_RANKS = (exp.Count, exp.RowNumber, exp.Rank, exp.DenseRank)


def closure(known: Iterable[Hashable], rules: Iterable[Dependency]) -> set[Hashable]:
    found, waiting = set(known), list(rules)
    while ready := [rule for rule in waiting if rule[0] <= found]:
        waiting = [rule for rule in waiting if not rule[0] <= found]
        found.update(*(fixed for _, fixed in ready))
    return found


@dataclass(frozen=True)
class Facts:
    """Its terms are the names of columns. What it does not hold is unknown."""

    rules: frozenset[Dependency] = frozenset()
    not_null: frozenset[str] = frozenset()

    @classmethod
    def declared(cls, keys: Iterable[Iterable[str]], not_null: Iterable[str] = ()) -> "Facts":
        return cls(frozenset((frozenset(k), frozenset([ROW])) for k in keys), frozenset(not_null))

    def __or__(self, other: "Facts") -> "Facts":
        return Facts(self.rules | other.rules, self.not_null | other.not_null)

    def is_key(self, names: Iterable[Hashable]) -> bool:
        return ROW in closure(names, self.rules)

    @cached_property
    def ordered(self) -> list[Dependency]:
        """So that runs repeat. Keys come last."""
        return sorted(self.rules, key=lambda r: (ROW in r[1], [sorted(map(str, t)) for t in r]))

    @cached_property
    def keys(self) -> list[list[str]]:
        """The smallest first. An empty one means at most one row."""
        starts = {given for given, _ in self.rules}
        for key in list(filter(self.is_key, starts)):  # a hash gives way to its parts
            starts |= {key - fixed | given for given, fixed in self.rules if key & fixed}
        found = set()
        for start in starts:
            names = sorted(name for name in map(str, start) if not name.endswith(_IS_SET))
            if self.is_key(names):
                for name in reversed(names):
                    names = (
                        fewer if self.is_key(fewer := [n for n in names if n != name]) else names
                    )
                found.add(tuple(names))
        return [list(key) for key in sorted(found, key=lambda key: (len(key), key))]


def term(node: exp.Expr) -> Hashable:
    node = node.unalias().unnest()
    return (node.table, node.name) if isinstance(node, exp.Column) else node


def _terms(nodes: Iterable[exp.Expr]) -> Terms:
    return frozenset(map(term, nodes))


def _columns(node: exp.Expr) -> Terms:
    return _terms(node.find_all(exp.Column))


def rejected_nulls(condition: exp.Expr) -> set[Hashable]:
    """The columns that cannot be null where the condition is true."""
    condition = condition.unnest()
    if isinstance(condition.args.get("expression"), exp.All) or (
        isinstance(condition, exp.Not) and condition.this.unnest().args.get("query")
    ):
        return set()  # either is true of anything, where the subquery has no row
    if isinstance(condition, exp.And | exp.Or):
        left, right = map(rejected_nulls, (condition.left, condition.right))
        return left | right if isinstance(condition, exp.And) else left & right
    if is_not_null(condition):
        test = condition.this.unnest() if isinstance(condition, exp.Not) else condition
        return set(null_spreaders(test.this))
    if isinstance(condition, exp.Not):
        inner = condition.this.unnest()
        plain = isinstance(inner, (*_COMPARISONS, exp.In, exp.Between, exp.Column))
        return rejected_nulls(inner) if plain else set()
    if isinstance(condition, _COMPARISONS):
        return {*null_spreaders(condition.this), *null_spreaders(condition.expression)}
    tested = condition.this if isinstance(condition, exp.In | exp.Between) else condition
    if isinstance(condition, exp.Is) and isinstance(condition.expression, exp.Boolean):
        tested = condition if condition.args.get("negate") else condition.this
    return set(null_spreaders(tested))


def null_spreaders(node: exp.Expr) -> Iterator[Hashable]:
    """The columns whose null makes this expression null."""
    if isinstance(node, exp.Column):
        yield term(node)
    elif isinstance(node, SPREADING):
        for part in node.iter_expressions():
            yield from null_spreaders(part)


class Reader:
    """Reads one qualified query, whose joins are plain. `of_table` knows the relations under it."""

    def __init__(self, of_table: Callable[[exp.Table], Facts]) -> None:
        self._of_table = of_table
        self._known: dict[int, tuple[exp.Expr, Facts]] = {}

    def facts(self, node: exp.Expr) -> Facts:
        """Of a query, or of what stands in a FROM or a JOIN."""
        if id(node) not in self._known:
            self._known[id(node)] = node, Facts()  # which a recursive CTE finds
            self._known[id(node)] = node, self._read(node)
        return self._known[id(node)][1]

    def _read(self, node: exp.Expr) -> Facts:
        if node.args.get("pivots"):
            return Facts()
        if isinstance(node, exp.Table):
            return self.facts(cte.this) if (cte := cte_of(node)) else self._of_table(node)
        if isinstance(node, exp.Subquery):
            return self.facts(node.this)
        if isinstance(node, exp.Select):
            return Joined(self, node).output()
        if not isinstance(node, exp.SetOperation) or node.args.get("by_name"):
            return Facts()
        left, right = self.facts(node.left), self.facts(node.right)
        names = node.left.named_selects
        if isinstance(node, exp.Union):
            pairs = zip(names, node.right.named_selects, strict=False)
            filled = (a for a, b in pairs if a in left.not_null and b in right.not_null)
            left = Facts(not_null=frozenset(filled))
        return left | Facts.declared([names] if node.args.get("distinct") else [])


def cte_of(table: exp.Table) -> exp.CTE | None:
    """The CTE that a table names. One cannot name itself, unless it is recursive."""
    holder: exp.Expr | None = table
    inside: list[exp.Expr] = []
    while not table.db and (holder := holder and holder.parent):
        inside += [holder] * isinstance(holder, exp.CTE)
        if ctes := holder.args.get("with_"):
            visible = (
                c for c in ctes.expressions if ctes.recursive or all(c is not i for i in inside)
            )
            if found := next((cte for cte in visible if cte.alias == table.name), None):
                return found  # type: ignore[no-any-return]
    return None


class Joined:
    """One SELECT after its joins and filters. A column's term is its source and its name."""

    def __init__(self, reader: Reader, select: exp.Select) -> None:
        self._reader, self._select = reader, select
        self.rules: list[Dependency] = []
        self.not_null: set[Hashable] = set()
        self.row: set[Hashable] = set()
        """The terms that together tell its rows apart."""
        self.single: dict[int, bool] = {}
        """By a join's place: whether it is proven to match at most one row."""
        if start := select.args.get("from_"):
            self._add(start.this, optional=False)
        for place, join in enumerate(joins_of(select)):
            self._join(place, join)
        for condition in conjuncts(select.args.get("where")):
            self._filter(condition)
        for lateral in select.args.get("laterals") or []:
            self.row.add(lateral)

    def _sourced(self, source: exp.Expr) -> tuple[list[Dependency], set[Hashable]]:
        alias, facts = source.alias_or_name, self._reader.facts(source)

        def named(names: Iterable[Hashable]) -> Terms:
            return frozenset((alias, name) for name in names)

        rules = [(named(given), named(fixed)) for given, fixed in facts.ordered]
        used = (c for c in self._select.find_all(exp.Column) if c.table == alias)
        return [*rules, (named([ROW]), _terms(used))], set(named(facts.not_null))

    def _add(self, source: exp.Expr, optional: bool) -> None:
        rules, not_null = self._sourced(source)
        self.rules += [rule for rule in rules if rule[0] or not optional]
        self.not_null |= set() if optional else not_null
        self.row.add((source.alias_or_name, ROW))

    def _join(self, place: int, join: exp.Join) -> None:
        if join.kind in ("SEMI", "ANTI"):
            return
        alias, on = join.this.alias_or_name, conjuncts(join.args.get("on"))
        if join.side in ("FULL", "RIGHT"):
            self.rules, self.not_null = [rule for rule in self.rules if rule[0]], set()
        matched = [*self._sourced(join.this)[0], *(r for c in on for r in _fixed_by(c))]
        given = frozenset(t for c in on for t in _columns(c) if t[0] != alias)  # type: ignore[index]
        self.single[place] = join.method == "ASOF" or (alias, ROW) in closure(given, matched)
        self._add(join.this, optional=bool(join.side))
        if not join.side:
            for condition in on:
                self._filter(condition)
        elif self.single[place] and join.side == "LEFT":
            self.rules.append((given, frozenset([(alias, ROW)])))

    def _filter(self, condition: exp.Expr) -> None:
        self.rules += _fixed_by(condition)
        self.not_null |= rejected_nulls(condition)

    def tells_apart(self, values: Iterable[exp.Expr], grouped: bool = True) -> bool:
        """Whether no two of its rows, or of its groups, agree on these."""
        known = closure(_terms(unaliased(self._select, each) for each in values), self.rules)
        if grouped and aggregates(self._select):
            return _plainly_grouped(self._select) and _terms(grouping(self._select)) <= known
        return self.row <= known

    def output(self) -> Facts:
        select, rules, row = self._select, list(self.rules), frozenset(self.row)
        values = [each.unalias().unnest() for each in select.selects]
        if any(node.find(exp.Explode, exp.Unnest) and not node.find(exp.Query) for node in values):
            row |= {"unnested"}
        if aggregates(select):
            row = _terms(grouping(select)) if _plainly_grouped(select) else frozenset(["rolled up"])
            rules = rules if _plainly_grouped(select) else []
        rules += [(row, frozenset([ROW])), (frozenset([ROW]), _terms(values) | row)]
        for node in values:
            rules += _computed(node)
        for condition in conjuncts(select.args.get("qualify")):
            if window := first_only(unaliased(select, condition)):
                rules.append((_terms(window.args.get("partition_by") or []), frozenset([ROW])))
        if distinct := select.args.get("distinct"):
            picked = distinct.args["on"].expressions if distinct.args.get("on") else values
            rules.append((_terms(unaliased(select, e) for e in picked), frozenset([ROW])))
        if (limit := select.args.get("limit")) and limit.expression == exp.Literal.number(1):
            rules.append((frozenset(), frozenset([ROW])))
        filled = (e.alias_or_name for e in select.selects if self.is_filled(e.unalias()))
        return Facts(self._projected(rules), frozenset(filled))

    def _projected(self, rules: list[Dependency]) -> frozenset[Dependency]:
        """The same rules, said in the names that the SELECT gives out."""
        names: dict[Hashable, list[str]] = {ROW: [ROW]}
        for each in self._select.selects:
            names.setdefault(term(each), []).append(each.alias_or_name)
            names.setdefault(_flag(each.unalias()), []).append(each.alias_or_name + _IS_SET)
        shown = [t for t in names if t != ROW]
        ways = _ways(shown, rules)
        starts = {way for given, _ in rules for way in _together(given, ways)} | {_Way()}
        found = set()
        for start in ([shown[place] for place in way] for way in starts):
            reached = closure(start, rules) & names.keys()
            fixed: Terms = frozenset(
                [ROW] if ROW in reached else (n for t in reached for n in names[t])
            )
            given = frozenset(names[each][0] for each in start)
            if fixed - given:
                found.add((given, fixed - given))
        twins = (n for n in names.values() if len(n) > 1 and not n[0].endswith(_IS_SET))
        return frozenset(found | {(frozenset([a]), frozenset(n)) for n in twins for a in n})

    def is_filled(self, node: exp.Expr) -> bool:
        """Whether an expression of this SELECT is never null."""
        if isinstance(node, exp.Column):
            return term(node) in self.not_null and _plainly_grouped(self._select)
        if isinstance(node, exp.Coalesce):
            return any(map(self.is_filled, node.iter_expressions()))
        if isinstance(node, exp.Case):
            branches = [*(each.args["true"] for each in node.args["ifs"]), node.args.get("default")]
            return all(each and self.is_filled(each) for each in branches)
        if isinstance(node, exp.Window):
            return isinstance(node.this, _RANKS)
        if isinstance(node, exp.Sum | exp.Min | exp.Max | exp.Avg) and not is_windowed(node):
            return bool(self._select.args.get("group")) and self.is_filled(node.this)
        if isinstance(node, (*_STRICT, *_STRICT_CALLS, *_COMPARISONS, exp.Not, exp.And, exp.Or)):
            return not isinstance(node, exp.TryCast) and all(
                map(self.is_filled, node.iter_expressions())
            )
        constants = (exp.Literal, exp.Boolean, exp.DataType, exp.Var, exp.Interval)
        clocks = (exp.CurrentDate, exp.CurrentTimestamp)
        return isinstance(node, (*constants, *clocks, *_RANKS, exp.Is, exp.Exists))


def _ways(shown: list[Hashable], rules: list[Dependency]) -> dict[Hashable, list[_Way]]:
    """For each term that the shown ones fix, a few sets of them that do."""
    ways = {each: [frozenset([place])] for place, each in enumerate(shown)}
    is_growing = True
    while is_growing:
        is_growing = False
        for given, fixed in rules:
            for way, each in product(_together(given, ways), fixed - {ROW}):
                own = ways.setdefault(each, [])
                if not own or (len(given) < 2 and len(own) < 3 and not any(w <= way for w in own)):
                    own.append(way)
                    is_growing = True
    return ways


def _together(terms: Terms, ways: dict[Hashable, list[_Way]]) -> list[_Way]:
    """Only a few are kept, and the same few in every run."""
    if not ways.keys() >= terms:
        return []
    found = [_Way()]
    for own in sorted((ways[each] for each in terms), key=lambda own: [*map(sorted, own)]):
        found = [way | more for way in found for more in own][:4]
    return found


def grouping(select: exp.Select) -> list[exp.Expr]:
    if not (group := select.args.get("group")):
        return []
    if group.args.get("all"):
        return [each.unalias() for each in select.selects if not each.find(exp.AggFunc)]
    return [unaliased(select, each) for each in group.expressions]


def _plainly_grouped(select: exp.Select) -> bool:
    group = select.args.get("group")
    return not (group and group.find(exp.Rollup, exp.Cube, exp.GroupingSets))


def unaliased(select: exp.Select, node: exp.Expr) -> exp.Expr:
    """The expression with the SELECT's own names and positions replaced by what they stand for."""
    if node.is_int and 0 < int(node.name) <= len(select.selects):
        return select.selects[int(node.name) - 1].unalias()
    if all(column.table for column in node.find_all(exp.Column)):
        return node
    own = {each.alias_or_name: each.unalias() for each in select.selects}
    return node.transform(
        lambda n: (
            own[n.name].copy() if isinstance(n, exp.Column) and not n.table and n.name in own else n
        )
    )


def is_first(condition: exp.Expr) -> exp.Expr | None:
    """What a condition such as `n = 1` or `n < 2` holds to one."""
    condition = condition.unnest()
    bounds: dict[type, str] = {exp.EQ: "1", exp.LTE: "1", exp.LT: "2"}
    if isinstance(condition, exp.EQ) and condition.left.is_int:
        return condition.right.unnest() if condition.left.name == "1" else None
    limited = type(condition) in bounds and condition.expression.is_int
    holds = limited and condition.expression.name == bounds[type(condition)]
    return condition.this.unnest() if holds else None


def first_only(condition: exp.Expr) -> exp.Window | None:
    """The window of a condition such as `row_number() over (...) = 1`."""
    if isinstance(condition, exp.Case) and len(condition.args["ifs"]) == 1:
        condition = condition.args["ifs"][0].this
    window = is_first(condition)
    numbered = isinstance(window, exp.Window) and isinstance(window.this, exp.RowNumber)
    return window if numbered and isinstance(window, exp.Window) else None


def _flag(node: exp.Expr) -> Hashable:
    found = term(node)
    return (found[0], found[1] + _IS_SET) if isinstance(found, tuple) else (found, _IS_SET)


def _fixed_by(condition: exp.Expr) -> list[Dependency]:
    """What holds among the rows that pass a condition."""
    condition, always = condition.unnest(), frozenset[Hashable]()
    if isinstance(condition, exp.Column):
        return [(always, frozenset([term(condition), _flag(condition)]))]
    rules = []
    if isinstance(held := is_first(condition), exp.Column):  # a row number, or a flag as a number
        rules.append((always, frozenset([_flag(held)])))
    if isinstance(condition, exp.EQ | exp.NullSafeEQ) or (
        isinstance(condition, exp.Is) and not condition.args.get("negate")
    ):
        for one, other in ((condition.left, condition.right), (condition.right, condition.left)):
            while isinstance(one, exp.Cast | exp.Paren) and not _may_merge(one):
                one = one.this
            fixed = {term(one), *([_flag(one)] if other == exp.true() else [])}
            if not other.find(exp.Any, exp.All):
                rules.append((_outer_columns(other), frozenset(fixed)))
    return rules


def _outer_columns(node: exp.Expr) -> Terms:
    """Without those that a subquery has from its own sources."""
    own = {each.alias_or_name for each in node.find_all(exp.Table, exp.Subquery, exp.Unnest)}
    columns = (each for each in node.find_all(exp.Column) if each.table not in own)
    return _terms(
        each for each in columns if each.table or each.parent_select is node.parent_select
    )


def _may_merge(node: exp.Expr) -> bool:
    """Whether a cast may give two values one result, as one to a date does."""
    return isinstance(node, exp.Cast) and not node.to.is_type(*exp.DataType.TEXT_TYPES)


def _computed(node: exp.Expr) -> list[Dependency]:
    """What an expression of the SELECT list is fixed by, and what it fixes."""
    window = first_only(node) or node
    if isinstance(window, exp.Window) and isinstance(window.this, exp.RowNumber):
        group = _terms(window.args.get("partition_by") or [])
        marks = [_flag(node), *[term(node)] * (window is node)]
        return [(group | {mark}, frozenset([ROW])) for mark in marks]
    if isinstance(node, exp.Column) or any(isinstance(n, _VOLATILE) for n in own_nodes(node)):
        return []
    rules = [(_columns(node), frozenset([term(node)]))]
    if isinstance(node, exp.Cast) and isinstance(node.this, exp.Column) and not _may_merge(node):
        rules.append((frozenset([term(node)]), _columns(node)))
    return rules
