"""What a parent's SQL proves of each of its rows, beside keys, nulls and lists of values.

    select id, amount, amount > 100 as is_large from payments where amount > 0

has the conditions `amount > 0` and `is_large is not distinct from amount > 100`, and each of its
ids is an id of `payments`.
"""

from collections.abc import Iterator
from contextlib import suppress

from sqlglot import exp

from dbt_dex.built.knowledge import Knowledge
from dbt_dex.core.errors import CompileError
from dbt_dex.project.manifest import Node
from dbt_dex.semantics.bound import BoundModel
from dbt_dex.semantics.column_origins import outputs, query_of
from dbt_dex.semantics.determinism import may_vary
from dbt_dex.sql.clock import is_clock
from dbt_dex.sql.parse import NotUnderstood, conjuncts
from dbt_dex.sql.spelling import joins_of, sources_of

_SETTLING = (
    *(exp.Lower, exp.Upper, exp.Trim, exp.Abs, exp.Round, exp.Floor, exp.Ceil, exp.Nullif),
    *(exp.DateTrunc, exp.TimestampTrunc, exp.Greatest, exp.Least),
)
"""Functions that leave their own result as it is."""


class ParentSql:
    """Reads the SQL of parents, and of their parents in turn."""

    def __init__(self, knowledge: Knowledge) -> None:
        self._knowledge = knowledge
        self._found: dict[int, list[exp.Expr]] = {}

    def conditions(self, node: Node) -> list[exp.Expr]:
        """Each is true of every row. Its columns are the node's, and name no table."""
        bound = self._bound(node)
        found = self._conditions(bound, bound.query) if bound else []
        if found and self._knowledge.compiler.reads(node.id):
            fetched = self._knowledge.fetched(node)
            return [c for c in found if all(e.name not in fetched for e in c.find_all(exp.Literal))]
        return found

    def origins(self, node: Node, column: str) -> Iterator[tuple[Node, str]]:
        """The columns upstream, nearest first, that hold every value of this one."""
        while bound := self._bound(node):
            values = [n for v in outputs(bound.query, column) for n in bound.origins.renamed(v)]
            root = bound.origins.root(values[0]) if len(values) == 1 else None
            if not root or root[0] not in bound.parents:
                return
            node, column = bound.parents[root[0]][0], root[1]
            yield node, column

    def _bound(self, node: Node) -> BoundModel | None:
        """Only of a model that holds just what its SELECT gives, and no value that was fetched."""
        is_plain = node.materialized in ("table", "view", "ephemeral")
        if node.kind == "model" and is_plain and not node.config.get("post-hook"):
            with suppress(NotUnderstood, CompileError):
                bound = self._knowledge.bound(node)
                if bound.query and "rows" not in self._knowledge.compiler.reads(node.id):
                    return bound
        return None

    def _conditions(self, bound: BoundModel, query: exp.Expr) -> list[exp.Expr]:
        if id(query) not in self._found:
            self._found[id(query)] = []  # a recursive CTE meets itself
            if isinstance(query, exp.Select):
                self._found[id(query)] = list(dict.fromkeys(self._of_select(bound, query)))
            elif isinstance(query, exp.Union):
                left, right = query.left.unnest(), query.right.unnest()
                if query.left.named_selects == query.right.named_selects:
                    others = self._conditions(bound, right)
                    found = [each for each in self._conditions(bound, left) if each in others]
                    self._found[id(query)] = found
        return self._found[id(query)]

    def _of_select(self, bound: BoundModel, select: exp.Select) -> Iterator[exp.Expr]:
        group, joins = select.args.get("group"), joins_of(select)
        if group and group.find(exp.Rollup, exp.Cube, exp.GroupingSets):
            return
        held = [
            c for key in ("where", "having", "qualify") for c in conjuncts(select.args.get(key))
        ]
        if not any(join.side in ("RIGHT", "FULL") for join in joins):
            inner = [join for join in joins if not join.side and join.kind != "ANTI"]
            held += [each for join in inner for each in conjuncts(join.args.get("on"))]
            for source in [*sources_of(select)[:1], *(join.this for join in inner)]:
                held += self._of_source(bound, source)
        shown: dict[exp.Expr, str] = {}
        for each in select.selects:
            if each.find(exp.Column, exp.AggFunc, exp.Window):
                shown.setdefault(each.unalias(), each.alias_or_name)
        yield from filter(None, (_restated(each, shown) for each in held))
        for each in select.selects:
            yield from _of_value(each.unalias(), each.alias_or_name, shown)

    def _of_source(self, bound: BoundModel, source: exp.Expr) -> Iterator[exp.Expr]:
        if source.alias_column_names or source.args.get("pivots"):
            return
        found = []
        if query := query_of(source):
            found = self._conditions(bound, query)
        elif nodes := bound.parents.get(source.name):
            found = self.conditions(nodes[0])
        select = source.parent_select
        spelled = {
            column.name: column
            for column in (select.find_all(exp.Column) if select and found else ())
            if column.table == source.alias_or_name and column.parent_select is select
        }
        for condition in found:
            if all(column.name in spelled for column in condition.find_all(exp.Column)):
                yield condition.transform(
                    lambda n: spelled[n.name].copy() if isinstance(n, exp.Column) else n
                )


def _of_value(value: exp.Expr, name: str, shown: dict[exp.Expr, str]) -> Iterator[exp.Expr]:
    """How a column follows from the others, and what its outermost function makes of it."""
    if isinstance(value, exp.Column) and shown.get(value) == name:
        return
    column = exp.column(name, quoted=True)
    others = {each: alias for each, alias in shown.items() if alias != name}
    if formula := _restated(value, others):
        yield exp.NullSafeEQ(this=column.copy(), expression=exp.paren(formula))
    if isinstance(value, _SETTLING):
        again = value.copy()
        again.set("this", column.copy())
        if len(list(again.find_all(exp.Column))) == 1 and not again.find(exp.AggFunc, exp.Query):
            yield exp.NullSafeEQ(this=column.copy(), expression=again)
    call = value.this if isinstance(value, exp.Window) else value
    if isinstance(call, exp.Count | exp.RowNumber | exp.Rank | exp.DenseRank):
        select = value.parent_select
        is_grouped = call is value and select and select.args.get("group")
        counts_rows = is_grouped and isinstance(call.this, exp.Star)
        yield column >= (1 if counts_rows or not isinstance(call, exp.Count) else 0)


def _restated(condition: exp.Expr, shown: dict[exp.Expr, str]) -> exp.Expr | None:
    """In the columns of the result, if it needs nothing else."""
    made: list[exp.Column] = []

    def restate(node: exp.Expr) -> exp.Expr:
        if node not in shown:
            return node
        made.append(exp.column(shown[node], quoted=True))
        return made[-1]

    found = condition.transform(restate)
    for node in found.walk():
        is_foreign = isinstance(node, exp.Column) and not any(node is each for each in made)
        if (
            is_foreign
            or may_vary(node)
            or is_clock(node)
            or isinstance(node, exp.AggFunc | exp.Query)
        ):
            return None
    return found if made else None
