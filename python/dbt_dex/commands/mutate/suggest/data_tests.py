"""Data tests that say it better than a fixture, because they also watch tomorrow's rows.

They belong in the model's own YAML, which dbt allows in one file only, so they are only listed.
"""

from collections.abc import Iterator
from typing import Any

from sqlglot import exp
from sqlglot.optimizer.scope import build_scope

from dbt_dex.analysis.fixtures.unit_tests import call_of
from dbt_dex.commands.mutate.subject import Subject
from dbt_dex.core.errors import QueryError
from dbt_dex.core.warehouse import Warehouse
from dbt_dex.profiler.calls import Names
from dbt_dex.project.manifest import Node
from dbt_dex.project.relations import node_key
from dbt_dex.sql.chain import follow
from dbt_dex.sql.parse import relation_key

Proposal = tuple[str, dict[str, Any], str]
"""A test, its arguments, and a condition that is true when it passes on the relation `{}`."""


def data_tests_for(
    warehouse: Warehouse, names: Names, subject: Subject, parents: list[Node]
) -> list[dict[str, Any]]:
    """Each passes on the model and fails on the mutants in its `kills`, by a count or a total."""
    visible = [
        m
        for m in subject.mutants
        if m.record["equivalence"] == "distinguishable" and not m.incremental
    ]
    if not visible:
        return []

    def passes(conditions: list[str], sql: str) -> list[bool]:
        flags = (
            f"case when {each.replace('{}', 'dex_model')} then 1 else 0 end as c{n}"
            for n, each in enumerate(conditions)
        )
        try:
            [row] = warehouse.query(f"with dex_model as (\n{sql}\n) select {', '.join(flags)}")
        except QueryError:
            return []
        return [bool(flag) for flag in row]

    hidden = {leaf.name for leaf in subject.full.fetched}
    proposals = [
        each
        for each in _proposals(names, subject, parents)
        if not any(text in str(each[1]) for text in hidden)
        and passes([each[2]], subject.full.sql) == [True]
    ]
    found: list[dict[str, Any]] = [
        {"test": t, "arguments": given, "kills": []} for t, given, _ in proposals
    ]
    for mutant in visible if proposals else []:
        results = passes([each[2] for each in proposals], mutant.variant.mutated(mutant.defect))
        for test in [test for test, passed in zip(found, results, strict=False) if not passed][:1]:
            test["kills"].append(mutant.id)
    return [test for test in found if test["kills"]]


def _proposals(names: Names, subject: Subject, parents: list[Node]) -> Iterator[Proposal]:
    query, dialect = subject.full.query, subject.full.dialect
    first = query.selects[0] if query.selects else None
    words = names.words(first.alias_or_name) if isinstance(first, exp.Column | exp.Alias) else []
    if first and words[-1:] in (["id"], ["key"]):
        key = (first.args.get("alias") or first.this).sql(dialect)
        unique = f"(select count(*) - count(distinct {key}) from {{}}) = 0"
        yield "dex.grain", {"columns": [key]}, unique

    table = follow(build_scope(query)).table
    for parent in parents:
        relation = parent.raw.get("relation_name") or ""
        if table and node_key(parent) == relation_key(table):
            same = f"(select count(*) from {{}}) = (select count(*) from {relation})"
            yield "dex.row_population", {"parent": call_of(parent, subject.node)}, same
    for total in query.find_all(exp.Sum):
        alias = total.find_ancestor(exp.Alias)
        for parent in parents:
            relation = parent.raw.get("relation_name")
            if alias and isinstance(total.this, exp.Column) and relation:
                ours, theirs = alias.args["alias"].sql(dialect), total.this.this.sql(dialect)
                other = f"select sum(dex_to.{theirs}) from {relation} dex_to"
                same = f"(select sum(dex_model.{ours}) from {{}}) = ({other})"
                given = {"column": ours, "to": call_of(parent, subject.node), "to_column": theirs}
                yield "dex.reconciles", given, same
