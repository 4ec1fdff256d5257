"""Invent small fixtures from a model's SQL. No value comes from the warehouse.

Values are drawn from tiny domains, so that rows meet across joins, share groups and tie by
themselves, and from the literals that the SQL compares each column with, for the boundaries.
"""

import re
from collections import defaultdict
from datetime import date, timedelta
from random import Random
from typing import Any

from sqlglot import exp

from dbt_dex.commands.mutate.operators import FETCHED
from dbt_dex.commands.mutate.suggest.inputs import Fixture, Input, Row
from dbt_dex.profiler.calls import Names

_DOMAINS: dict[str, list[Any]] = {
    "integer": [1, 2, 3, 7, 10, 250, 0],
    "decimal": [1, 2, 3, 7, 10, 2.5, 0],
    "float": [1, 2, 3, 7, 10, 2.5, 0],
    "string": ["a", "b", "c"],
    "boolean": [True, False],
    "date": ["2024-01-01", "2024-01-02", "2024-01-03", "2024-01-10", "2024-02-01"],
    "timestamp": [
        f"2024-01-{t}:00" for t in ("01 09:00", "01 10:30", "02 09:00", "03 17:00", "10 00:00")
    ],
    "time": ["09:00:00", "10:30:00", "17:00:00"],
    "uuid": [f"00000000-0000-4000-8000-00000000000{n}" for n in range(1, 8)],
}
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


class Inventor:
    def __init__(self, names: Names, query: exp.Query, inputs: list[Input]) -> None:
        self._inputs = inputs
        named = {each.name.lower() for each in query.find_all(exp.Identifier)}
        self._literals, self._joined = _literals(query), _joined(query)
        self._families = [
            {
                n: f
                for n, kind in each.types.items()
                if n.lower() in named and (f := names.family(kind)) in _DOMAINS
            }
            for each in inputs
        ]

    def fixture(self, rng: Random) -> Fixture:
        nulls, most = rng.choice([0, 0, 0.1, 0.3]), rng.choice([2, 3, 4, 6])
        spread: dict[str, int] = defaultdict(lambda: rng.choice([1, 1, 2, 3]))
        fixture = []
        for source, families in zip(self._inputs, self._families, strict=True):
            rows: list[Row] = []
            for _ in range(rng.randint(1 + (most > 2), most) if families else 0):
                row = {
                    n: self._value(rng, source, n, f, spread, len(rows))
                    for n, f in families.items()
                }
                row = {
                    n: v for n, v in row.items() if n in source.required or rng.random() >= nulls
                }
                if rows and rng.random() < 0.25:  # a twin of an earlier row, but for its key
                    row = rng.choice(rows) | {
                        n: row[n] for key in source.keys for n in key if n in row
                    }
                if not any(_clash(key, row, other) for key in source.keys for other in rows):
                    rows.append(row)
            fixture.append(rows)
        return fixture

    def _value(
        self, rng: Random, source: Input, name: str, family: str, spread: dict[str, int], place: int
    ) -> Any:
        literals = [v for text in self._literals[name.lower()] for v in _near(text, family)]
        if name in source.accepted:
            allowed = [value for value in literals if value in source.accepted[name]]
            return rng.choice(allowed if allowed and rng.random() < 0.5 else source.accepted[name])
        domain, group = _DOMAINS[family], self._joined.get(name.lower())
        if group and family in ("string", "integer", "decimal", "float"):
            domain = [str(n) if family == "string" else n for n in range(1, 8)]
        if [name] in source.keys:
            return (
                domain[(place + (rng.random() < 0.15)) % len(domain)]
                if family != "string"
                else str(place + 1)
            )
        if literals and rng.random() < 0.6:
            return rng.choice(literals)
        if group:  # now and then one value further, which makes an orphan
            return rng.choice(domain[: spread[group] + (rng.random() < 0.2)])
        return rng.choice(domain[: 3 * spread[name]])


def _clash(key: list[str], row: Row, other: Row) -> bool:
    return all(name in row and row[name] == other.get(name) for name in key)


def _near(text: str, family: str) -> list[Any]:
    """The literal as a value of this family, with its neighbours."""
    if family == "string":
        return [text.replace("%", "")]
    if family in ("date", "timestamp") and _DATE.match(text):
        try:
            day = date.fromisoformat(text[:10])
            return [
                text if family == "timestamp" else str(day),
                *(str(day + timedelta(n)) for n in (-1, 1)),
            ]
        except (ValueError, OverflowError):
            return []
    if family in ("integer", "decimal", "float") and re.fullmatch(r"-?\d{1,9}(\.\d+)?", text):
        number = float(text) if "." in text and family != "integer" else int(float(text))
        return [number, number, number + 1, number - 1]
    return []


def _names(node: exp.Expr) -> set[str]:
    return {column.name.lower() for column in node.find_all(exp.Column)}


def _literals(query: exp.Query) -> dict[str, list[str]]:
    """For each column name, the literals that it, or anything made from it, is compared with."""
    found: dict[str, set[str]] = defaultdict(set)
    for test in query.find_all(exp.Predicate, exp.Case, exp.Nullif):
        subject = test.this if isinstance(test, exp.Case) else test
        literals = [e for e in test.find_all(exp.Literal) if not e.meta.get(FETCHED)]
        for name in _names(subject) if subject else ():
            found[name] |= {e.name for e in literals if "{" not in e.name}
    aliases = [(each.alias.lower(), _names(each)) for each in query.find_all(exp.Alias)]
    for _ in range(4):
        for alias, sources in aliases:
            for name in sources if found[alias] else ():
                found[name] |= found[alias]
    return defaultdict(list, {name: sorted(texts) for name, texts in found.items()})


def _joined(query: exp.Query) -> dict[str, str]:
    """For each name that joins, groups or partitions, the first name of those it must meet."""
    pairs = [_names(eq) for eq in query.find_all(exp.EQ) if _names(eq.left) and _names(eq.right)]
    pairs += [{e.name.lower()} for j in query.find_all(exp.Join) for e in j.args.get("using") or []]
    pairs += [
        _names(e) for w in query.find_all(exp.Window) for e in w.args.get("partition_by") or []
    ]
    keys = set().union(*pairs)
    renames = (
        {a.alias.lower(), a.this.name.lower()}
        for a in query.find_all(exp.Alias)
        if isinstance(a.this, exp.Column)
    )
    groups: list[set[str]] = []
    for names in [*pairs, *(each for each in renames if each & keys)]:
        touching = [group for group in groups if group & names]
        groups = [group for group in groups if group not in touching] + [names.union(*touching)]
    return {name: min(group) for group in groups for name in group}
