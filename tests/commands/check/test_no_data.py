"""`check --no-data`, on projects that were never built and whose profile cannot work."""

import os

import pytest

from harness import Project, git

ORDERS = "select id, customer_id, amount, status from {{ source('raw', 'orders') }}"
FROM = " from {{ ref('orders') }}"
ASKS = "{% if execute %}{% do run_query('select 1') %}{% endif %}"
SEEDED = "from {{ source('loaded', 'regions') }}"
EDITS = {
    # name: before, after, whether it is proven
    "tidied": (
        f"select id, amount{FROM} where status = 'paid' and id is not null",
        f"with o as (select *{FROM} where id is not null) select id, amount from o where status = 'paid'",
        True,
    ),
    "below_tidied": (
        "select id from {{ ref('tidied') }}",
        "select t.id from {{ ref('tidied') }} t",
        True,
    ),
    "needs_a_test": (f"select distinct id{FROM}", f"select id{FROM}", False),
    "needs_a_type": (f"select id{FROM} where amount > 1", f"select id{FROM} where amount >= 2", False),
    "below_unproven": (
        "select id from {{ ref('needs_a_type') }}",
        "select t.id from {{ ref('needs_a_type') }} t",
        False,
    ),
    "reordered": (f"select id, amount{FROM}", f"select amount, id{FROM}", False),
    "star_of_source": (
        "select * from {{ source('raw', 'refunds') }}",
        "select id from {{ source('raw', 'refunds') }}",
        False,
    ),
    "hooked": (
        f"select id{FROM}",
        "{{ config(post_hook='delete from {{ this }}') }}" + f"select o.id{FROM} o",
        False,
    ),
    "on_prod": (
        f"select id{FROM}",
        f"select o.id{FROM} o" + " {% if target.name == 'prod' %} where id > 5 {% endif %}",
        False,
    ),
    "on_prod_inline": (
        f"select id{FROM}",
        f"select o.id{FROM} o" + " {{ 'where id > 5' if target['name'] == 'prod' else '' }}",
        False,
    ),
    "asks": (f"{ASKS} select id{FROM}", f"{ASKS} select o.id{FROM} o", False),
    "secret": (
        f"select id{FROM} where status = '{{{{ env_var('DEX_GONE') }}}}'",
        f"select id{FROM} where status = '{{{{ env_var('DEX_UNSET') }}}}'",
        False,
    ),
    "seeded": (f"select id {SEEDED}", f"select id {SEEDED} where name = null", False),
    "buggy": (f"select id{FROM}", f"select id{FROM} where status = null", False),
}  # fmt: skip
SOURCES = {
    "sources": [
        {
            "name": "raw",
            "schema": "{{ env_var('DEX_RAW_SCHEMA') }}",
            "tables": [{"name": "orders"}, {"name": "refunds"}],
        },
        {"name": "loaded", "schema": "main", "tables": [{"name": "regions"}]},
    ],
    "models": [{"name": "orders", "columns": [{"name": "id", "tests": ["unique", "not_null"]}]}],
}


def check(project, *words, **more):
    return project.cli("check", "--no-data", "--against", "main", *words, **more)


@pytest.fixture(scope="module")
def edited(tmp_path_factory):
    files = {f"models/{name}.sql": before for name, (before, _, _) in EDITS.items()}
    files |= {"models/orders.sql": ORDERS, "models/raw.yml": SOURCES}
    files["seeds/regions.csv"] = "id,name\n1,north\n"
    files["models/old_bug.sql"] = f"select id{FROM} where amount = null"
    project = Project(tmp_path_factory.mktemp("no_data"), files=files, package=False)
    project.profile(dev=project.output | {"threads": "{{ env_var('DEX_THREADS') | as_number }}"})
    for words in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "Start"]):
        git(project, *words)
    project.write({f"models/{name}.sql": after for name, (_, after, _) in EDITS.items()})
    return project


@pytest.fixture(scope="module")
def outcome(edited):
    return check(edited)


def test_only_what_holds_with_no_test_and_no_type_is_proven(outcome):
    proven = {p["node"].split(".")[-1]: p["proof"] == "proven" for p in outcome.data["proofs"]}
    assert proven == {name: is_proven for name, (_, _, is_proven) in EDITS.items()}


def test_it_finds_new_faults_names_its_gaps_and_opens_no_database(edited, outcome):
    assert (outcome.code, outcome.data["verdict"]) == (0, "partial")
    faulty = {f["node"].split(".")[-1] for f in outcome.findings("constant_condition")}
    assert faulty == {"buggy", "seeded"}
    assert not outcome.findings("unknown_columns")
    gaps = {gap["node"].split(".")[-1]: gap["reason"] for gap in outcome.data["not_checked"]}
    assert "asks the warehouse" in gaps["asks"] and "DEX_UNSET" in gaps["secret"]
    assert "No data was read" in outcome.notes
    assert not list(edited.root.rglob("*.duckdb")) and "DEX_RAW_SCHEMA" not in os.environ


def test_a_dropped_column_fails_it_where_the_profile_has_only_a_type(edited, tmp_path):
    edited.profile(dev={"type": "postgres"})
    edited.write({"models/orders.sql": ORDERS.replace(", status", "")})
    try:
        done = check(edited, "--output", tmp_path / "comment.md", format="markdown")
    finally:
        edited.write({"models/orders.sql": ORDERS})
    assert done.code == 1 and done.out == (tmp_path / "comment.md").read_text()
    assert "The check failed" in done.out and "No data was read" in done.out
    assert "broken_reference" in done.out.replace("\\", "") and "Proven" not in done.out


@pytest.mark.slow
def test_with_no_profile_and_no_baseline_it_reads_every_model(edited):
    edited.write({"profiles.yml": None})
    done = edited.cli("check", "--no-data", format="text")
    assert done.code == 0 and "old_bug" in done.out and "passed" not in done.out
    assert "no profile says" in " ".join(done.out.split())
