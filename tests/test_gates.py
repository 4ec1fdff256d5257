"""Each statement that reaches the driver is, letter for letter, one that a gate has seen."""

import re
import sys

import pytest
from dbt.adapters.duckdb.environments.local import DuckDBCursorWrapper

from dbt_dex.backends.dbt_core import connection, lab
from dbt_dex.sql import guard
from harness import Project, git

OWN = re.compile(
    r"begin( transaction read only)?|commit|rollback|select 1|(re)?set \w+( = '[\w .]+')?"
)
"""What the connection sends of itself. It holds no text from the project."""
EVENTS = """{{ config(materialized='incremental', unique_key='id') }}
select e.id, e.seen, e.amount * %d as amount, k.label from {{ ref('events') }} e
left join {{ ref('kinds') }} k on k.code = e.code where k.label <> 'x'
{%% if is_incremental() %%} and e.seen >= (select max(seen) from {{ this }}) {%% endif %%}"""
FILES = {
    "seeds/kinds.csv": "code,label\na,one\nb,two\n",
    "seeds/events.csv": "id,seen,code,amount\n"
    + "".join(f"{n},2024-01-{n:02},{'ab'[n % 2]},{n}\n" for n in range(1, 9)),
    "models/facts.sql": EVENTS % 1,
    "models/schema.yml": {
        "models": [{"name": "facts", "columns": [{"name": "id", "data_tests": ["unique"]}]}]
    },
}


def is_sent_by_us():
    """Whether our code called the driver, and not dbt's."""
    return sys._getframe(2).f_globals["__name__"].startswith("dbt_dex.")


@pytest.fixture(scope="module")
def traffic(tmp_path_factory):
    """What the gates passed, what we sent, and what dbt sent for us, in every kind of command."""
    project = Project(tmp_path_factory.mktemp("gates"), files=FILES, package=False).build()
    for words in ("init", "add models seeds dbt_project.yml", "commit -m base"):
        git(project, *words.split())
    project.write({"models/facts.sql": EVENTS % 2, "seeds/kinds.csv": "code,label\na,1\nb,two\n"})
    passed, ours, dbts, execute = set(), [], [], DuckDBCursorWrapper.execute

    def watched(gate):
        def passing(sql, *more):
            gate(sql, *more)
            passed.add(sql)

        return passing

    def driver(cursor, sql, *more):
        (ours if is_sent_by_us() else dbts).append((sql, sql in passed))
        return execute(cursor, sql, *more)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(DuckDBCursorWrapper, "execute", driver)
        patch.setattr(connection, "require_scratch", watched(guard.require_scratch))
        for module in (connection, lab):
            patch.setattr(module, "require_select", watched(guard.require_select))
        for words in ("check --against HEAD", "scaffold", "mutate --suggest-tests models/new"):
            outcome = project.cli(*words.split(), "--fail-on", "never")
            assert outcome.code == 0, outcome.err
    return passed, ours, [sql for sql, _ in dbts]


def test_the_driver_gets_only_what_a_gate_has_passed(traffic):
    _, ours, _ = traffic
    assert [sql for sql, was_passed in ours if not was_passed and not OWN.fullmatch(sql)] == []
    for sign in ("create schema", "create table", "drop schema", "dex_model", "count(distinct"):
        assert any(sign in sql for sql, _ in ours), sign


def test_what_dbt_sends_for_us_reads_passed_sql_and_writes_only_scratch_space(traffic):
    passed, _, dbts = traffic
    holding = [sql for sql in dbts if "e.amount" in sql]
    texts = [each for each in passed if "e.amount" in each]
    assert holding and [sql for sql in holding if not any(each in sql for each in texts)] == []
    writing = r"(?i)\b(?:create (?:temporary )?\s*table|insert into|delete from|copy|drop table if exists)\s+(\S+)"
    targets = {target for sql in dbts for target in re.findall(writing, sql)}
    assert targets and all("dex_scratch_" in each or "__dbt_tmp" in each for each in targets)
