"""A model under suspicion, and a suspicion with what would prove it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import takewhile
from typing import Any, NamedTuple

from sqlglot import exp

from dbt_dex.built.knowledge import Knowledge
from dbt_dex.core.rules import Rule
from dbt_dex.measure.rows.probes import statement
from dbt_dex.project.declared import tested_grains
from dbt_dex.semantics.column_origins import Root
from dbt_dex.semantics.facts import Facts, Joined, Reader
from dbt_dex.semantics.joins import JoinSite, join_sites
from dbt_dex.semantics.readers import Readers
from dbt_dex.sql.parse import stored_name
from dbt_dex.witness.inputs import Fixture
from dbt_dex.witness.invent import Style
from dbt_dex.witness.runner import FixtureRunner, Output


class Proof(NamedTuple):
    queries: list[str]
    shows: Callable[..., object]
    """Is given the Output of each query."""
    backwards: bool = False
    """Whether the last query reads each input's rows in reverse."""


@dataclass
class Suspect:
    rule: Rule
    place: exp.Expr
    subject: str
    """What tells it from the model's other findings of the rule, whatever the layout."""
    message: str
    proofs: list[Proof]
    fix: str | None = None
    style: Style = field(default_factory=Style)
    column: str | None = None
    right: str | None = None
    """SQL that gives the right answer, where that is certain."""
    shown: Sequence[str] = ()
    """The columns of the result in which the fault shows."""
    admits: Callable[[Fixture], bool] = lambda _: True
    """Whether rows are likely enough to count as a witness."""


