"""After any edits, reverts and runs, all views count alike and show nothing stale as current."""

import json
import re
from collections import Counter
from pathlib import Path
from random import Random

import pytest

from harness import Project, git

TABLES = """
    create table people as select range as person_id, 'p' || range || '@example.com' as email from range(20);
    create table sales as select range as sale_id, range % 22 as person_id, range as amount,
        date '2024-01-01' + (range // 2)::int as sold_on from range(66);
"""
SOURCES = {"sources": [{"name": "raw", "schema": "main", "tables": [{"name": "people"}, {"name": "sales"}]}]}  # fmt: skip
SPEND = """select s.sale_id, p.email, s.amount * {{ var('rate') }} as amount from {{ ref('staged') }} s
%s join {{ source('raw', 'people') }} p on s.person_id = p.person_id"""
LOG = """{{ config(materialized='incremental', unique_key='sale_id') }}
select sale_id, amount, sold_on from {{ ref('staged') }}
{%% if is_incremental() %%} where sold_on %s (select max(sold_on) from {{ this }}) {%% endif %%}"""
UNIQUE = {"name": "sale_id", "data_tests": ["unique"]}
EDITS = {
    # The file, its two versions, and the models that depend on it.
    "macro": ("macros/net.sql", ["{% macro net() %}amount{% endmacro %}", "{% macro net() %}amount + 1{% endmacro %}"], "staged spend log mailing"),
    "variable": ("dbt_project.yml", [{"name": "sample", "profile": "sample", "vars": {"rate": n}} for n in (1, 2)], "spend mailing"),
    "join": ("models/spend.sql", [SPEND % "inner", SPEND % "left"], "spend mailing"),
    "test": ("models/staged.yml", [{"models": [{"name": "staged", "columns": c}]} for c in ([], [UNIQUE])], "staged spend log mailing"),
    "filter": ("models/log.sql", [LOG % ">=", LOG % ">"], "log"),
}  # fmt: skip
FILES = {path: versions[0] for path, versions, _ in EDITS.values()} | {
    ".gitignore": "*.duckdb\nlogs\ntarget\n.user.yml",
    "models/sources.yml": SOURCES,
    "models/staged.sql": "select sale_id, person_id, {{ net() }} as amount, sold_on from {{ source('raw', 'sales') }}",
    "models/mailing.sql": "select email from {{ ref('spend') }}",
}  # fmt: skip
MODELS = ["staged", "spend", "log", "mailing"]
COUNTS = re.compile(r"(\d+) errors?, (\d+) warnings?")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("views"), files=FILES, package=False)
    project.load(TABLES).build()
    for words in (["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "first"]):
        git(project, *words)
    return project


def counts(text):
    return tuple(map(int, COUNTS.search(text).groups()))


def documented(project):
    """The findings, the site's manifest, and the counts on which all three views agree."""
    docs = project.cli("docs")
    site = json.loads((Path(docs.data["site"]) / "manifest.json").read_text())
    overview = site["docs"]["doc.sample.__overview__"]["block_contents"]
    report = Path(docs.data["report"]).read_text().partition("Project health")[2]
    assert counts(overview) == counts(report)
    return docs.json["findings"], site, counts(report)


def test_after_a_revert_and_a_check_nothing_of_the_change_is_left(project):
    project.write({EDITS[name][0]: EDITS[name][1][1] for name in ("macro", "filter")})
    changed = project.cli("check", "--against", "main")
    of_change = {"rows_changed", "incremental_drift"}
    assert of_change <= {f["rule"] for f in changed.json["findings"]}
    assert of_change <= {f["rule"] for f in documented(project)[0] if not f["outdated"]}

    project.write(FILES)
    terminal = project.cli("check", format="text").out
    findings, _, shown = documented(project)
    assert of_change.isdisjoint(f["rule"] for f in findings)
    assert shown == counts(terminal) and not any(f["outdated"] for f in findings)


def test_any_sequence_of_edits_and_runs(project):
    random, edited = Random(27), set()

    def version(model):
        return {name for name in edited if model in EDITS[name][2].split()}

    project.write(FILES)
    project.cli("check")
    seen = {(part, model): version(model) for part in ("check", "rows") for model in MODELS}
    steps = [*EDITS, *random.sample(sorted(EDITS), 2), "rows", "narrowed", "narrowed", "full"]
    random.shuffle(steps)
    for step in [*steps, "full"]:
        chosen, terminal = MODELS if step == "full" else [random.choice(MODELS)], None
        if step in EDITS:
            edited ^= {step}
            project.write({EDITS[step][0]: EDITS[step][1][step in edited]})
        elif step == "rows":
            project.cli("rows", "-s", *chosen)
            seen["rows", chosen[0]] = version(chosen[0])
        else:
            selection = [] if step == "full" else ["-s", *chosen]
            terminal = " ".join(project.cli("check", *selection, format="text").out.split())
            seen |= {(part, m): version(m) for part in ("check", "rows") for m in chosen}

        findings, site, shown = documented(project)
        current = Counter(f["severity"] for f in findings if not f["outdated"])
        assert shown == (current["error"], current["warn"]), step
        if terminal:
            assert shown == counts(terminal.rpartition("the project has")[2]), step
        for model in MODELS:
            key = f"model.sample.{model}"
            stale = {part for part in ("check", "rows") if seen[part, model] != version(model)}
            assert ("Out of date:" in site["nodes"][key]["description"]) == bool(stale), step
            for finding in (f for f in findings if f["node"] == key):
                part = {"pii": "check", "row_loss": "rows"}.get(finding["rule"])
                assert not part or finding["outdated"] == (part in stale), (step, finding)


def test_a_damaged_result_is_not_taken_for_a_clean_one(project):
    project.write(FILES)
    project.cli("check")
    project.write({".dex/dev/results/rows.json": "{"})
    _, site, _ = documented(project)
    assert "Not checked. Run" in site["nodes"]["model.sample.spend"]["description"]


def test_a_waiver_of_pii_covers_the_copies_in_every_view(project):
    waivers = [{"rule": "pii", "node": "spend", "column": "email", "reason": "Staff only"}]
    for command in ("check", "docs"):
        flags = project.cli(command, settings={"waivers": waivers}).findings("pii")
        assert [f["waived"] for f in flags if f["node"].endswith("mailing")] == ["Staff only"]
