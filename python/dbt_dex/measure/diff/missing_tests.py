"""The tests that a witness would fail, any of which may be all that an edit lacks to be safe."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from sqlglot import exp

from dbt_dex.project.relations import node_key
from dbt_dex.results.comparisons import MissingTestRecord
from dbt_dex.semantics.bound import BoundModel
from dbt_dex.semantics.column_origins import Root
from dbt_dex.semantics.facts import Facts, ForeignKey, Passes, because
from dbt_dex.sql.leaves import WORD
from dbt_dex.sql.parse import stored_name
from dbt_dex.witness.runner import Record, Value

_ADDED = because("test", "one more test")


@dataclass(frozen=True)
class MissingTest:
    """A test that the project lacks, and what it would guarantee."""

    record: MissingTestRecord
    facts: Facts


def candidates(
    sides: Sequence[BoundModel], rows: Mapping[str, list[Record]], place: exp.Expr | None
) -> list[MissingTest]:
    """First those on a column that is named at `place`, and then elsewhere in the SQL."""
    parents, dialect = sides[0].parents, sides[0].dialect

    def values(slot: str, column: str) -> list[Value]:
        given = rows.get(parents[slot][0].id, [])
        return [{stored_name(n, dialect): v for n, v in row.items()}.get(column) for row in given]

    def test(name: str, root: Root, facts: Facts, to: Root | None = None) -> MissingTest:
        record: MissingTestRecord = {
            "test": name,
            "node": parents[root[0]][0].id,
            "column": root[1],
            "to": parents[to[0]][0].id if to else None,
            "field": to[1] if to else None,
        }
        return MissingTest(record, facts)

    written = set(WORD.findall(" ".join(side.text for side in sides).lower()))
    read = {root for side in sides for root in _read(side) if root[0] in parents}
    found = []
    for root in sorted(root for root in read if written.issuperset(WORD.findall(root[1].lower()))):
        column, held = root[1], values(*root)
        filled = [value for value in held if value is not None]
        if len(filled) < len(held):
            found.append(test("not_null", root, Facts(not_null={column: _ADDED})))
        if len(set(filled)) < len(filled):
            key = Facts.of_keys([[column, Passes(column, "not null")]], _ADDED)
            found.append(test("unique", root, key))
    for child, parent in sorted({pair for side in sides for pair in _matched(side)}):
        if {child, parent} <= read and set(values(*child)) - {None, *values(*parent)}:
            link = ForeignKey([child[1]], node_key(parents[parent[0]][0]), [parent[1]], _ADDED)
            found.append(test("relationships", child, Facts(foreign_keys=(link,)), parent))
    near = {column.name.lower() for column in place.find_all(exp.Column)} if place else set()
    return sorted(found, key=lambda each: each.record["column"].lower() not in near)


def _read(model: BoundModel) -> Iterator[Root]:
    return filter(None, map(model.origins.root, model.query.find_all(exp.Column)))


def _matched(model: BoundModel) -> Iterator[tuple[Root, Root]]:
    """The parents' columns that the SQL compares with each other, both ways round."""
    for node in model.query.find_all(exp.EQ, exp.In):
        query = node.args.get("query")
        other = query.selects[0].unalias() if query else node.args.get("expression")
        for right in model.origins.copies(other) if other else ():
            for left in model.origins.copies(node.this):
                yield from ((left, right), (right, left))
