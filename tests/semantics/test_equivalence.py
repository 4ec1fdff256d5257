"""What `prove_equal` proves of written pairs, and that rows on DuckDB refute none of its proofs."""

import os
import random
from collections import Counter

import duckdb
import pytest
from sqlglot import exp

from dbt_dex.semantics.equivalence import Table, prove_equal
from dbt_dex.semantics.facts import Facts, ForeignKey, Passes, because
from dbt_dex.sql.spelling import plain_joins

SEEDS = range(int(os.environ.get("DEX_SEEDS", "60")))
TYPES = {
    "id": "integer",
    "k": "integer",
    "x": "integer",
    "s": "varchar",
    "f": "double",
    "d": "timestamp",
}


def facts(name):
    unique = Facts.of_keys([["id", Passes("id", "not null")]], because("test", f"{name}.unique"))
    filled = Facts(not_null={"k": because("test", f"{name}.not_null")})
    key = ForeignKey(["k"], "b", ["id"], because("test", "a.relationships"))
    return unique | filled | Facts(foreign_keys=(key,) if name == "a" else ())


TABLES = {name: Table(TYPES, facts(name), name) for name in "ab"}


def prove(*pair, dialect="duckdb", **more):
    queries = []
    for sql in pair:
        for name in TABLES:
            sql = sql.replace(f"@{name}", f"dex.{name}")
        queries.append(plain_joins(sql, dialect, lambda _: list(TYPES)))
        for table in queries[-1].find_all(exp.Table):
            table.set("db", None)
    return prove_equal(*queries, TABLES, dialect, **more)


FIRST = "row_number() over (partition by k order by d desc)"
EQUAL = f"""
with t as (select * from @a where x > 1) select id from t | select id from @a where not x <= 1 |
select id from @a qualify {FIRST} = 1 | select id from (select *, {FIRST} as n from @a) where n < 2 |
select * from (select k, {FIRST} as n from @a) where k > 1 | select k, {FIRST} as n from @a where k > 1 |
select k, avg(f) as v from @a group by k having k > 1 | select k, avg(f) as v from @a where k > 1 group by 1 |
select a.x from @a left join @b on a.k = b.id | select x from @a | b.unique
select a.x, b.s from @a left join @b on a.k = b.id | select a.x, b.s from @a join @b on a.k = b.id | a.not_null a.relationships
select a.x from @a left join @b on a.k = b.k where b.x > 0 | select a.x from @b join @a on a.k = b.k and b.x > 0 |
select id from @a where k not in (select k from @b) | select id from @a where not exists (select 1 from @b where b.k = a.k) | a.not_null b.not_null
select k, sum(n) as n from (select k, s, sum(x) as n from @a group by 1, 2) group by 1 | select k, sum(x) as n from @a group by 1 |
select max(n) as n from (select max(x) as n from @a group by s) | select max(x) as n from @a |
select count(*) - count(x) as n from @a | select count(*) filter (where x is null) as n from @a |
select id, (select count(*) from @b where b.k = a.k) as n from @a | select id, coalesce(n, 0) as n from @a left join (select k, count(*) as n from @b group by k) c on c.k = a.k |
select x from @a where x > 1 union all select x from @a where x < 0 | select x from @a where x > 1 or x < 0 |
select id from @a where date_trunc('month', d) = '2025-03-01' | select id from @a where d >= '2025-03-01' and d < '2025-04-01' |
select id from @a where year(d) = 2025 and month(d) = 3 | select id from @a where d::date between '2025-03-01' and '2025-03-31' |
with u as (select my(x) as v from @a) select v from u where v is null | with w as (select my(t.x) as v from @a t) select v from w where not v is not null |
"""
UNEQUAL = f"""
select id from @a qualify {FIRST} = 1 | select id from @a qualify rank() over (partition by k order by d desc) = 1
select * from (select x, {FIRST} as n from @a) where x > 1 | select x, {FIRST} as n from @a where x > 1
select count(*) as n from @a | select count(*) as n from @a group by 'all'
select f + 1 + x as v from @a | select f + (1 + x) as v from @a
select sum(f + 1) as v from @a | select sum(f) + count(f) as v from @a
select x / 2 * 2 as v from @a | select x as v from @a
select coalesce(x::decimal(38, 2), f::decimal(38, 9)) as v from @a where x is null | select f::decimal(38, 9) as v from @a where x is null
select count(s ->> '$.A') - count(s ->> '$.a') as v from @a | select count(s ->> '$.A') - count(s ->> '$.A') as v from @a
select x from @a | select x::bigint as x from @a
select f::text as v from @a where f = 0 | select 0::double::text as v from @a where f = 0
select string_agg(s) as v from (select s from @a order by x) | select string_agg(s) as v from (select s from @a order by x desc)
select v, v as w from (select my(x) as v from @a) | select my(x) as v, my(x) as w from @a
select id from (select id, unnest([1, 2]) from @a) | select id from @a
select random() as v from @a | select random() as v from @a
select s from @a where s collate nocase = 'a' | select 'a' as s from @a where s collate nocase = 'a'
select x from @a order by x limit 2 | select x from @a order by x nulls first limit 2
select x from @a union select x from @b intersect select k from @b | (select x from @a union select x from @b) intersect select k from @b
"""


