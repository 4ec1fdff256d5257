"""Carry stories down the DAG: run each model's real SQL on them, on the embedded DuckDB.

A model is carried if it is plain SQL that reads only its parents and that DuckDB can run. Rows
are invented for any other relation: a source, a seed, a snapshot, a Python model, a date spine,
or a model whose SQL holds what a macro read. A story ends at a model whose tests it would fail.
"""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, cached_property

from sqlglot import exp

from dbt_dex.core.errors import CompileError
from dbt_dex.project.manifest import Node
from dbt_dex.project.relations import node_key
from dbt_dex.semantics.bound import BoundModel
from dbt_dex.sql.clock import FixedClock
from dbt_dex.sql.parse import NotUnderstood
from dbt_dex.witness import domains
from dbt_dex.witness.embedded import EmbeddedEngine
from dbt_dex.witness.hints import Hints
from dbt_dex.witness.inputs import Fixture, Input, InputReader, Row
from dbt_dex.witness.runner import FixtureRunner, Output

Story = dict[str, list[Row] | None]
"""Rows by relation, invented or carried, and None where it ends. Stories share their lists."""
_TYPES = {"integer": "bigint", "date": "date", "timestamp": "timestamp"}
_UNFIT = re.compile(r"\{[{%#]|[\x00-\x08\x0b-\x1f]|^-?(inf|nan)$|^-?[\d.]+e[+-]\d+$")
"""What dbt would take for Jinja, and what no fixture can hold."""


@dataclass(eq=False)
class StoryStep:
    """One rendering of a model, as a story passes through it."""

    bound: BoundModel
    inputs: dict[str, Input]
    hints: Hints
    wanted: set[str] = field(default_factory=set)
    """The columns that someone below reads."""
    is_portable: bool = True
    """Whether its rows must hold on any target, as those of a written test must."""

    @cached_property
    def key(self) -> str:
        return node_key(self.bound.node)

    @cached_property
    def parents(self) -> dict[str, str]:
        """The relation in each slot."""
        return {slot: node_key(each.nodes[0]) for slot, each in self.inputs.items()}

    @cached_property
    def runner(self) -> FixtureRunner:
        return FixtureRunner(EmbeddedEngine(self.bound.dialect, True), self.bound, self.inputs)

    @cached_property
    def sql(self) -> str:
        clock = FixedClock.at(datetime.fromisoformat(domains.NOW), self.bound.dialect)
        return self.bound.slots.fill(self.bound.text, clock=clock)

    def anywhere(self, text: str) -> str:
        """A text that names the target, as the name of a source may, is another elsewhere."""
        if not self.is_portable:
            return text
        places = (self.bound.node.raw.get(key) or "{" for key in ("database", "schema"))
        return re.sub(rf"(?i)^({'|'.join(map(re.escape, places))})\.[\w.]+$", "db.raw", text)

    def given(self, story: Story) -> Fixture | None:
        found = {slot: story.get(key) for slot, key in self.parents.items()}
        whole = {slot: rows for slot, rows in found.items() if rows is not None}
        return whole if len(whole) == len(found) else None


class Steps:
    """The models that stories can pass through. Only carrying may run beside another thread."""

    def __init__(self, reader: InputReader, is_portable: bool = True) -> None:
        self._is_portable = is_portable
        self.reader, self.knowledge = reader, reader.knowledge
        self.of, self.through = cache(self._of), cache(self._through)
        self._tested: dict[StoryStep, Input] = {}

    def _of(self, bound: BoundModel) -> StoryStep:
        """Raises NotUnderstood."""
        hints = Hints(bound, self.knowledge.reading.names.family)
        return StoryStep(bound, self.reader.read(bound), hints, is_portable=self._is_portable)

    def _through(self, node: Node) -> StoryStep | None:
        with suppress(NotUnderstood, CompileError):
            if node.kind == "model" and self.knowledge.parents(node):
                step = self.of(self.knowledge.bound(node))
                # A column that is named after a value could become one, as in an UNPIVOT.
                families = {c.family for each in step.inputs.values() for c in each.cells.values()}
                is_private = "hidden" in families or "rows" in self.knowledge.compiler.reads(
                    node.id
                )
                if not is_private and step.runner.can_run(step.sql):
                    self._tested[step] = self.reader.as_tested(self.reader.one([node], {}))
                    return step
        return None

    def tested(self, step: StoryStep) -> Input:
        """A carried model's columns, and what its own tests ask of them."""
        return self._tested[step]

    def carry(self, work: Iterable[tuple[Story, list[StoryStep]]]) -> None:
        """Add to each story the rows of these models, which are listed parents first."""
        waiting: dict[StoryStep, list[Story]] = {}
        for story, steps in work:
            for step in (each for each in steps if each.key not in story):
                waiting.setdefault(step, []).append(story)
        while waiting:
            later = {step.key for step in waiting}
            ready = [step for step in waiting if later.isdisjoint(step.parents.values())]
            ready.sort(key=lambda step: -len(step.sql))
            self.knowledge.reading.warehouse.each(lambda s: self._run(s, waiting[s]), ready)
            for step in ready:
                del waiting[step]

    def carry_here(self, stories: list[Story], steps: Iterable[StoryStep]) -> None:
        """As `carry`, for a caller that is already on one of dbt's threads."""
        for step in steps:
            self._run(step, [story for story in stories if step.key not in story])

    def _run(self, step: StoryStep, stories: list[Story]) -> None:
        alike: dict[tuple[int, ...], tuple[Fixture, list[Story]]] = {}
        for story in stories:
            story[step.key] = None
            if given := step.given(story):
                key = tuple(id(rows) if rows else 0 for rows in given.values())
                alike.setdefault(key, (given, []))[1].append(story)
        cells, dialect = self.tested(step).cells, step.bound.dialect
        names = [name for name in cells if name in step.wanted] or list(cells)[:1]

        def as_text(name: str) -> str:
            value: exp.Expr = exp.column(cells[name].name, quoted=True)
            if kind := _TYPES.get(cells[name].family):
                value = exp.cast(value, kind)
            return exp.Cast(this=value, to=exp.DataType.build("text")).sql(dialect)

        values = ", ".join(f"{as_text(name)} as c{n}" for n, name in enumerate(names))
        sql = f"select {values} from (\n{step.sql}\n) dex_carried"
        outputs = step.runner.run(sql, [given for given, _ in alike.values()])
        read = self._reader(step, names)
        for (_, sharing), output in zip(alike.values(), outputs, strict=True):
            rows = read(output) if output else None
            for story in sharing:
                story[step.key] = rows

    def _reader(self, step: StoryStep, names: list[str]) -> Callable[[Output], list[Row] | None]:
        tested = self.tested(step)
        lists = {c: v for c, v in tested.known.values.items() if c in names}
        lists = {c: v for c, v in lists.items() if tested.cells[c].family == "string"}
        anywhere = cache(step.anywhere)
        is_fit = cache(lambda text: not _UNFIT.search(text))

        def read(output: Output) -> list[Row] | None:
            rows = [
                {c: anywhere(text) for c, text in zip(names, row, strict=True) if text is not None}
                for row in sorted(output.rows, key=lambda row: [each or "" for each in row])
            ]
            if any(
                row.get(c, listed[0]) not in listed for c, listed in lists.items() for row in rows
            ):
                return None
            texts = {text for row in output.rows for text in row if text}
            return rows if all(map(is_fit, texts)) and tested.allows(rows) else None

        return read
