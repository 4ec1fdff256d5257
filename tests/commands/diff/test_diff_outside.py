"""Edits that the SELECT alone does not show. Real builds of both sides say which alter rows."""

import json
import shutil
from datetime import datetime, timedelta

import pytest

from harness import Project, git

DATA = """
create table parcels as select i as id, date '2024-01-01' + i::int as seen, i * 10 as grams
  from range(1, 9) t(i);
create table scans as select i as id, date '2024-01-01' as seen from range(1, 9) t(i);
create table audit (id integer)"""
PARCELS, SCANS = "{{ source('main', 'parcels') }}", "{{ source('main', 'scans') }}"
ALL = f"select id, grams from {PARCELS}"
NEWER = "{% if is_incremental() %} where p.seen > (select max(seen) from {{ this }}) {% endif %}"
LOG = (
    "{{ config(materialized='incremental') }} select p.id, p.seen, p.grams"
    f" from {PARCELS} p join {SCANS} s using (id) {NEWER}"
)
STAMPED = (
    f"select id, '{{{{ run_started_at }}}}' as ran, '{{{{ invocation_id }}}}' as run from {PARCELS}"
)
AGO = "(run_started_at - modules.datetime.timedelta(days=7)).strftime('%Y%m%d')"
KEEP = """{% materialization kept, default %}{% call statement('main') %}
create or replace table {{ this }} as select * from ({{ sql }}) where grams > {{ least() }}
{% endcall %}{% do adapter.commit() %}{{ return({'relations': []}) }}{% endmaterialization %}"""
SOURCES = """
sources:
  - {name: main, tables: [{name: parcels, meta: {owner: Ann}}, {name: scans}]}
  - {name: files, tables: [{name: rates, meta: {external_location: ROOT/old.csv}}]}
"""
SETTINGS = """
name: sample
profile: sample
vars: {since: '2024-01-03', back: 0, floor: 1}
on-run-start:
  - "create or replace macro fee(x) as x * 2; create or replace macro tax(x) as x + 1"
  - "create or replace macro gross(x) as fee(x) + x"
  - "{{ make_rebate() }}"
  - "create or replace macro lifted(x) as x + {{ var('floor') }}"
on-run-end: ["analyze", "insert into audit values (1)"]
"""


def table(sql, **config):
    return f"{{{{ config(materialized='table', **{config!r}) }}}} {sql}"


def macro(name, body):
    return f"{{% macro {name}() %}}{body}{{% endmacro %}}"


# For each model: its status, its SQL, and what the edit replaces with what.
MODELS = {
    "dated": ("different", f"{STAMPED} where seen > '2024-01-03'", "01-03", "01-05"),
    "dated_by_macro": ("different", f"{STAMPED} where seen > {{{{ cutoff() }}}}"),
    "dated_by_var": ("different", f"{STAMPED} where seen > '{{{{ var('since') }}}}'"),
    "stamped": (None, f"{STAMPED} where seen > '2024-01-03'"),
    "stamped_tidy": ("same", STAMPED, "select id", "select id + 0 as id"),
    "week_ago": ("different", f"select '{{{{ {AGO} }}}}' as day", "days=7", "days=8"),
    "inclusive": ("not_compared", LOG, "p.seen >", "p.seen >="),
    "below_inclusive": ("not_compared", "select count(*) as n from {{ ref('inclusive') }}"),
    "looks_back": ("not_compared", LOG.replace("max(seen)", "max(seen) - {{ var('back') }}")),
    "log_tidy": ("same", LOG, "p.grams", "p.grams + 0 as grams"),
    "log_doubled": ("different", LOG, "p.grams", "p.grams * 2 as grams"),
    "rekeyed": (
        "not_compared",
        f"{{{{ config(materialized='incremental', unique_key='id') }}}} {ALL}",
        *(", unique_key='id'", ""),
    ),
    "shifted": ("different", f"select id, seen from {PARCELS}", "seen", "seen + 9 as seen"),
    "below_shifted": (
        "not_compared",
        "{{ config(materialized='incremental') }} select id from {{ ref('shifted') }}"
        " {% if is_incremental() %} where seen > '2024-01-09' {% endif %}",
    ),
    "pruned_by_var": (
        "not_compared",
        table(ALL, post_hook="delete from {{ this }} where id < {{ var('floor') }}"),
    ),
    "lifts": ("not_compared", table(f"select lifted(grams) as n from {PARCELS}")),
    "pruned": ("not_compared", table(ALL, post_hook="{{ prune() }}")),
    "pruned_by_dbt": ("not_compared", table(ALL, post_hook="{{ prune_by_query() }}")),
    "below_pruned": ("not_compared", "select * from {{ ref('pruned') }}"),
    "analyzed": ("same", table(ALL, post_hook="analyze"), "analyze", "analyze {{ this }}"),
    "victim": ("not_compared", table(ALL)),
    "meddler": (
        "not_compared",
        table(
            "select 1 as id -- {{ ref('victim') }}",
            post_hook="delete from {{ ref('victim') }} where id = 1",
        ),
        *("id = 1", "id = 2"),
    ),
    "fees": ("not_compared", table(f"select fee(grams) as fee from {PARCELS}")),
    "grossed": ("not_compared", table(f"select gross(grams) as total from {PARCELS}")),
    "rebated": ("not_compared", table(f"select rebate(grams) as back from {PARCELS}")),
    "taxed": (None, table(f"select tax(grams) as total from {PARCELS}")),
    "custom": ("not_compared", f"{{{{ config(materialized='kept') }}}} {ALL}"),
    "now_custom": ("not_compared", table(ALL), "'table'", "'kept'"),
    "now_a_view": ("same", table(ALL, tags=["a"]), "'table'", "'view'", "'a'", "'b'"),
    "from_file": ("different", table("select rate from {{ source('files', 'rates') }}")),
    "in_a_build": ("different", table(f"select id, {{{{ factor() }}}} as n from {PARCELS}")),
}
AROUND = {
    "macros/cutoff.sql": (macro("cutoff", "'2024-01-03'"), "01-03", "01-06"),
    "macros/prune.sql": (macro("prune", "delete from {{ this }} where id < 2"), "2", "4"),
    "macros/prune_by_query.sql": (
        macro("prune_by_query", "{% do run_query('delete from ' ~ this ~ ' where id < 2') %}"),
        *("2", "4"),
    ),
    "macros/rebate.sql": (
        macro("make_rebate", "create or replace macro {{ target.schema }}.rebate(x) as x - 1"),
        *("- 1", "- 2"),
    ),
    "macros/kept.sql": (KEEP,),
    "macros/least.sql": (macro("least", "10"), "10", "30"),
    "macros/factor.sql": (macro("factor", "{{ 2 if flags.WHICH == 'build' else 1 }}"), "2", "3"),
    "models/sources.yml": (SOURCES, "old.csv", "new.csv", "Ann", "Bo"),
    "dbt_project.yml": (
        SETTINGS,
        *("x * 2", "x * 3", "01-03", "01-04", "back: 0", "back: 2", "floor: 1", "floor: 3"),
        *('"analyze"', '"checkpoint"', "values (1)", "values (2)"),
    ),
    "old.csv": ("rate\n1\n",),
    "new.csv": ("rate\n2\n",),
    ".gitignore": ("target\nlogs\n*.duckdb*\ndbt_packages\nprod\n",),
}


