"""Random edits of values and of what lies outside the SELECT, with a second build as oracle."""

import math
import os
from random import Random

import pytest

from harness import Project

DATA = """
create table readings as select i::int as id, (i * 0.1)::double as x, (i * 3)::int as n,
  'Aisle ' || i % 4 as word, date '2020-01-01' + i::int as day
from range(1, 31) t(i)"""
BLIND = """create collation blind (provider = icu, locale = 'und-u-ks-level1', deterministic = false);
create type card as (kilos int, note text)"""
SPELLING = {
    "duckdb": {"BLIND": "collate nocase.noaccent", "ARRAY": ""},
    "postgres": {"BLIND": "collate main.blind", "ARRAY": "array"},
}
THIRDS = ["x * 3 / 10", "x * 0.3::float8", "x / 10 * 3", "x * 0.3001::float8"]
FLOORS = ["floor(v * 1000)", "v"]
# For each kind: the ways to write a value `v`, and the ways in which a child reads it.
KINDS = {
    "noise": (THIRDS, FLOORS),
    "mixed": (
        [f"case when id = 1 then 1e18::float8 else {x} end" for x in (*THIRDS, "x * 100")],
        FLOORS,
    ),
    "extreme": (
        [
            f"({x}) * 1e{power}::float8"
            for power in (307, -307)
            for x in ("x + 1", "-x - 1", "(x + 1) / 3 * 3")
        ],
        ["v > 0", "v::text"],
    ),
    "odd": (
        [f"'{x}'::float8" for x in ("NaN", "Infinity", "-Infinity", "0", "-0")] + ["null::float8"],
        ["v::text"],
    ),
    "epoch": ([f"1700000000000000::float8 + {x}" for x in ("n", "n + 1", "id * 3")], ["v"]),
    "cancelled": (["x - x", "x / 3 * 3 - x", "x * 7 / 7 - x + 0.1 - 0.1"], ["v = 0"]),
    "single": ([f"({x})::real" for x in ("x + 1000", "x + 1000.005", "1000 + x")], ["v"]),
    "scaled": ([f"n::numeric(12, {scale})" for scale in (1, 2)], ["v::text"]),
    "list": (
        [f"ARRAY[x, {x}]" for x in (*THIRDS, "null", "x, x")],
        ["floor(v[2] * 1000)", "v"],
    ),
    "words": (
        ["ARRAY['a, b']", "ARRAY['a', 'b']", "ARRAY['NULL', 'b']", "ARRAY[null, 'b']"],
        ["v[1]"],
    ),
    "collated": (
        [
            f"({text}) BLIND"
            for text in ("word", "upper(word)", "replace(word, 'e', 'é')", "word || ' '")
        ],
        ["md5(v)"],
    ),
    "recollated": (["word", "word BLIND", "blind_word"], ["v = 'AISLE 1'"]),
    "chance": (["n + random()", "n * 100 + random()", "random()", "random() * 2"], ["v > 200"]),
    "clock": (
        [
            f"day between '2020-01-{first}' and {today}"
            for first in (10, 20)
            for today in ("current_date", "'{{ run_started_at.date() }}'")
        ],
        ["not v"],
    ),
}
OWN_KINDS = {
    "duckdb": {
        "struct": (
            [f"{{'a b': [{{'c': {x}}}], 'n': {n}}}" for x in THIRDS[:2] for n in ("n", "n + 1")],
            ['floor(v."a b"[1].c * 1000)', "v.n"],
        ),
        "map": (
            [
                f"map {{{key}: [{x}]}}"
                for key in ("blind_word", "upper(blind_word)")
                for x in THIRDS
            ],
            ["floor(map_values(v)[1][1] * 1000)"],
        ),
    },
    "postgres": {
        "struct": (
            [f"row({x})::main.card" for x in ("n, word", "id * 3, word", "n, null", "n, ''")],
            ["(v).note"],
        )
    },
}
BASE = (
    "{{ config(materialized='table') }} select *, word BLIND as blind_word"
    " from {{ source('main', 'readings') }}"
)
SHAPES = [
    "select id, {v} as v from {{{{ ref('filled') }}}}",
    "select id % 2 as id, {v} as v from {{{{ ref('filled') }}}}",
]
OVER_NO_ROWS = [
    "select id, n * {} as v from {{{{ ref('unfilled') }}}}",
    "select 1 as id, sum(n) * {} as v from {{{{ ref('unfilled') }}}}",
    "select f.id, u.n * {} as v from {{{{ ref('filled') }}}} f"
    " left join {{{{ ref('unfilled') }}}} u on u.id = f.id",
]
FUNCTION = {
    "duckdb": "create or replace macro main.scaled(n) as n * FACTOR",
    "postgres": "create or replace function main.scaled(n int) returns int language sql"
    " as 'select n * FACTOR'",
}
STORE = """{% materialization trimmed, default %}{% call statement('main') %}
drop table if exists {{ this }} cascade;
create table {{ this }} as select * from ({{ sql }}) kept where id > FACTOR
{% endcall %}{% do adapter.commit() %}{{ return({'relations': []}) }}{% endmaterialization %}"""
PLAIN = "select id, n as v from {{ ref('filled') }}"
# For each model: its SQL and the files beside it. An edit gives FACTOR another value.
OUTSIDE = {
    "hook": {
        "models": "{{ config(materialized='table', post_hook='{{ prune() }}') }} " + PLAIN,
        "macros": "{% macro prune() %}delete from {{ this }} where id <= FACTOR{% endmacro %}",
    },
    "stored": {"models": "{{ config(materialized='trimmed') }} " + PLAIN, "macros": STORE},
    "branch": {
        "models": "{{ config(materialized='incremental', unique_key='id') }}"
        " select id, n {% if is_incremental() %} * FACTOR {% endif %} as v from {{ ref('filled') }}"
    },
    "function": {
        "models": "{{ config(materialized='table') }} "
        + PLAIN.replace("n as", "main.scaled(n) as"),
        "macros": "{% macro make_function() %}FUNCTION{% endmacro %}",
    },
}
SETTINGS = {"name": "sample", "profile": "sample", "on-run-start": ["{{ make_function() }}"]}


