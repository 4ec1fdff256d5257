"""What a run need not do: mutants with a stored verdict, on unchanged lines, or proven equivalent."""

import subprocess

import pytest

from harness import Project

SALES, PEOPLE = (f"{{{{ source('main', '{name}') }}}}" for name in ("sales", "people"))
SOURCES = """
sources:
  - name: main
    tables:
      - name: people
        columns:
          - {name: id, data_tests: [unique, not_null]}
          - {name: code, data_tests: [unique]}
          - {name: age, data_tests: [{not_null: {config: {error_if: ">5"}}}]}
      - name: sales
        columns:
          - {name: id, data_tests: [unique, not_null]}
          - name: person_id
            data_tests: [not_null, {relationships: {arguments: {to: "source('main', 'people')", field: id}}}]
          - {name: amount, data_tests: [{not_null: {config: {where: id > 3}}}]}
          - name: payer_id
            data_tests: [{relationships: {arguments: {to: "source('main', 'people')", field: id}}}]
"""
DATA = """
create table people as select i as id, i as code, i as age from range(5) t(i);
create table sales as select i as id, i % 5 as person_id, i % 5 as payer_id, i + 1 as amount from range(20) t(i);
"""
JOIN = f"select s.id, p.code from {SALES} s left join"
# For each operator: a model where it is proven to change nothing, then ones where only today's rows hide it.
HIDDEN = {
    "coalesce_dropped": [
        f"select coalesce(person_id, 0) as n from {SALES}",
        f"select coalesce(payer_id, 0) as n from {SALES}",
        f"select coalesce(amount, 0) as n from {SALES}",
        f"select coalesce(age, 0) as n from {PEOPLE}",
        f"select coalesce(payer_id, 0) as n from {SALES} where payer_id not in (select -1 - id from {PEOPLE})",
        f"select coalesce(b.id, 0) as n from {PEOPLE} a positional join {SALES} b",
        f"select coalesce(p.id, 0) as n from {SALES} s left join {PEOPLE} p on p.code = s.payer_id",
    ],
    "distinct_dropped": [
        f"select distinct id from {PEOPLE}",
        f"select distinct code from {PEOPLE}",
        "select distinct code from {{ ref('renamed') }}",
        "select distinct age from {{ ref('renamed') }}",
    ],
    "count_distinct_dropped": [
        f"select count(distinct id) as n from {SALES}",
        f"select count(distinct amount) as n from {SALES}",
    ],
    "join_type": [
        f"{JOIN} {PEOPLE} p on p.id = s.person_id",
        f"{JOIN} {PEOPLE} p on p.id = s.payer_id",
        f"{JOIN} (select * from {PEOPLE} where code is not null) p on p.id = s.person_id",
    ],
    "aggregate_swapped": [
        f"select id, sum(amount) as n from {SALES} group by 1",
        f"select amount, sum(id) as n from {SALES} group by 1",
        f"select a.payer_id, sum(a.amount) as n from {SALES} a where a.id ="
        f" (select max(b.id) from {SALES} b where b.person_id = a.person_id) group by 1",
        f"select payer_id, sum(amount) as n from {SALES} where id = any([1, 2]) group by 1",
    ],
    "window_partition": [
        f"select count(*) over (partition by amount, id) as n from {SALES} limit 99",
        f"select count(*) over (partition by payer_id, person_id) as n from {SALES}",
    ],
    "boundary": [
        f"with a as (select id, amount > 99 as big from {SALES}) select id from a",
        f"with a as (select id, amount > 99 as big from {SALES}) select id from a where not big",
        f"with a as (select distinct person_id, amount > 99 as big from {SALES}) select person_id from a",
    ],
    "predicate_removed": [
        f"select id from {SALES} where person_id is not null",
        f"select id from {SALES} where payer_id is not null",
    ],
}
BIG = f"select id,\n  amount * 2 as twice\nfrom {SALES}\nwhere amount > 10\n"


def test_only_what_is_proven_is_set_aside(tmp_path):
    files = {
        f"models/{op}_{n}.sql": sql for op, each in HIDDEN.items() for n, sql in enumerate(each)
    }
    files["models/renamed.sql"] = f"{{{{ config(unique_key='age') }}}} select * from {PEOPLE}"
    project = Project(tmp_path, files=files | {"models/s.yml": SOURCES}, package=False).load(DATA)
    project.sql("create view renamed as select * from people")
    outcome = project.cli("mutate", "--exclude", "renamed")
    for model in outcome.data["models"]:
        operator, _, number = model["node"].split(".")[2].rpartition("_")
        proven = [each for each in model["equivalent"] if each["operator"] == operator]
        hidden = [each for each in model["mutants"] if each["operator"] == operator]
        assert bool(proven) == (number == "0"), model["node"]
        assert proven or "same_on_this_data" in {each["equivalence"] for each in hidden}
        assert all(each["equivalent_because"] for each in proven)
    assert len(outcome.findings("surviving_mutant")) == outcome.data["counts"]["survived"]


@pytest.fixture
def project(tmp_path):
    files = {"models/s.yml": SOURCES, "models/big.sql": BIG, ".gitignore": "*.duckdb\nlogs\ntarget"}
    files["models/by_name.sql"] = "select id from main.people where code > 2"
    return Project(tmp_path, files=files, package=False).load(DATA).build()


def test_verdicts_are_reused_until_the_sql_a_test_or_a_parents_row_changes(project):
    def reused(*options):
        return project.cli("mutate", "-s", "big", *options).data["reused"]

    assert reused("--shard", "1/2") == 0
    first = project.cli("mutate", "-s", "big").data
    total = sum(first["counts"].values())
    assert first["reused"] == total // 2
    with project.statements() as statements:
        again = project.cli("mutate", "-s", "big").data
    assert (again["reused"], again["models"]) == (total, first["models"])
    assert not any("dex_trial" in each for each in statements)
    assert reused("--fresh") == 0

    project.sql("update sales set amount = 21 - amount")  # the same values, in other rows
    assert (reused(), reused()) == (0, total)
    project.write({"tests/few.sql": "select 1 as n from {{ ref('big') }} having count(*) <> 10"})
    assert reused() == 0
    project.write({"models/big.sql": BIG.replace("* 2", "* 3")})
    assert reused() == 0
    unwatched = "select 1 as n from {{ ref('big') }} where id in (select -1 - id from main.people)"
    project.write({"tests/few.sql": unwatched})
    assert (reused(), reused()) == (0, 0)
    assert [project.cli("mutate", "-s", "by_name").data["reused"] for _ in range(2)] == [0, 0]


def test_against_takes_only_the_changed_lines(project):
    for words in (["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "first"]):
        identity = ["-c", "user.name=dex", "-c", "user.email=dex@example.com"]
        subprocess.run(["git", "-C", project.root, *identity, *words], check=True)
    assert project.cli("mutate", "--against", "main").data["models"] == []
    project.write({"models/big.sql": BIG.replace("* 2", "* 3"), "models/new.sql": BIG})
    models = project.cli("mutate", "--against", "main").data["models"]
    lines = {m["node"].split(".")[2]: {each["line"] for each in m["mutants"]} for m in models}
    assert lines == {"big": {2}, "new": {2, 4}}
    assert "git fetch origin absent:absent" in project.cli("mutate", "--against", "absent").err