def files(root, is_edited):
    found = {}
    models = {f"models/{name}.sql": each[1:] for name, each in MODELS.items()}
    for path, (text, *swaps) in (models | AROUND).items():
        for old, new in zip(swaps[::2], swaps[1::2], strict=True) if is_edited else ():
            text = text.replace(old, new)
        found[path] = text.replace("ROOT", str(root))
    return found


@pytest.fixture(scope="module")
def branch(tmp_path_factory):
    root = tmp_path_factory.mktemp("outside")
    project = Project(root, files=files(root, False), package=False).load(DATA).build()
    (root / "prod").mkdir()
    shutil.copy(root / "target/manifest.json", root / "prod")
    for words in (["init", "-qb", "main"], ["add", "-A"], ["commit", "-qm", "base"]):
        git(project, *words)
    project.write(files(root, True))
    return project


def statuses(outcome):
    assert outcome.code != 2, outcome.err
    found = {model["node"].split(".")[2]: model["status"] for model in outcome.data["models"]}
    return {name: found.get(name) for name in MODELS}


EXPECTED = {name: each[0] for name, each in MODELS.items()}


def test_against_a_commit(branch):
    assert statuses(branch.cli("diff", "--against", "main")) == EXPECTED


def test_against_the_plain_manifest_of_yesterdays_build(branch):
    path = branch.root / "prod/manifest.json"
    manifest = json.loads(path.read_text())
    today = datetime.fromisoformat(manifest["metadata"]["generated_at"])
    text, day = path.read_text(), timedelta(days=1)
    for form, moment in (("%Y-%m-%d", today), ("%Y%m%d", today - 7 * day)):
        text = text.replace(moment.strftime(form), (moment - day).strftime(form))
    path.write_text(text)
    assert statuses(branch.cli("diff", "--state", "prod")) == EXPECTED


def test_a_run_hook_that_names_no_object_may_alter_any_model(branch):
    settings = (branch.root / "dbt_project.yml").read_text()
    branch.write({"dbt_project.yml": settings.replace("checkpoint", "set default_order = 'desc'")})
    found = statuses(branch.cli("diff", "--against", "main", "-s", "taxed"))
    branch.write({"dbt_project.yml": settings})
    assert found["taxed"] == "not_compared"


@pytest.mark.slow
def test_real_builds_of_both_sides_agree(branch, tmp_path):
    """Each side is built twice, so that incremental runs count too."""
    rows = []
    for is_edited in (False, True):
        root = tmp_path / str(is_edited)
        project = Project(root, files=files(root, is_edited), package=False).load(DATA)
        project.build().build("-s", "config.materialized:incremental+")
        listed = "select columns(lambda c: c not in ('ran', 'run')) from {} order by all"
        rows.append({name: project.sql(listed.format(name)) for name in MODELS})
    alike = {name for name in MODELS if rows[0][name] == rows[1][name]}
    assert alike - {"meddler"} == {n for n, status in EXPECTED.items() if status in (None, "same")}
