"""Where two versions of a model differ, so that a search can aim there."""

import operator
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from decimal import Decimal
from itertools import permutations

from sqlglot import exp

from dbt_dex.semantics.bound import BoundModel
from dbt_dex.semantics.column_origins import ColumnOrigins, Root, choices
from dbt_dex.semantics.determinism import all_parts
from dbt_dex.semantics.values import literal
from dbt_dex.sql.clauses import copied
from dbt_dex.sql.parse import conjuncts

RESULT = "dex_result"
"""The name of the step that is no CTE."""
_UNDO: dict[type[exp.Expr], Callable[[Decimal, Decimal], Decimal]] = {
    exp.Add: operator.sub,
    exp.Sub: operator.add,
    exp.Mul: operator.truediv,
    exp.Div: operator.mul,
}


def steps(query: exp.Query) -> dict[str, exp.Expr]:
    """A copy of the final SELECT, after each CTE by its name."""
    parts = {key: value for key, value in query.args.items() if key != "with_"}
    final = type(query)(**{key: copied(value) for key, value in parts.items()})
    return {cte.alias: cte.this for cte in query.ctes} | {RESULT: final}


class EditedClauses:
    """The clauses that only one version has, as the columns and the literals that they read."""

    def __init__(self, before: BoundModel, after: BoundModel) -> None:
        self.old, self.new = steps(before.query), steps(after.query)
        names = self.old | self.new
        self.steps = [name for name in names if self.old.get(name) != self.new.get(name)]
        """The names of those that are not the same on both sides."""
        self.literals: dict[Root, list[str]] = defaultdict(list)
        """For each column that an edited clause reads, the literals that it may meet there."""
        self.counts: list[int] = []
        """The whole numbers in those clauses, any of which may be a number of rows."""
        found = [(bound, each) for bound in (before, after) for each in self._clauses(bound)]
        shapes = [_shape(clause) for _, clause in found]
        surplus = Counter[str]()
        for (bound, _), shape in zip(found, shapes, strict=True):
            surplus[shape] += 1 if bound is before else -1
        edited = [each for each, shape in zip(found, shapes, strict=True) if surplus[shape]]
        for bound, clause in edited or found:
            self._read(bound, clause)

    def _clauses(self, bound: BoundModel) -> Iterator[exp.Expr]:
        query = bound.query
        parts: list[exp.Expr] = [cte.this for cte in query.ctes if cte.alias in self.steps]
        selects = [select for part in parts for select in part.find_all(exp.Select)]
        if RESULT in self.steps:
            final = query.walk(prune=lambda node: node is query.args.get("with_"))
            selects += [node for node in final if isinstance(node, exp.Select)]
        for select in selects:
            for part in select.iter_expressions():
                if isinstance(part, exp.Join):
                    yield part
                elif not isinstance(part, exp.With | exp.From):
                    yield from conjuncts(part)

    def _read(self, bound: BoundModel, clause: exp.Expr) -> None:
        own = [text for node in clause.walk() if (text := literal(node)) is not None]
        if isinstance(clause, exp.Distinct) and clause.parent and not clause.args.get("on"):
            for value in clause.parent.expressions:
                self._read(bound, value)
        nodes = list(bound.origins.walk(clause, all_parts))
        for test in (n for n in nodes if isinstance(n, exp.Predicate)):
            for side, limit in permutations(list(test.iter_expressions())[:4], 2):
                if limit.is_number:
                    for root, value in _solved(bound.origins, side, Decimal(limit.to_py())):
                        self.literals[root] += [f"{value:.6f}".rstrip("0").rstrip(".")] * 2
        texts = [text for node in nodes if (text := literal(node)) is not None]
        self.counts += [int(text) for text in own if text.isdecimal()]
        for root in filter(None, map(bound.origins.root, nodes)):
            self.literals[root] += own + texts


def _solved(
    origins: ColumnOrigins, value: exp.Expr, goal: Decimal
) -> Iterator[tuple[Root, Decimal]]:
    """`cents / 100 - 5` is 20 where `cents` is 2500."""
    pending, seen = [(value, goal)], set[int]()
    for node, wanted in pending:
        if id(node) in seen:
            continue
        seen.add(id(node))
        if root := origins.root(node):
            yield root, wanted
        elif isinstance(node, exp.Column):
            pending += [(each, wanted) for each in origins.renamed(node)]
        elif not (undo := _UNDO.get(type(node))):
            is_kept = isinstance(node, exp.Sum | exp.Avg | exp.Round | exp.Abs)
            pending += [(each, wanted) for each in ([node.this] if is_kept else choices(node))]
        elif node.expression.is_number and (number := Decimal(node.expression.to_py())):
            pending.append((node.this, undo(wanted, number)))
        elif node.this.is_number and (number := Decimal(node.this.to_py())):
            if isinstance(node, exp.Sub):
                pending.append((node.expression, number - wanted))
            elif not isinstance(node, exp.Div):
                pending.append((node.expression, undo(wanted, number)))


def _shape(clause: exp.Expr) -> str:
    """What it says, whatever its sources are called."""
    named = (exp.Literal, exp.Boolean, exp.DataType, exp.Var, exp.Anonymous)
    words = []
    for node in clause.walk(prune=lambda each: isinstance(each, exp.Column | exp.Table)):
        flags = [value for value in node.args.values() if isinstance(value, str | bool) and value]
        is_named = isinstance(node, (exp.Column, *named))
        words.append(f"{node.key} {node.this if is_named else ''} {flags}")
    return f"{clause.alias} {words}"
