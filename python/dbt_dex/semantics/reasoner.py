"""The one reasoner about keys, dependencies and nulls: from the facts of tables to a query's.

    select o.id, p.name from orders as o left join people as p on p.id = o.buyer

If `people.id` is `unique`, each order finds at most one person, even if some ids are null. So a
key of `orders` is a key of the result, and its evidence names both tables' tests.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace

from sqlglot import exp

from dbt_dex.semantics import dependencies
from dbt_dex.semantics.chain import aggregates
from dbt_dex.semantics.column_origins import cte_of
from dbt_dex.semantics.facts import (
    ROW,
    Dependency,
    Evidence,
    Facts,
    Passes,
    because,
    depends,
    explained,
    is_proof,
    together,
    without_null_tests,
)
from dbt_dex.semantics.null_filters import rejected_nulls
from dbt_dex.semantics.nulls import why_not_null
from dbt_dex.semantics.projection import projected
from dbt_dex.semantics.terms import (
    first_only,
    grouping,
    is_rolled_up,
    partition,
    row_number,
    term,
    terms,
    unaliased,
    why_one_row,
    why_repeatable,
)
from dbt_dex.sql.parse import conjuncts
from dbt_dex.sql.spelling import is_lateral, joins_of, sources_of
from dbt_dex.sql.types import Type, common, type_of

_UNKNOWN = Type("?")
_FILTERED = because("structure", "a condition")
NotNull = dict[Hashable, Evidence]


class Reasoner:
    """Reads a bound query. `of_table` knows the relations under it."""

    def __init__(
        self,
        of_table: Callable[[exp.Table], Facts],
        for_proof: bool = False,
        dialect: str | None = None,
    ) -> None:
        """`for_proof` leaves out whatever rests on more than structure, tests and constraints."""
        self._of_table, self.for_proof, self.dialect = of_table, for_proof, dialect
        self._facts: dict[int, tuple[exp.Expr, Facts]] = {}
        self._rows: dict[int, SelectRows] = {}
        self._collated: dict[int, bool] = {}

    def facts(self, node: exp.Expr) -> Facts:
        """Of a query, or of what stands in a FROM or a JOIN."""
        if id(node) not in self._facts:
            self._facts[id(node)] = node, Facts()  # which a recursive CTE finds
            found = self._read(node).proven() if self.for_proof else self._read(node)
            if self.is_collated(node):
                found = replace(found, rules=(), is_collated=True)
            self._facts[id(node)] = node, found
        return self._facts[id(node)][1]

    def rows(self, select: exp.Select) -> "SelectRows":
        if id(select) not in self._rows:
            self._rows[id(select)] = SelectRows(self, select)
        return self._rows[id(select)]

    def is_collated(self, node: exp.Expr) -> bool:
        """Whether a proof must allow, anywhere in this query, for equal texts that differ."""
        if not self.for_proof:
            return False
        if id(query := node.root()) not in self._collated:
            tables = (each for each in query.find_all(exp.Table) if not cte_of(each))
            inherited = any(self._of_table(table).is_collated for table in tables)
            self._collated[id(query)] = inherited or bool(query.find(exp.Collate))
        return self._collated[id(query)]

    def _read(self, node: exp.Expr) -> Facts:
        reshaping = ("pivots", "connect", "match", "by_name")
        if any(part.args.get(key) for part in [node, *joins_of(node)] for key in reshaping):
            return Facts()
        if isinstance(node, exp.Table | exp.Subquery) and node.alias_column_names:
            return Facts()
        if isinstance(node, exp.Table):
            if cte := cte_of(node):
                return Facts() if cte.alias_column_names else self.facts(cte.this)
            return self._of_table(node)
        if isinstance(node, exp.Subquery):
            return self.facts(node.this)
        if isinstance(node, exp.Select):
            return self.rows(node).output()
        return self._combined(node) if isinstance(node, exp.SetOperation) else Facts()

    def _combined(self, node: exp.SetOperation) -> Facts:
        names, others = node.left.named_selects, node.right.named_selects
        # INTERSECT binds more tightly than the parser has it.
        is_misread = isinstance(node, exp.Intersect) and type(node.left) in (exp.Union, exp.Except)
        if is_misread or "*" in names + others or len(set(names)) < len(names):
            return Facts()
        left, right = self.facts(node.left), self.facts(node.right)
        pairs = dict(zip(names, others, strict=False))
        types = {
            a: common([left.types.get(a, _UNKNOWN), right.types.get(b, _UNKNOWN)])
            for a, b in pairs.items()
        }
        if isinstance(node, exp.Union):
            both = ((a, b) for a, b in pairs.items() if a in left.not_null and b in right.not_null)
            left = Facts(not_null={a: left.not_null[a] | right.not_null[b] for a, b in both})
        keys = [names] if node.args.get("distinct") else []
        return (
            left | Facts.of_keys(keys, because("structure", node.key.upper())) | Facts(types=types)
        )


class SelectRows:
    """One SELECT after its joins and filters. A column's term is its source and its name."""

    def __init__(self, reasoner: Reasoner, select: exp.Select) -> None:
        self._reasoner, self._select = reasoner, select
        self.rules: list[Dependency] = []
        self.not_null: NotNull = {}
        self.row: set[Hashable] = set(select.args.get("laterals") or [])
        """The terms that together tell its rows apart."""
        self.single: dict[int, bool] = {}
        """By a join's place: whether it matches at most one row."""
        self._types: dict[Hashable, Type] = {}
        self._aliases: set[str] = set()
        self._used = defaultdict[str, set[Hashable]](set)
        for node in select.walk(prune=lambda node: isinstance(node, exp.With)):
            if isinstance(node, exp.Column):
                self._used[node.table].add(term(node))
        for source in sources_of(select)[:1]:
            self.rules, self.not_null = self._add(source)
        for place, join in enumerate(joins_of(select)):
            if not join.is_semi_or_anti_join:
                self._join(place, join)
        rules, not_null = self._passing(select.args.get("where"))
        self.not_null |= not_null
        self.rules = self._trusted(without_null_tests(self.rules + rules, self.not_null))

    def _trusted(self, rules: list[Dependency]) -> list[Dependency]:
        if self._reasoner.is_collated(self._select):
            return []
        return [each for each in rules if not self._reasoner.for_proof or is_proof(each.evidence)]

    def _add(self, source: exp.Expr) -> tuple[list[Dependency], NotNull]:
        """Take in a source, and give its facts in this SELECT's terms."""
        alias, facts = source.alias_or_name, self._reasoner.facts(source)

        def own(name: Hashable) -> Hashable:
            return Passes(own(name.term), name.test) if isinstance(name, Passes) else (alias, name)

        # The rules of a lateral subquery hold only among the rows for one row before it.
        inherited = [] if is_lateral(source, self._aliases) else facts.ordered
        rules = [
            Dependency(frozenset(map(own, given)), frozenset(map(own, fixed)), evidence)
            for given, fixed, evidence in inherited
        ]
        rules.append(Dependency(frozenset([own(ROW)]), frozenset(self._used[alias]), Evidence()))
        self._aliases.add(alias)
        self.row.add(own(ROW))
        self._types |= {own(name): kind for name, kind in facts.types.items()}
        return rules, {own(name): evidence for name, evidence in facts.not_null.items()}

    def _passing(self, clause: exp.Expr | None) -> tuple[list[Dependency], NotNull]:
        conditions = conjuncts(clause)
        rules = [rule for c in conditions for rule in dependencies.of_condition(c, self.type_of)]
        return rules, {each: _FILTERED for c in conditions for each in rejected_nulls(c)}

    def _join(self, place: int, join: exp.Join) -> None:
        alias, on = join.this.alias_or_name, join.args.get("on") or exp.true()
        rules, not_null = self._add(join.this)
        on_rules, on_not_null = self._passing(on)
        of_matches = without_null_tests(rules, on_not_null)
        given = terms(column for column in on.find_all(exp.Column) if column.table != alias)
        why_single = explained(given, self._trusted(of_matches + on_rules)).get((alias, ROW))
        self.single[place] = join.method == "ASOF" or why_single is not None
        if join.side in ("FULL", "RIGHT") or join.method == "POSITIONAL":
            self.rules = [
                *dependencies.with_null_rows(self.rules, self.not_null),
                *dependencies.with_null_rows(rules, not_null),
            ]
            self.not_null = {}
        elif join.side or join.method == "ASOF":  # which is an outer join on Snowflake
            self.rules += dependencies.with_null_rows(of_matches, not_null | on_not_null)
            if (evidence := together([why_single, why_repeatable(on)])) is not None:
                self.rules.append(depends(given, (alias, ROW), evidence))
        else:
            self.rules += rules + on_rules
            self.not_null |= not_null | on_not_null

    def type_of(self, node: exp.Expr) -> Type:
        """Only a proof looks at types."""

        def leaf(part: exp.Expr) -> Type | None:
            if isinstance(part, exp.Column):
                return self._types.get(term(part), _UNKNOWN)
            return _UNKNOWN if isinstance(part, exp.Query) else None

        return type_of(node, leaf, self._reasoner.dialect) if self._reasoner.for_proof else _UNKNOWN

    def why_not_null(self, value: exp.Expr) -> Evidence | None:
        return why_not_null(value, self._select, self.not_null, self.type_of)

    def why_fixed(self, wanted: Iterable[Hashable], values: Iterable[exp.Expr]) -> Evidence | None:
        """The evidence that rows which agree on these values agree on the `wanted` terms."""
        # A bare number here is a constant, and no position.
        given = terms(unaliased(self._select, each) for each in values if not each.is_int)
        return together(map(explained(given, self.rules).get, wanted))

    def why_apart(self, values: Iterable[exp.Expr], grouped: bool = True) -> Evidence | None:
        """The evidence that no two of its rows, or of its groups, agree on these."""
        if not (grouped and aggregates(self._select)):
            return self.why_fixed(self.row, values)
        if is_rolled_up(self._select):
            return None
        keys = (key for key in grouping(self._select) if not key.is_int)
        return self.why_fixed(terms(keys), values)

    def tells_apart(self, values: Iterable[exp.Expr], grouped: bool = True) -> bool:
        """As `why_apart`, for the keys of a clause in which a number is a position."""
        return self.why_apart((unaliased(self._select, v) for v in values), grouped) is not None

    def output(self) -> Facts:
        select = self._select
        count = Counter(each.alias_or_name for each in select.selects)
        named = {
            each.alias_or_name: each.unalias()
            for each in select.selects
            if count[each.alias_or_name] == 1 and not each.is_star
        }
        rules = self._trusted(list(self._of_output()))
        filled = ((name, self.why_not_null(value)) for name, value in named.items())
        return Facts(
            projected({name: term(value) for name, value in named.items()}, rules),
            {name: evidence for name, evidence in filled if evidence is not None},
            types={
                n: self.type_of(value) for n, value in named.items() if self._reasoner.for_proof
            },
        )

    def _of_output(self) -> Iterator[Dependency]:
        select = self._select
        values = [each.unalias().unnest() for each in select.selects]
        is_grouped = aggregates(select)
        row = terms(grouping(select)) if is_grouped else frozenset(self.row)
        keys = list(self._numbered(values))
        if is_rolled_up(select):
            row = frozenset()
        else:
            yield from self.rules
            yield from (
                r for each in values for r in dependencies.of_expression(each, self.type_of)
            )
            keys.insert(0, (row, "GROUP BY" if is_grouped else "FROM"))
        if (one_row := together(map(why_one_row, values))) is not None:
            yield from (depends(k, ROW, because("structure", why) | one_row) for k, why in keys)
        yield Dependency(frozenset([ROW]), terms(values) | row, Evidence())
        if distinct := select.args.get("distinct"):
            on = distinct.args.get("on")
            picked = [unaliased(select, each) for each in on.expressions] if on else values
            yield depends(terms(picked), ROW, because("structure", "DISTINCT"))
        limit = select.args.get("limit")
        if limit and limit.expression == exp.convert(1) and not limit.args.get("limit_options"):
            yield depends((), ROW, because("structure", "LIMIT 1"))

    def _numbered(self, values: list[exp.Expr]) -> Iterator[tuple[frozenset[Hashable], str]]:
        """The keys that `row_number` makes."""
        select = self._select
        for value in values:
            if window := row_number(value):
                for number in (term(value), Passes(term(value), "at most 1")):
                    yield terms(partition(window, select)) | {number}, "ROW_NUMBER"
            elif window := first_only(value):
                yield terms(partition(window, select)) | {Passes(term(value), "true")}, "ROW_NUMBER"
        for condition in conjuncts(select.args.get("qualify")):
            if window := first_only(unaliased(select, condition)):
                yield terms(partition(window, select)), "QUALIFY"
