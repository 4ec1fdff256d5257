"""Which rows a model's parents could hold: those that pass their tests and agree with their SQL.

Nothing here is guessed from a name.
"""

import re
from collections import defaultdict
from collections.abc import Container, Iterator
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from functools import cached_property

from sqlglot import exp

from dbt_dex.semantics.bound import BoundModel
from dbt_dex.semantics.column_origins import Root
from dbt_dex.semantics.values import literal
from dbt_dex.sql.parse import NotUnderstood, parse, stored_name
from dbt_dex.witness import domains
from dbt_dex.witness.inputs import Fixture, Input, InputReader, Link, is_valid
from dbt_dex.witness.parent_sql import ParentSql
from dbt_dex.witness.runner import FixtureRunner, any_row
from dbt_dex.witness.spans import overlap_queries


def shared_inputs(reader: InputReader, before: BoundModel, after: BoundModel) -> dict[str, Input]:
    """The parents of either version. Raises NotUnderstood."""
    inputs = reader.read(before, after.parents) | reader.read(after, before.parents)
    slots = {node.id: slot for slot, source in inputs.items() for node in source.nodes}
    for slot, source in inputs.items():
        facts, proven = source.known.declared, reader.knowledge.proven(source.nodes[0])
        lone = [key for key in facts.keys if len(key) == 1 and not proven.is_key(key)]
        links = [*source.links, *_inherited_links(reader, source, slots)]
        inputs[slot] = replace(
            source, facts=facts, links=links, null_repeats=frozenset(key[0] for key in lone)
        )
    return inputs


def _inherited_links(reader: InputReader, source: Input, slots: dict[str, str]) -> Iterator[Link]:
    """A column that is copied from another input, or from a foreign key, has its values there."""
    parent_sql = ParentSql(reader.knowledge)
    for column in source.cells if len(slots) > 1 else ():
        for node, name in parent_sql.origins(source.nodes[0], column):
            if node.id in slots:
                if name.lower().endswith(("id", "key")) or reader.knowledge.proven(node).is_key(
                    [name]
                ):
                    yield Link([column], node, slots[node.id], [name])
                break
            for link in reader.links(node, slots):
                if link.slot and link.columns == [name]:
                    yield replace(link, columns=[column])


class AllowedRows:
    """Puts fixtures to the tests and conditions that the inventor does not keep by itself."""

    def __init__(
        self,
        reader: InputReader,
        runner: FixtureRunner,
        used: Container[Root],
        edited: Container[Root],
    ) -> None:
        """Of the parents' SQL, only what bears on the `used` and the `edited` columns binds."""
        self._runner, self._inputs, bound = runner, runner.inputs, runner.bound
        queries, self.unchecked = reader.other_tests(bound)
        queries += overlap_queries(reader.knowledge, bound, used)
        parent_sql = ParentSql(reader.knowledge)
        for slot, source in self._inputs.items():
            for condition in parent_sql.conditions(source.nodes[0]):
                # Few random rows fit a formula, so it binds only where it could explain the edit.
                scope = edited if isinstance(condition, exp.NullSafeEQ) else used
                if all((slot, each.name) in scope for each in condition.find_all(exp.Column)):
                    holds = f"case when {condition.sql(bound.dialect)} then 1 else 0 end"
                    queries.append(f"select 1 as n from {slot} where {holds} = 0")
        self._queries = queries
        self.literals: dict[Root, list[str]] = defaultdict(list)
        """The columns that those queries read, each with their literals."""
        self._columns = {query: self._read(query, bound.dialect) or [("", "")] for query in queries}
        if any(reader.has_fetching_test(each.nodes[0]) for each in self._inputs.values()):
            self.literals = {root: [] for root in self.literals}  # no witness may show one

    def _read(self, query: str, dialect: str | None) -> list[Root]:
        roots = []
        with suppress(NotUnderstood):
            tree = parse(query, dialect)
            names = {stored_name(each.name, dialect).lower() for each in tree.find_all(exp.Column)}
            tests = (each for each in tree.find_all(exp.Predicate) if each.find(exp.Column))
            nodes = (node for test in tests for node in test.walk())
            texts = [text for node in nodes if (text := literal(node)) is not None]
            for slot in sorted(set(re.findall(r"dex_input_\d+", query)) & self._inputs.keys()):
                for name in self._inputs[slot].cells:
                    if name.lower() in names:
                        self.literals[slot, name] += texts
                        roots.append((slot, name))
        return roots

    @cached_property
    def _tests(self) -> list[str]:
        return self._runner.runnable(self._queries)

    def faults(self, fixtures: list[Fixture]) -> list[tuple[Fixture, list[Root]]]:
        """The fixtures that can be judged, each with the columns of the queries that it fails."""
        fixtures = list(filter(self._keeps_the_facts, fixtures))
        if not (fixtures and self._tests):
            return [(each, []) for each in fixtures]
        failures = self._runner.run(any_row(self._tests), fixtures)
        return [
            (fixture, [root for [n] in failed.rows for root in self._columns[self._tests[n]]])
            for fixture, failed in zip(fixtures, failures, strict=True)
            if failed
        ]

    def passing(self, fixtures: list[Fixture]) -> list[Fixture]:
        return [fixture for fixture, faults in self.faults(fixtures) if not faults]

    def confirms(self, fixture: Fixture) -> bool:
        """On the user's engine."""
        return self._runner.warehouse.passes(self._tests, fixture)

    def _keeps_the_facts(self, fixture: Fixture) -> bool:
        """Numbers are compared by their value, as `1` and `1.0` would repeat a key."""
        exact: Fixture = {}
        for slot, source in self._inputs.items():
            exact[slot] = [
                {name: _exact(source, name, text) for name, text in row.items()}
                for row in fixture[slot]
            ]
            for name, values in source.known.values.items():
                if name in source.cells:
                    listed = {_exact(source, name, text) for text in values}
                    if any(name in row and row[name] not in listed for row in exact[slot]):
                        return False
        return is_valid(self._inputs, exact)


def _exact(source: Input, name: str, text: str) -> str:
    family = source.cells[name].family
    if family in domains.NUMBERS:
        with suppress(ArithmeticError):
            return str(Decimal(text).normalize())
    return text if family == "string" else next(iter(domains.near(text, family)), text)
