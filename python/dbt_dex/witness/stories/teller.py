"""Invent a small story at a plot's first relations: a customer, two orders, a refund.

Columns that the SQL joins hold the same few ids, and each id has its row in the table that it is
the key of. All times of a story come from one short timeline. Nothing ends before it starts or
happens before what it belongs to was created. Other values come from a column's accepted values,
from what the project's SQL compares it with, and from its name and type.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import permutations
from random import Random

import networkx

from dbt_dex.core.phrases import is_id
from dbt_dex.profiler.calls import Names
from dbt_dex.semantics.column_origins import Root
from dbt_dex.witness import domains
from dbt_dex.witness.inputs import Row
from dbt_dex.witness.stories.plot import Kind, Plot

Tables = dict[str, list[Row]]
"""The invented part of a story."""
MOST_ROWS = 9
"""In one invented table."""
_NO_ENTITY = ("tmp", "base", "data", "history", "raw", "snapshot")
_TIMES = ("date", "timestamp")


@dataclass(eq=False)
class _Pool:
    """What some columns hold. Those that meet share one."""

    family: str
    usual: list[str]
    members: list[Root]
    is_id: bool
    owners: list[Root]
    """The members that are their table's key."""


@dataclass
class _Mood:
    """What the tables of one story have in common."""

    rng: Random
    moments: list[str]
    nulls: float
    strays: float
    """How often a row is not of the kind that the SQL looks for."""
    widths: dict[_Pool, int] = field(default_factory=dict)

    @classmethod
    def drawn(cls, rng: Random) -> "_Mood":
        return cls(rng, domains.timeline(rng), rng.choice([0, 0, 0.3]), rng.choice([0, 0.1, 0.25]))

    def width(self, values: _Pool) -> int:
        """How many of these ids the story has."""
        return self.widths.setdefault(values, self.rng.choice([1, 1, 2, 2, 2, 3]))


