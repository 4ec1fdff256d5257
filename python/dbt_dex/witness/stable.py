"""What a test may expect: the columns that depend on no clock, chance, target or order of rows."""

import re
from datetime import date, time
from decimal import Decimal
from typing import NamedTuple
from uuid import UUID

from sqlglot import exp

from dbt_dex.semantics.determinism import heeds_ties, may_vary, unordered_aggregate
from dbt_dex.sql.clock import is_clock
from dbt_dex.sql.edits import Edit, Editor
from dbt_dex.witness.inputs import Fixture
from dbt_dex.witness.runner import FixtureRunner, Output, backwards

_SCALARS = (str, int, float, Decimal, date, time, UUID, type(None))


class Expected(NamedTuple):
    """A model's rows on a fixture, and those of their columns that never vary."""

    rows: Output
    columns: list[str]


class StableColumns:
    """Runs a model again, on reversed rows and a later clock, to see what stays the same."""

    def __init__(self, runner: FixtureRunner, editor: Editor) -> None:
        self._runner, bound = runner, runner.bound
        self.model = bound.runnable(bound.text)
        self.disturbances = edits = disturbances(editor.query, bound.clock)
        self._disturbed = bound.runnable(editor.edited(edits)) if edits else None
        nodes = [bound.node, *(node for each in runner.inputs.values() for node in each.nodes)]
        places = {re.escape(n.raw.get(key) or "{") for n in nodes for key in ("database", "schema")}
        self._unfit = re.compile(rf"\{{|(?i:\b({'|'.join(places)})\b)")
        """Text that dbt would take for Jinja, or that may be another on another target."""
        self.may_vary = any(map(may_vary, bound.query.walk()))

    def of(self, fixtures: list[Fixture], strict: bool = False) -> list[Expected | None]:
        """Unless `strict`, the rows are not reversed where the SQL gives no cause."""
        size, run = len(fixtures), self._runner.run
        again = list(map(backwards, fixtures)) if strict or self.may_vary else []
        both = run(self.model, fixtures + again)
        runs = [both[:size], *([both[size:]] if both[size:] else [])]
        runs += [run(self._disturbed, fixtures)] if self._disturbed and any(runs[0]) else []
        return [_stable(self._unfit, *outputs) for outputs in zip(*runs, strict=True)]


def _stable(unfit: re.Pattern[str], rows: Output | None, *others: Output | None) -> Expected | None:
    runs = [each for each in others if each]
    if not rows or not rows.rows or len(runs) < len(others):
        return None
    varying = [each for each in runs if rows.differs(each)]
    columns = [
        name
        for name, values in zip(rows.names, zip(*rows.rows, strict=True), strict=True)
        if all(isinstance(v, _SCALARS) for v in values)
        and not any(unfit.search(v) for v in set(values) if isinstance(v, str))
        and not any(rows.differs(each, [name]) for each in varying)
    ]
    is_stable = columns and not any(rows.differs(each, columns) for each in varying)
    return Expected(rows, columns) if is_stable else None


def disturbances(query: exp.Query, stopped: str | None = None, year: int = 2061) -> list[Edit]:
    """Puts the clock years ahead, gives rows that tie one row number, and no other window's value.

    An aggregate such as `string_agg` with no ORDER BY gets no value where it has a choice of order.
    A clock that the test has `stopped` stays, but for the date.
    """

    def disturb(node: exp.Expr) -> None:
        if aggregate := unordered_aggregate(node):
            node.replace(exp.case().when(has_no_choice(node, aggregate), node.copy()))
            return
        if isinstance(node, exp.Window):
            keys = [key.copy() for key in node.args.get("partition_by") or []]
            keys += [key.this.copy() for key in node.args["order"].expressions]
            peers = exp.Window(this=exp.Count(this=exp.Star()), partition_by=keys)
            node.replace(exp.case().when(peers.eq(1), node.copy()))
            return
        is_day = isinstance(node, exp.CurrentDate)
        moment = exp.Literal.string(f"{year}-07-19" if is_day else f"{year}-07-19 13:17:23")
        later = exp.cast(moment, "date" if is_day else "timestamp")
        node.replace(exp.Rank() if isinstance(node, exp.RowNumber) else later)

    return [
        Edit(node, disturb)
        for node in query.walk()
        if (is_clock(node) and (not stopped or isinstance(node, exp.CurrentDate)))
        or (isinstance(node, exp.RowNumber) and node.parent and node.parent.find(exp.Column))
        or heeds_ties(node)
        or unordered_aggregate(node)
    ]


def has_no_choice(call: exp.Expr, aggregate: exp.Expr) -> exp.Expr:
    """Whether its group has only one value, or its window only one row."""
    if isinstance(call, exp.Window):
        keys = [key.copy() for key in call.args.get("partition_by") or []]
        return exp.Window(this=exp.Count(this=exp.Star()), partition_by=keys).eq(1)
    value = aggregate.expressions[0] if isinstance(aggregate, exp.Anonymous) else aggregate.this
    value = value.expressions[0] if isinstance(value, exp.Distinct) else value
    return exp.Count(this=exp.Distinct(expressions=[exp.cast(value, "text")])) <= 1


def differs(expected: Expected | None, rows: Output | None) -> bool:
    return bool(expected and rows and expected.rows.differs(rows, expected.columns))