def outside(rng, engine):
    """The files before and after, of models whose rows an edit outside the SELECT may change."""
    old, new = {}, {}
    for name, texts in OUTSIDE.items():
        factors = rng.choice([("1", "2"), ("1", "3"), ("1", "1")])
        for folder, text in texts.items():
            for side, factor in zip((old, new), factors, strict=True):
                written = text.replace("FUNCTION", FUNCTION[engine]).replace("FACTOR", factor)
                side[f"{folder}/outside_{name}.sql"] = written
        old[f"models/outside_{name}_child.sql"] = (
            f"{{{{ config(materialized='table') }}}}"
            f" select count(*) as id, sum(v) as w from {{{{ ref('outside_{name}') }}}}"
        )
    return old, new


def drawn(rng, engine):
    """The files before and after."""
    sides = [{"filled": BASE, "unfilled": BASE}, {}]
    edits = [("empty", [shape.format(1), shape.format(2)], "v") for shape in OVER_NO_ROWS]
    for kind, (values, readers) in (KINDS | OWN_KINDS[engine]).items():
        shape = rng.choice(SHAPES)
        edits.append(
            (kind, [shape.format(v=v) for v in rng.sample(values, 2)], rng.choice(readers))
        )
    for n, (kind, texts, reader) in enumerate(edits):
        held = f"{{{{ config(materialized='{rng.choice(['view', 'table'])}') }}}} "
        for side, text in zip(sides, texts, strict=True):
            side[f"{kind}_{n}"] = held + text
        sides[0][f"{kind}_{n}_child"] = f"select id, {reader} as w from {{{{ ref('{kind}_{n}') }}}}"
    for side in sides:
        for word, spelled in SPELLING[engine].items():
            side.update({name: text.replace(word, spelled) for name, text in side.items()})
    return [{f"models/{name}.sql": text for name, text in side.items()} for side in sides]


def is_close(old, new):
    if isinstance(old, dict) and isinstance(new, dict):
        return is_close(list(old.items()), list(new.items()))
    if isinstance(old, list | tuple) and isinstance(new, list | tuple):
        return len(old) == len(new) and all(map(is_close, old, new))
    if isinstance(old, float) and isinstance(new, float) and not math.isnan(old):
        return math.isclose(old, new, rel_tol=1e-12) and (old == new or abs(old - new) != 1)
    return old == new or repr(old) == repr(new)


def built_rows(project, names):
    return {name: project.sql(f"select * from {name} order by 1, 2") for name in names}


@pytest.mark.parametrize("seed", range(int(os.getenv("DEX_SEEDS", "1"))))
def test_no_verdict_is_belied_by_a_second_build(tmp_path, engine, seed):
    rng = Random(f"{engine}{seed}")
    old, new = (a | b for a, b in zip(drawn(rng, engine), outside(rng, engine), strict=True))
    paths = [path for path in old if path.startswith("models/")]
    names = [path.removeprefix("models/").removesuffix(".sql") for path in paths]
    sources = {
        "models/sources.yml": {"sources": [{"name": "main", "tables": [{"name": "readings"}]}]},
        "dbt_project.yml": SETTINGS,
    }
    project = Project(tmp_path, engine, sources | old, package=False).load(DATA)
    if engine == "postgres":
        project.sql(BLIND)
    before = built_rows(project.build(), names)
    assert project.cli("snapshot").code == 0
    project.build("--empty", "--select", "unfilled").write(new)

    data = project.cli("diff").data
    after = built_rows(project.build(), names)
    found = {model["node"].split(".")[2]: model for model in data["models"]}
    assert {m["status"] for m in found.values()} == {"same", "different", "not_compared"}
    for name, path in zip(names, paths, strict=True):
        model, rows = found.get(name, {"status": "unaffected"}), (before[name], after[name])
        said = f"{name}: {model}\n{old[path]}\n{new.get(path)}"
        if model["status"] == "unaffected":
            assert repr(rows[0]) == repr(rows[1]), said
        elif model["status"] == "same":
            assert is_close(*rows), said
        elif model["status"] == "different":
            is_retyped = any(column["change"] == "retyped" for column in model["columns"])
            assert is_retyped or not is_close(*rows), said
        else:
            assert name.startswith(("empty", "chance", "outside")), said