class Teller:
    """Makes and varies the tables that a plot's stories start with."""

    def __init__(self, plot: Plot, names: Names, words: Mapping[str, list[str]]) -> None:
        """`words` are the texts that the project compares columns of each name with."""
        self._plot, self._names, self._words = plot, names, words
        roots = [(key, name) for key, columns in plot.columns.items() for name in columns]
        graph = networkx.Graph()
        graph.add_nodes_from(roots)
        for group in plot.meeting:
            networkx.add_path(graph, [r for r in group if r in graph and not self._is_time(r)])
        self._values: dict[Root, _Pool] = {}
        for number, members in enumerate(map(sorted, networkx.connected_components(graph))):
            if (values := self._values_of(members, number)).usual:
                self._values |= dict.fromkeys(members, values)
        self._columns = {
            key: [name for name in columns if (key, name) in self._values]
            for key, columns in plot.columns.items()
        }
        self._times = {
            key: sorted((c for c in columns if self._is_time((key, c))), key=domains.stage)
            for key, columns in self._columns.items()
        }
        self._orders = {key: self._ordered_pairs(key) for key in self._columns}
        self._owned = {
            key: [(c, o) for c in columns for o in self._values[key, c].owners if o[0] != key]
            for key, columns in self._columns.items()
        }
        """Each table's foreign keys, with the keys that they point at."""

    def _family(self, root: Root) -> str:
        family = self._plot.cell(root).family
        is_cast = family == "string" and root not in self._plot.compared
        return self._plot.cast_to.get(root, family) if is_cast else family

    def _is_time(self, root: Root) -> bool:
        return self._family(root) in _TIMES

    def _is_label(self, root: Root) -> bool:
        """Whether it is a text such as a name, which two rows would not share."""
        values = self._values[root]
        is_free = not values.is_id and root not in self._plot.accepted
        return is_free and values.family == "string" and domains.is_made_up(values.usual[0])

    def _values_of(self, members: list[Root], number: int) -> _Pool:
        plot, families = self._plot, set(map(self._family, members))
        family = next((f for f in ("uuid", "boolean", *domains.NUMBERS) if f in families), None)
        family = family or min(families)
        owners = [(key, name) for key, name in members if [name] in plot.keys[key]]
        words = max(
            (self._names.words(plot.cell(r).name) for r in members),
            key=lambda w: (len(w[:2]), w != ["id"]),
        )
        if words in (["id"], ["name"]):
            table = self._names.words(plot.invented[members[0][0]].nodes[0].name)
            entity = [word for word in table if word not in _NO_ENTITY][-1:]
            words = [*(re.sub(r"(?<![su])s$", "", word) for word in entity), *words]
        are_ids = bool(members[1:] or owners or is_id(members[0][1])) and family not in _TIMES
        usual = domains.usual(words, family, are_ids)
        if family in domains.NUMBERS and is_id("_".join(words)):
            is_tiny = any("tiny" in plot.cell(root).type.lower() for root in members)
            usual = [str(int(each) + (0 if is_tiny else 100 * (number % 9))) for each in usual]
        elif family in domains.NUMBERS and not are_ids:
            usual = domains.measures(words, family) or usual
        texts = [text for root in members for text in plot.compared.get(root, [])]
        if family == "string" and not is_id(members[0][1]):
            texts += self._words.get(members[0][1].lower(), [])
            known = dict.fromkeys(v for text in texts for v in domains.near(text, family) if v)
            usual = ["other", *usual[1:]] if known and usual[0].endswith("_1") else usual
            usual = [*known, *(each for each in usual if each not in known)]
            usual = usual if are_ids else usual[: len(known) + 1 if known else 6]
        for listed in filter(None, map(plot.accepted.get, members)):
            usual = [value for text in listed for value in domains.near(text, family)[:1]]
        usual = [plot.fixed[root] for root in members if root in plot.fixed][:1] or usual
        return _Pool(family, usual, members, are_ids, owners)

    def _ordered_pairs(self, key: str) -> list[tuple[str, str]]:
        """The columns of which the first is never after the second."""
        return [
            (start, end)
            for start, end in permutations(self._columns[key], 2)
            if self._family((key, start))
            == self._family((key, end))
            in (*_TIMES, "time", "integer")
            if domains.ends_what(end, start)
            or (self._is_time((key, start)) and domains.is_birth(start) > domains.is_birth(end))
        ]

    def tables(self, rng: Random, kinds: Mapping[str, list[Kind]], given: Tables) -> Tables:
        """`given` with the tables that it lacks, and now and then with further kinds of row."""
        mood, found = _Mood.drawn(rng), Tables()
        for key in sorted(kinds, key=lambda each: (len(self._owned[each]), each)):
            rows = given.get(key, [])
            if key not in given or (kinds[key][1:] and rng.random() < 0.5):
                rows = rows + self._table(mood, key, kinds[key], given | found)
            found[key] = self._keyed(mood, key, rows)
        for key in kinds:  # an id that the SQL spells out has its row too
            for name, (table, own) in (each for each in self._owned[key] if each[1][0] in kinds):
                spelled = {*self._plot.compared.get((key, name), [])} & {
                    r.get(name) for r in found[key]
                }
                for value in sorted(spelled - {row.get(own) for row in found[table]}):
                    row = self._row(mood, table, rng.choice(kinds[table]), found) | {own: value}
                    found[table] = self._keyed(mood, table, [row, *found[table]])
        return self._mended(found)

    def _table(self, mood: _Mood, key: str, kinds: list[Kind], others: Tables) -> list[Row]:
        rng, rows = mood.rng, list[Row]()
        own = next((c for c in self._columns[key] if (key, c) in self._values[key, c].owners), None)
        if own and self._values[key, own].members[1:]:
            count = mood.width(self._values[key, own]) + rng.choice([0, 0, 0, 0, 0, 0, 1, 1, -1])
            chosen = [rng.choice(kinds) for _ in range(count)]
        elif own and self._is_time((key, own)):  # a calendar
            chosen = kinds[:1] * MOST_ROWS
        else:
            counts = [1, 1, 2, 2, 3, 0] if kinds[1:] else [1, 2, 2, 3, 3, 4] * 2 + [0]
            chosen = [kind for kind in kinds for _ in range(rng.choice(counts))]
            rng.shuffle(chosen)
        for kind in chosen[:MOST_ROWS]:
            row = self._row(mood, key, kind, others)
            for name in (each for each in row if self._is_label((key, each)) and each not in kind):
                taken = {other.get(name) for other in rows}
                row[name] = next(
                    (v for v in self._values[key, name].usual if v not in taken), row[name]
                )
            self._add(mood, key, row, rows)
        return rows

    def _row(self, mood: _Mood, key: str, kind: Kind, others: Tables) -> Row:
        rng, times = mood.rng, self._times[key]
        drawn = ((name, self._value(mood, (key, name), kind)) for name in self._columns[key])
        row = {name: value for name, value in drawn if value is not None}
        born = max((at[birth] for at, birth in self._parents(key, row, others)), default="")
        later = [each for each in mood.moments if each >= born] or [born]
        free = [name for name in times if name in row and name not in kind]
        moments = rng.sample(later, len(free)) if len(free) <= len(later) else later * len(free)
        if rng.random() < 0.8:  # a table lists its times much as they happen
            moments = sorted(moments[: len(free)])
        for name, moment in zip(free, moments, strict=False):
            if not born and rng.random() < 0.5:  # what others belong to was there first
                moment = {0: mood.moments[0], 2: mood.moments[-1]}.get(domains.stage(name), moment)
            row[name] = self._as_time((key, name), moment)
        return row

    def _value(self, mood: _Mood, root: Root, kind: Kind) -> str | None:
        rng, values, choice = mood.rng, self._values[root], kind.get(root[1])
        may_be_null = root not in self._plot.required and root not in values.owners
        if choice and rng.random() >= (mood.strays if choice.is_needed else 0.45):
            ids = self._values.get(choice.meets or ("", ""))
            options = [*choice.values, *(ids.usual[: mood.width(ids)] if ids else [])]
            if root in self._plot.accepted:
                options = [each for each in options if each is None or each in values.usual]
            is_rare = values.is_id and not choice.is_needed and rng.random() < 0.7
            if options and not is_rare and ((value := rng.choice(options)) or may_be_null):
                return value
        if may_be_null and root in self._plot.nullable and rng.random() < mood.nulls:
            return None
        if values.family in _TIMES:
            return self._as_time(root, rng.choice(mood.moments))
        if root in values.owners:
            return values.usual[0]
        return rng.choice(values.usual[: mood.width(values)] if values.is_id else values.usual)

    def _as_time(self, root: Root, moment: str) -> str:
        if self._values[root].family == "date":
            return moment[:10]
        is_day = len(moment) == 10 or root[1].lower().endswith(("date", "day"))
        return f"{moment[:10]} 00:00:00" if is_day else moment

    def _add(self, mood: _Mood, key: str, row: Row, rows: list[Row]) -> None:
        """With a new value in each key that it would repeat, or not at all."""
        for _ in range(4):
            if not (repeated := self._repeated(key, row, rows)):
                if settled := self._plot.invented[key].settled(row, rows):
                    rows.append(settled)
                return
            root = key, mood.rng.choice(repeated)
            if values := self._values.get(root):
                taken = {other.get(root[1]) for other in rows}
                is_time = values.family in _TIMES
                pool = [self._as_time(root, m) for m in mood.moments] if is_time else values.usual
                row = row | {root[1]: next((v for v in pool if v not in taken), pool[0])}

    def _repeated(self, key: str, row: Row, rows: list[Row]) -> list[str]:
        keys = self._plot.keys[key]
        same = (k for k in keys for o in rows if all(row.get(c) == o.get(c) for c in k))
        return next(same, [])

    def _parents(self, key: str, row: Row, tables: Tables) -> Iterable[tuple[Row, str]]:
        """The rows that it belongs to, each with the column that says when that began."""
        for name, (table, own) in self._owned[key]:
            is_child = (key, name) not in self._values[key, name].owners
            for birth in filter(domains.is_birth, self._times[table][:1] if is_child else []):
                same = (each for each in tables.get(table, []) if each.get(own) == row.get(name))
                yield from ((each, birth) for each in same if birth in each)

    def _mended(self, tables: Tables) -> Tables:
        """With times in order, and no row without the parent that a test demands."""
        found = {key: [dict(row) for row in rows] for key, rows in tables.items()}
        for key in sorted(found, key=lambda each: len(self._owned[each])):
            for name, (table, own) in self._owned[key]:
                if (key, name) in self._plot.linked and table in found:
                    ids = {None, *(row.get(own) for row in found[table])}
                    found[key] = [row for row in found[key] if row.get(name) in ids]
        for key in sorted(found, key=lambda each: -len(self._owned[each])):
            for birth in filter(domains.is_birth, self._times[key][:1]):  # of a row's versions
                for row in (each for each in found[key] if "id" in each and birth in each):
                    row[birth] = min(
                        o[birth] for o in found[key] if o.get("id") == row["id"] and birth in o
                    )
            for row in found[key]:
                for start, end in self._orders[key]:
                    if start in row and end in row and _sorted(row[end]) < _sorted(row[start]):
                        row[start], row[end] = row[end], row[start]
                first = self._with_periods(key, row)
                for parent, birth in self._parents(key, row, found) if first else ():
                    if first and first < parent[birth]:
                        parent[birth] = (first + " 00:00:00")[: len(parent[birth])]
        return {key: tables[key] if rows == tables[key] else rows for key, rows in found.items()}

    def _with_periods(self, key: str, row: Row) -> str | None:
        """Makes `date_month` the month of `date_day`. Gives the row's first other time."""
        times = [name for name in self._times[key] if name in row]
        periods = [name for name in times if domains.period_start(name, row[name])]
        first = min((row[name] for name in times if name not in periods), default=None)
        for name in periods:
            row[name] = self._as_time(
                (key, name), domains.period_start(name, first or row[name]) or ""
            )
        return first

    def varied(
        self, rng: Random, kinds: Mapping[str, list[Kind]], tables: Tables, aim: list[Root]
    ) -> Tables:
        """The same with a few other values or rows, mostly in the columns of `aim`."""
        mood, found = _Mood.drawn(rng), dict(tables)
        mood.strays, mood.nulls = 0.4, 0
        everything = [(key, name) for key in tables for name in self._columns[key]]
        aim = [root for root in aim if root in self._values and root[0] in tables] or everything
        for _ in range(rng.choice([1, 1, 2, 3]) if everything else 0):
            key, name = root = rng.choice(aim if rng.random() < 0.8 else everything)
            rows, kind, action = list(found[key]), rng.choice(kinds[key]), rng.random()
            if not rows or action < 0.12:
                rows.append(self._row(mood, key, kind, found))
            elif action < 0.18:
                rows.pop(rng.randrange(len(rows)))
            elif action < 0.45 and self._values[root].is_id:
                found |= self._doubled(mood, found, root)
                continue
            else:
                like = rng.choice(rows) if action < 0.45 else rows.pop(rng.randrange(len(rows)))
                row = {column: value for column, value in like.items() if column != name}
                if value := self._other(mood, root, kind, like.get(name), found, aim):
                    row[name] = value
                rows.append(row)
            found[key] = self._keyed(mood, key, rows)
        return self._mended(found)

    def _keyed(self, mood: _Mood, key: str, rows: list[Row]) -> list[Row]:
        kept = list[Row]()
        for row in rows[:MOST_ROWS]:
            self._add(mood, key, row, kept)
        return kept

    def _other(
        self, mood: _Mood, root: Root, kind: Kind, old: str | None, tables: Tables, aim: list[Root]
    ) -> str | None:
        """A null, a tie with another cell, a time nearby, or any value."""
        rng, values, action = mood.rng, self._values[root], mood.rng.random()
        may_be_null = root not in self._plot.required and root not in values.owners
        if may_be_null and action < (0.15 if root in self._plot.nullable else 0.02):
            return None
        is_time = values.family in _TIMES
        if action < 0.4 and (is_time or values.family in domains.NUMBERS) and not values.is_id:
            peers = (r for r in aim if self._values[r].family == values.family)
            cells = [row[c] for k, c in peers for row in tables[k] if c in row]
            if cells and root not in self._plot.accepted:
                return rng.choice(cells)
        if action < 0.8 and is_time and old:
            return self._as_time(root, domains.nearby(rng, old))
        return self._value(mood, root, kind)

    def _doubled(self, mood: _Mood, tables: Tables, root: Root) -> Tables:
        """What happens to one id happens to another too, or a part of it."""
        values, rng, found = self._values[root], mood.rng, Tables()
        old = rng.choice(tables[root[0]]).get(root[1])
        new = rng.choice([each for each in values.usual[:3] if each != old] or values.usual)
        for key, name in (each for each in values.members if each[0] in tables):
            rows = found.get(key, tables[key])
            twins = [row | {name: new} for row in rows if row.get(name) == old]
            if (key, name) in values.owners and any(row.get(name) == new for row in rows):
                continue
            found[key] = self._keyed(mood, key, rows + [t for t in twins if rng.random() < 0.85])
        return found


def _sorted(text: str) -> tuple[int, str]:
    """A time's text sorts as the time does, and so does a longer number's."""
    return len(text), text