@pytest.mark.parametrize("case", EQUAL.strip().splitlines())
def test_proves_with_just_the_tests_that_it_needs(case):
    before, after, tests = case.split("|")
    proof = prove(before, after)
    assert (proof.obstacle, proof.assumes) == (None, tests.split())


@pytest.mark.parametrize("case", UNEQUAL.strip().splitlines())
def test_names_an_obstacle_where_some_rows_differ(case):
    proof = prove(*case.split("|"))
    assert not proof.is_proven
    assert proof.obstacle


def test_a_warehouse_s_own_comparisons_count():
    pair = "select id from @a where not f > 1", "select id from @a where f <= 1"
    assert prove(*pair, dialect="postgres").is_proven
    assert not prove(*pair, dialect="trino").is_proven  # NaN is neither


def test_only_the_chosen_columns_count():
    pair = "select k, sum(x) as v from @a group by k", "select k, max(x) as v from @a group by k"
    assert prove(*pair, columns=["k"]).is_proven
    assert not prove(*pair).is_proven


CONDITIONS = [
    ["x > 1", "not x <= 1", "x >= 2", "x >= 1", "coalesce(x, 0) > 1", "coalesce(x, 2) > 1"],
    ["x is null or x <> k", "x is distinct from k", "not x = k", "x not in (k, null)"],
    [
        "k in (select id from @b)",
        "k is not null",
        "true",
        "exists (select 1 from @b o where o.id = t.k)",
    ],
    [
        "x not in (select k from @b)",
        "not exists (select 1 from @b o where o.k = t.x)",
        "x <> all (select k from @b)",
        "(select count(*) from @b o where o.k = t.x) = 0",
    ],
]
JOINS = ["join", "left join", "full join", "right join"]
STEPS = [
    *([f"select id, k, x from ({{}}) t where {each}" for each in family] for family in CONDITIONS),
    [
        "select id, k, x from ({}) t",
        "select distinct id, k, x from ({}) t",
        "select id, k, max(x) as x from ({}) t group by 1, 2",
    ],
    [
        f"select t.id, t.k, o.x from ({{}}) t {join} @b o on t.k = o.id{more}"
        for join in JOINS
        for more in ("", " where o.k is not null")
    ],
    [
        f"select t.id, t.k, t.x from ({{}}) t {rest}"
        for rest in (
            "",
            "left join @b o on o.id = t.x",
            "left join @b o on o.k = t.x",
            "left join (select distinct k from @b) o on o.k = t.x",
            "join @b o on o.id = t.k",
            "left join @b o on o.k = t.x where o.k is null",
        )
    ],
    [
        f"select k as id, k, {value} as x from ({{}}) t group by k"
        for value in (
            "sum(x + 1)",
            "sum(x) + count(x)",
            "sum(x) + count(*)",
            "sum(coalesce(x, -1) + 1)",
            "coalesce(sum(x), 0) + count(x)",
        )
    ],
    [
        f"select 1 as id, 1 as k, {value} as x from ({{}}) t"
        for value in (
            "count(*)",
            "count(k)",
            "count(id)",
            "count(distinct id)",
            "count(distinct k)",
        )
    ],
    [
        f"select id, k, {value} as x from ({{}}) t"
        for value in (
            "x",
            "max(x) over (partition by id)",
            "min(x) over (partition by id, k)",
            "max(x) over (partition by k order by x)",
        )
    ],
    [
        f"select k as id, k, x from ({{}}) t qualify {test}"
        for test in (
            "row_number() over (partition by k order by x) = 1",
            "rank() over (partition by k order by x) = 1",
            "rank() over (partition by k order by x) < 2",
            "x = min(x) over (partition by k)",
        )
    ],
    [
        f"select id, k, x from ({{}}) t {op} select id, k, x from @b"
        for op in ("union all", "union", "except", "intersect")
    ],
]


