"""Count the rows that have each text that a query compares with, and those that nearly do."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from sqlglot import exp

from dbt_dex.measure.rows.probes import statement
from dbt_dex.measure.rows.proofs import loosened
from dbt_dex.semantics.column_origins import source_of
from dbt_dex.semantics.readers import Readers
from dbt_dex.sql.parse import inlined_model


class TextTest(NamedTuple):
    """A comparison of a value, which reads one source, with a text."""

    source: exp.Expr
    value: exp.Expr
    literals: list[exp.Expr]
    """The spellings of one text that a condition lists. One that matches is enough."""
    is_pattern: bool

    def counts(self) -> list[exp.Expr]:
        """Of the rows that match as written, and of those that nearly do."""
        kind = exp.Like if self.is_pattern else exp.EQ
        exact = exp.or_(
            *(kind(this=exp.paren(self.value), expression=e.copy()) for e in self.literals)
        )
        near = kind(
            this=loosened(self.value), expression=exp.Literal.string(_loose(self.literals[0]))
        )
        return [exp.Count(this=exp.case().when(each, "1")) for each in (exact, near)]


Batch = list[list[TextTest]]
"""The tests of one statement, by their source. The sources see the same CTEs."""


def batches(query: exp.Query) -> list[Batch]:
    found: dict[tuple[int, int, exp.Expr, str, bool], TextTest] = {}
    for value, literal, is_pattern in _comparisons(query):
        read = {id(s): s for column in value.find_all(exp.Column) if (s := source_of(column))}
        is_plain = len(read) == 1 and not value.find(exp.AggFunc, exp.Window, exp.Query)
        if is_plain and isinstance(source := next(iter(read.values())), exp.Table | exp.Subquery):
            holder = literal.find_ancestor(exp.Case, exp.Where, exp.Join, exp.Alias)
            key = id(source), id(holder), value, _loose(literal), is_pattern
            found.setdefault(key, TextTest(source, value, [], is_pattern)).literals.append(literal)
    if not found:
        return []
    readers, by_ctes = Readers(query), defaultdict[int, dict[int, list[TextTest]]](dict)
    for test in (each for each in found.values() if not readers.is_unread(each.source)):
        above: exp.Expr | None = test.source
        while above and not above.args.get("with_"):
            above = above.parent
        by_ctes[id(above)].setdefault(id(test.source), []).append(test)
    return [list(by_source.values()) for by_source in by_ctes.values()]


def _comparisons(query: exp.Query) -> Iterator[tuple[exp.Expr, exp.Expr, bool]]:
    for node in query.find_all(
        exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ, exp.In, exp.Like, exp.Case
    ):
        parts = list(node.iter_expressions())
        if isinstance(node, exp.Case):
            parts = [node.this, *(each.this for each in node.args["ifs"])] if node.this else []
        values = [each for each in parts if not isinstance(each, exp.Literal)]
        for each in parts if len(values) == 1 and not inlined_model(node) else ():
            if each.is_string and any(map(str.isalpha, each.name)):
                yield values[0], each, isinstance(node, exp.Like)


def _loose(literal: exp.Expr) -> str:
    return literal.name.lower().replace(" ", "")


def counts_sql(batch: Batch, dialect: str | None) -> str:
    """One row, with two counts for each test."""
    selects = []
    for number, tests in enumerate(batch):
        counts = (each for test in tests for each in test.counts())
        listed = ", ".join(f"{each.sql(dialect)} as n{number}_{n}" for n, each in enumerate(counts))
        selects.append(f"(select {listed} from {tests[0].source.sql(dialect)}) dex_counts_{number}")
    return statement(f"select * from {' cross join '.join(selects)}", batch[0][0].source, dialect)
