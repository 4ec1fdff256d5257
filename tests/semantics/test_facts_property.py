"""Whatever is proven of random models holds on DuckDB, on rows that pass only the tests it assumes."""

import os
import random
from collections import Counter
from itertools import combinations

import duckdb
from invented_project import COLUMNS, InventedProject
from random_models import NAMES, Queries, data_tests, passes, rows_that_pass

from dbt_dex.semantics.facts import ROW, Passes, assumes

SEEDS = range(int(os.environ.get("DEX_SEEDS", "40")))
DATA_SETS = 3


def agree(one, other, term):
    if not isinstance(term, Passes):
        return term != ROW and one[term] == other[term]
    values = (one[term.term], other[term.term])
    checks = {"not null": lambda v: True, "true": bool, "at most 1": lambda v: v <= 1}
    return None not in values and all(map(checks[term.test], values))


def claims(project, name, run):
    """Each as its kind, its words, the tests that it assumes, and a check of the model's rows."""
    facts = project.proven(name)
    for rule in facts.rules:

        def holds(rows, rule=rule):
            pairs = (p for p in combinations(rows, 2) if all(agree(*p, t) for t in rule.given))
            return all(agree(*pair, term) for pair in pairs for term in rule.fixed)

        yield "key" if ROW in rule.fixed else "dependency", rule, assumes(rule.evidence), holds
    for column, why in facts.not_null.items():
        yield (
            "not null",
            column,
            assumes(why),
            lambda rows, c=column: None not in [r[c] for r in rows],
        )
    for column, (values, why) in facts.values.items():

        def is_listed(rows, column=column, values=values):
            return {str(row[column]) for row in rows} <= {*values, "None"}

        yield "values", column, assumes(why), is_listed
    for operator, sql, proof in project.equivalents(name):
        yield operator, sql, assumes(proof.evidence), lambda rows, s=sql: bag(run(s)) == bag(rows)


def bag(rows):
    return Counter(tuple(row.values()) for row in rows)


def load(engine, tables):
    for name, rows in tables.items():
        values = ", ".join(repr(tuple(row.values())).replace("None", "null") for row in rows)
        engine.execute(
            f"delete from {name};" + (f"insert into {name} values {values}" if rows else "")
        )


def check(seeds, project_class=InventedProject, claims=claims):
    """How often each kind of claim was tried, and the claims that rows refute."""
    engine, tried, refuted = duckdb.connect(config={"threads": 1}), Counter(), []
    for name in "abc":
        engine.execute(f"create table {name} ({', '.join(map(' '.join, COLUMNS.items()))})")

    def run(sql):
        return [dict(zip(NAMES, row, strict=True)) for row in engine.execute(sql).fetchall()]

    for seed in seeds:
        rng, project = random.Random(seed), project_class()
        tests = {project.test(*each[:4], **each.arguments): each for each in data_tests(rng)}
        models = {"m0": Queries(rng, "abc").model()}
        models |= {name: Queries(rng, ["a", "b", "m0", "m0"]).model() for name in ("m1", "m2")}
        for name, sql in models.items():
            project.model(name, sql, unique_key=rng.choice([None, "id"]))
        project.read()
        engine.execute(f"create or replace view m0 as {models['m0']}")
        found = {name: list(claims(project, name, run)) for name in models}
        for number in range(DATA_SETS):
            # The last rows may fail tests, which shows a claim that needs more than it assumes.
            kept = [t for t in tests.values() if number < DATA_SETS - 1 or rng.random() < 0.5]
            load(engine, tables := rows_that_pass(rng, kept))
            passed = {key for key, test in tests.items() if test.config or passes(test, tables)}
            for name, sql in models.items():
                rows = run(sql)
                for kind, words, assumed, holds in found[name]:
                    if passed.issuperset(tests if assumed is None else assumed):
                        tried[kind] += 1
                        if not holds(rows):
                            refuted.append((kind, seed, words, sql, models["m0"], tables))
    return tried, refuted


def test_no_rows_refute_what_is_proven():
    tried, refuted = check(SEEDS)
    assert refuted == []
    kinds = ["key", "dependency", "not null", "values", "coalesce_dropped", "distinct_dropped"]
    kinds += ["aggregate_swapped", "window_partition", "window_order", "boundary", "join_type"]
    assert [kind for kind in kinds if not tried[kind]] == []