def random_pair(rng):
    """The same steps, each spelt in one of several ways that may or may not mean the same."""
    before, after = "select id, k, x from @a", "select id, k, x from @a"
    families = rng.sample(STEPS, rng.randint(1, 3))
    edited = rng.choice(families)
    for family in families:
        one, other = rng.sample(family, 2)
        before = one.format(before)
        after = (other if family is edited or rng.random() < 0.15 else one).format(after)
    return before, after


def random_rows(rng, assumed):
    """Which pass the assumed tests, and may fail any other."""
    tables = {}
    for name in "ba":
        ids = rng.sample([0, 1, 2, 3, None, None], rng.randint(0, 4))
        ids = ids if f"{name}.unique" in assumed else rng.choices([0, 1, 2, None], k=len(ids))
        keys = [0, 1, 2]
        if name == "a" and "a.relationships" in assumed:
            keys = [row[0] for row in tables["b"] if row[0] is not None]
        keys += [] if f"{name}.not_null" in assumed else [None]
        tables[name] = [(i, rng.choice(keys), rng.choice([0, 1, 2, None])) for i in ids if keys]
    return tables


def test_no_rows_refute_a_proof_of_a_random_edit():
    engine, outcomes = duckdb.connect(config={"threads": 1}), Counter()
    for seed in SEEDS:
        rng = random.Random(seed)
        pair = random_pair(rng)
        proof = prove(*pair, steps=400_000)
        outcomes[proof.is_proven] += 1
        for _ in range(8 if proof.is_proven else 0):
            tables = random_rows(rng, proof.assumes)
            for name, rows in tables.items():
                values = ", ".join(map(repr, rows)).replace("None", "null")
                engine.execute(f"create or replace table {name} (id int, k int, x int)")
                if rows:
                    engine.execute(f"insert into {name} values {values}")
            before, after = (Counter(engine.execute(q.replace("@", "")).fetchall()) for q in pair)
            assert before == after, (seed, pair, proof, tables)
    assert min(outcomes[True], outcomes[False]) > len(SEEDS) / 8


def test_an_edit_inside_or_after_a_very_large_cte_is_decided():
    def model(inner, outer):
        joins = " ".join(f"left join @b b{n} on b{n}.k = a.x + {n}" for n in range(30))
        return f"with big as (select a.id, b7.x from @a {joins} where {inner}) select id from big where {outer}"

    assert prove(model("a.x > 1", "x < 3"), model("a.x >= 2", "x <= 2")).is_proven
    assert not prove(model("a.x > 1", "x < 3"), model("a.x >= 1", "x < 3"), steps=200_000).is_proven
