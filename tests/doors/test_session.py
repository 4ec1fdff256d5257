"""A session must answer as a new process does, whatever has happened since its last command."""

import gc
import json
import multiprocessing
import os
import re
import shutil
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing

import pytest

from dbt_dex import api
from harness import Project, git

pytestmark = pytest.mark.slow

ORDERS = (
    "select id, {{ scaled('amount') }} * {{ var('rate') }} + {{ env_var('FEE', '0') }} as amount,"
    " note as memo from {{ ref('base') }}"
)
LISTED = """
{% set columns = adapter.get_columns_in_relation(source('raw', 'extras')) %}
select o.id, {{ columns | length }} as width from {{ ref('orders') }} as o
"""
TAGGED = {"name": "memo", "tags": ["pii"]}


def settings(**variables):
    return {"name": "sample", "profile": "sample", "vars": {"rate": 1, **variables}}


def described(*columns):
    return {"models": [{"name": "orders", "columns": list(columns)}]}


def scaled(factor):
    return f"{{% macro scaled(x) %}}{{{{ x }}}} * {factor}{{% endmacro %}}"


FILES = {
    ".gitignore": "target\nlogs\n*.duckdb\n.user.yml\nprofiles.yml\n",
    "dbt_project.yml": settings(),
    "seeds/sales.csv": "id,amount,note\n1,10,a\n2,20,b\n3,30,c\n4,40,d\n",
    "macros/scaled.sql": scaled(1),
    "models/base.sql": "{{ config(materialized='ephemeral') }} select * from {{ ref('sales') }}",
    "models/orders.sql": ORDERS,
    "models/listed.sql": LISTED,
    "models/raw.yml": {
        "sources": [{"name": "raw", "schema": "main", "tables": [{"name": "extras"}]}]
    },
    "models/orders.yml": described({"name": "memo"}),
}


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "shop", files=FILES, package=False)
    project.load("create table extras (a int)").build()
    for words in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "first"]):
        git(project, *words)
    return project


@pytest.fixture
def session(project):
    with closing(api.Session(project_dir=project.root, profiles_dir=project.root)) as session:
        yield session


def call(environment, method, *words):
    os.environ.clear()
    os.environ.update(environment)
    return method(*words)


def in_new_process(method, *words):
    """One that has imported dbt and run nothing. It needs DuckDB's lock on the file."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["dbt.cli.main", "dbt.adapters.duckdb", "dbt_dex.api"])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(call, dict(os.environ), method, *words).result()


def timeless(envelope):
    text = json.dumps(envelope, sort_keys=True)
    return json.loads(re.sub(r"\d{4}-\d\d-\d\dT[\d:.+Z]+", "", text))


def test_each_change_gets_the_answer_of_a_new_process(project, session, tmp_path, monkeypatch):
    stored, aside, answers = project.root / ".dex", tmp_path / "aside", []

    def check():
        """Both start from the same stored results."""
        shutil.copytree(stored, aside)
        try:
            report = session.run("check", against="main")
        except api.Incomplete as stopped:
            report = stopped.report
        shutil.rmtree(stored)
        aside.rename(stored)
        fresh = in_new_process(project.cli, "check", "--against", "main")
        assert timeless(report.envelope) == timeless(fresh.json)
        flags = [column["pii"] for obj in fresh.data["objects"] for column in obj["columns"]]
        answers.append([fresh.json["findings"], fresh.data["diff"]["models"], flags])

    session.run("check", against="main")
    for files in (
        {"models/orders.sql": ORDERS + " where id > 1"},
        {"models/base.sql": FILES["models/base.sql"] + " where id < 4"},
        {"macros/scaled.sql": scaled(2)},
        {"models/orders.yml": described(TAGGED)},
        {"seeds/sales.csv": "id,amount,note,more\n1,10,a,\n2,25,b,\n3,30,c,\n"},
        {"dbt_project.yml": settings(rate=3, dex={"max_columns": 2})},
    ):
        project.write(files)
        check()
    project.write({"dbt_project.yml": settings()})
    git(project, "commit", "-am", "second")
    project.write({"models/orders.sql": ORDERS})
    check()
    assert in_new_process(project.dbt, "build", "--full-refresh").code == 0
    project.write({"models/listed.sql": LISTED + " where {{ columns | length }} = 1"})
    check()
    project.sql("alter table extras add column b int")  # which only a macro's query can tell
    check()
    monkeypatch.setenv("FEE", "7")
    project.write({"models/orders.sql": ORDERS.replace(" + ", " - ")})
    check()
    monkeypatch.setenv("FEE", "9")
    check()
    shutil.copy(project.output["path"], tmp_path / "wh.duckdb")
    project.output["path"] = str(tmp_path / "wh.duckdb")
    project.sql("delete from sales where id = 2")
    project.profile(dev=project.output)
    check()
    unseen = [step for step in range(1, len(answers)) if answers[step] == answers[step - 1]]
    assert unseen == [], "each change must show in the answer, or a stale one would pass"


def test_memory_does_not_grow_with_the_edits(project, session, monkeypatch):
    monkeypatch.setattr(api.memo.forget, "__defaults__", (1,))
    counts = []
    for step in range(6):
        project.write({"models/orders.sql": f"{ORDERS} where amount > {10 + step}"})
        session.run("check", against="main")
        counts.append(len(gc.get_objects()))
    assert counts[-1] - counts[-3] < 100, counts