@dataclass
class ModelUnderReview:
    runner: FixtureRunner
    knowledge: Knowledge

    def __post_init__(self) -> None:
        self.bound, self.inputs = self.runner.bound, self.runner.inputs
        self.query, self.origins, self.dialect = (
            self.bound.query,
            self.bound.origins,
            self.bound.dialect,
        )
        self.sql = self.bound.runnable(self.bound.text)
        self.steady: list[str] | None = None
        """The columns of the result that chance does not decide, if it decides any."""
        self.relied_on: list[tuple[str, tuple[str, ...]]] = []
        """The slots and columns of keys that it needs, and that nothing tests."""
        self.untried: list[str] = []
        """The suspicions that no few rows can prove."""
        self.presumed = Reader(
            lambda t: self.inputs[t.name].facts if t.name in self.inputs else Facts()
        )
        self.proven = self.knowledge.reader(self.bound, False)
        self._joined = cache(lambda _, select, reader: Joined(reader, select))

    def joined(self, select: exp.Expr, proven: bool = False) -> Joined:
        return self._joined(id(select), select, self.proven if proven else self.presumed)

    @cached_property
    def sites(self) -> list[JoinSite]:
        found = join_sites(self.query)[1] if self.query.find(exp.Join) else []
        return [site for site in found if self.is_read(site.select) and not site.obstacle]

    @cached_property
    def _readers(self) -> Readers:
        return Readers(self.query)

    def is_read(self, node: exp.Expr) -> bool:
        return not self._readers.is_unread(node)

    def find(self, *kinds: type[exp.Expr]) -> list[Any]:
        return [node for node in self.query.find_all(*kinds, bfs=False) if self.is_read(node)]

    @cached_property
    def grains(self) -> list[list[str]]:
        """The keys that the model's own tests and constraints declare."""
        spelling = {name.lower(): name for name in self.query.named_selects}
        declared = tested_grains(self.knowledge.project, self.bound.node).get(
            self.bound.node.id, []
        )
        keys = ([spelling.get(name.lower(), "") for name in key] for key in declared)
        return [key for key in keys if all(key)]

    def values(self, output: Output, names: Sequence[str]) -> list[tuple[Any, ...]]:
        """The rows of a result, in columns that are named as in the query."""
        spelling = {stored_name(name, self.dialect): name for name in output.names}
        return list(output.bag([spelling[name] for name in names]).elements())

    def repeats(self, key: list[str]) -> Proof:
        def shows(output: Output) -> bool:
            rows = [row for row in self.values(output, key) if len(key) > 1 or row != (None,)]
            return len(set(rows)) < len(rows)

        return Proof([self.sql], shows)

    def differ(self, one: str, other: str, backwards: bool = False) -> Proof:
        return Proof([one, other], lambda a, b: a.differs(b, self.steady), backwards)

    def counts(self, sql: str, wanted: bool = True) -> Proof:
        """Whether the first number in a query's one row is above zero."""
        return Proof([self.bound.runnable(sql)], lambda found: bool(found.rows[0][0]) == wanted)

    def has_twins(self, query: exp.Expr, names: Sequence[str], wanted: bool = True) -> Proof:
        """Whether two rows of a query within the model agree on these columns."""
        inner = query.copy()
        inner.set("with_", None)
        listed = ", ".join(exp.to_identifier(name, True).sql(self.dialect) for name in names)
        groups = f"select 1 as one from ({inner.sql(self.dialect)}) dex_rows group by {listed}"
        count = f"select count(*) as n from ({groups} having count(*) > 1) dex_twins"
        return self.counts(statement(count, query, self.dialect), wanted)

    @cached_property
    def _whole(self) -> str:
        return self.query.sql(self.dialect, comments=False)

    def edited(self, node: exp.Expr, edit: Callable[[Any], object]) -> str:
        """The model's SQL after an edit of a copy of `node`."""
        return self.rewritten([(node, edit)])

    def rewritten(self, edits: Sequence[tuple[exp.Expr, Callable[[Any], object]]]) -> str:
        """The same after several edits. Only the CTEs that hold them are written anew."""
        ctes, sql = self.query.args.get("with_"), self._whole
        copies: dict[int, tuple[exp.Expr, exp.Expr]] = {}
        twins = []
        if not all(any(c is ctes for c in _above(node)) for node, _ in edits):
            ctes = None  # the main query is edited, and it holds them all
        for node, edit in edits:
            path = list(takewhile(lambda each: each is not ctes, _above(node)))
            if id(part := path.pop()) not in copies:
                copies[id(part)] = part, part.copy()
            twin = copies[id(part)][1]
            for step in reversed(path):
                held = twin.args[step.arg_key or ""]
                twin = held if step.index is None else held[step.index]
            twins.append((twin, edit))
        for twin, edit in twins:
            edit(twin)
        for pair in copies.values():
            old, new = (each.sql(self.dialect, comments=False) for each in pair)
            sql = sql.replace(old, new, 1)
        return self.bound.runnable(sql)

    def name(self, source: exp.Expr) -> str:
        """What the author calls a source: its parent's name, or its CTE's."""
        slot = source.name if isinstance(source, exp.Table) else ""
        return (
            self.bound.parents[slot][0].name
            if slot in self.inputs
            else slot or source.alias_or_name
        )

    def text(self, node: exp.Expr) -> str:
        """Short SQL. Columns are qualified only where their SELECT has a join."""
        is_joined = node.parent_select and node.parent_select.args.get("joins")
        node = exp.paren(node)
        for column in node.find_all(exp.Column):
            if not is_joined or column.table.lower().startswith("dex_input_"):
                column.set("table", None)
        words = node.this.sql(self.dialect, comments=False, normalize_functions="lower").split()
        sql = " ".join(words).translate(dict.fromkeys(map(ord, '"`')))
        return f"`{sql if len(sql) <= 70 else sql[:67] + '...'}`"

    def relies_on(self, values: Sequence[exp.Expr]) -> None:
        """Note the key that these expressions must be, if they are columns of one input."""
        found = [self.origins.renamed(value) for value in values]
        roots: set[Root | None] = {
            self.origins.root(n) if len(e) == 1 else None for e in found for n in e
        }
        slots = {root and root[0] for root in roots}
        if len(slots) == 1 and (slot := slots.pop()) in self.inputs:
            names = {root[1] for root in roots if root}
            # A mere part of a key is known to repeat, so no test can be asked for.
            if not any(names < set(key) for key in self.inputs[str(slot)].known.proven.keys):
                self.relied_on.append((str(slot), tuple(sorted(names))))


def _above(node: exp.Expr | None) -> Iterator[exp.Expr]:
    """It and its ancestors."""
    while node:
        yield node
        node = node.parent
