"""Changes that a model's own columns do not show: filters, values, variables and the clock."""

import shutil

import pytest
from test_plan import by_case

from harness import Project

DATA = """
create table parcels as select i as id, i - 1 as prior, date '2024-01-01' + i::int as seen
  from range(1, 5) t(i);
create table scans as select i as id, date '2024-02-01' as seen, 'x' as place from range(1, 9) t(i)"""
PARCELS, SCANS = "{{ source('main', 'parcels') }}", "{{ source('main', 'scans') }}"
INCREMENTAL = "{{ config(materialized='incremental') }} "
TABLE = "{{ config(materialized='table') }} "
MARK = "(select max(seen) from {{ this }})"


def when(condition):
    return f" {{% if is_incremental() %}} where {condition} {{% endif %}}"


JOINED = f"{INCREMENTAL} select p.id, p.seen from {PARCELS} p join {SCANS} s on s.id = p.id"
NEWER = JOINED + when(f"p.seen > {MARK}")
STAMPED = f"{INCREMENTAL} select id, '{{{{ run_started_at }}}}' as ran from {PARCELS}"


def seeded(name, rows, added, select, **config):
    """A seed of `code` and `size` that gains a row, a view of it, and a table that reads that."""
    seed = f"code,size\n{rows}\n"
    return {
        f"seeds/{name}_seed.csv": (seed, seed, f"{seed}{added}\n"),
        f"models/{name}_view.sql": (f"select * from {{{{ ref('{name}_seed') }}}}",),
        f"models/{name}_m.sql": (TABLE + select.replace("@", f"{{{{ ref('{name}_view') }}}}"),),
        f"seeds/{name}_seed.yml": ({"seeds": [{"name": f"{name}_seed", "config": config}]},),
    }


AS_TEXT = {"column_types": {"code": "varchar"}}
# For each file: its text, and what the edit replaces with what.
FILES = {
    "models/other_table_m.sql": (NEWER, "where p.", "where s."),
    "models/swapped_aliases_m.sql": (
        NEWER,
        *(f"{PARCELS} p", f"{PARCELS} s", f"{SCANS} s", f"{SCANS} p"),
        *("p.id, p.seen", "s.id, s.seen"),
    ),
    "models/other_cte_m.sql": (
        f"{INCREMENTAL} with a as (select * from {PARCELS} {when(f'seen > {MARK}')}),"
        f" b as (select * from {SCANS} ) select id, a.seen from a join b using (id)",
        *(when(f"seen > {MARK}"), "", f"{SCANS} ", SCANS + when(f"seen > {MARK}")),
    ),
    "models/self_join_m.sql": (NEWER.replace(SCANS, PARCELS), "where p.", "where s."),
    "models/other_mark_m.sql": (NEWER, "p.id, p.seen", "p.id, cast(s.seen as date) as seen"),
    "models/upstream_mark_view.sql": (
        f"select id, cast(p.seen as date) as seen from {PARCELS} p join {SCANS} s using (id)",
        *("p.seen", "s.seen"),
    ),
    "models/upstream_mark_m.sql": (
        f"{INCREMENTAL} select * from {{{{ ref('upstream_mark_view') }}}}" + when(f"seen > {MARK}"),
    ),
    "models/safe_aliases_m.sql": (NEWER, "p.", "parcel.", " p join", " parcel join"),
    "models/safe_join_m.sql": (
        f"{INCREMENTAL} select p.id, p.seen from {PARCELS} p" + when(f"seen > {MARK}"),
        *(" p ", " p join (select 1 as n) o on true "),
    ),
    "models/dated_m.sql": (STAMPED + when("seen > '2024-01-02'"), "01-02", "01-03"),
    "models/safe_stamped_m.sql": (STAMPED + when("seen < '{{ run_started_at }}'"), "id,", "id ,"),
    "models/looks_back_m.sql": (
        "{% set days = var('days') %}" + JOINED + when(f"p.seen > {MARK} - {{{{ days }}}}"),
    ),
    "models/safe_shown_var_m.sql": (NEWER.replace("s.id =", "s.id + {{ var('shift') }} ="),),
    "models/in_a_build_m.sql": (TABLE + "select 1 as id {{ more() }}",),
    "macros/more.sql": (
        "{% macro more() %}{{ ', 1 as n' if flags.WHICH == 'build' }}{% endmacro %}",
        *("1 as n", "missing as n"),
    ),
    "models/misspelled_m.sql": (f"select lower(place) as p from {SCANS}", "lower", "lowr"),
    "models/new_text_view.sql": ("select '1' as code", "'1'", "'one'"),
    "models/new_text_m.sql": (
        TABLE + "select cast(code as int) as n from {{ ref('new_text_view') }}",
    ),
    "models/now_synced_m.sql": (
        "{{ config(materialized='incremental', on_schema_change='append_new_columns') }} select 1 as a",
        *("append_new_columns", "sync_all_columns"),
    ),
    **seeded("letter", "1,1", "A,2", "select cast(code as int) as n from @", **AS_TEXT),
    **seeded("filtered", "1,1\nno,2", "tbd,3", "select code::int as n from @ where code <> 'no'"),
    **seeded("overflow", "a,1", "b,300", "select cast(size as tinyint) as n from @"),
    **seeded("part", "a-1,1", "b-x,1", "select split_part(code, '-', 2)::int as n from @"),
    **seeded("parsed", "Jan 2024,1", "soon,1", "select strptime(code, '%b %Y') as t from @"),
    **seeded("implicit", "1,1", "A,2", "select 1 as n from @ where code = size", **AS_TEXT),
    **seeded("safe_number", "1,1", "22,2", "select cast(code as int) as n from @", **AS_TEXT),
    **seeded("safe_large", "\n".join([f"{'a' * 999},1"] * 1100), "b,2", "select size from @"),
    **seeded("safe_tried", "no,1", "tbd,2", "select try_cast(code as int) as n from @"),
    **seeded("safe_label", "a,1", "b,2", "select upper(code) as c, size::bigint as n from @"),
    "dbt_project.yml": (
        "{name: cases, profile: cases, vars: {days: 1, shift: 0}}",
        *("days: 1", "days: 5"),
    ),
    "models/sources.yml": ("sources: [{name: main, tables: [{name: parcels}, {name: scans}]}]",),
}
CASES = {path[7:-6] for path in FILES if path.endswith("_m.sql")}
SEEDED = {path[6:-9] for path in FILES if path.endswith("_seed.csv")}


def edited(text, *swaps):
    for old, new in zip(swaps[::2], swaps[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    return text


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    files = {path: each[0] for path, each in FILES.items()}
    project = Project(tmp_path_factory.mktemp("hidden"), files=files, name="cases", package=False)
    project.load(DATA).build()
    shutil.copytree(project.root / "target", project.root / "prod")
    assert project.cli("snapshot").code == 0
    project.write({path: edited(*each) for path, each in FILES.items()})
    assert project.dbt("compile").code == 0
    return project


def safe_cases(outcome):
    verdicts = by_case(outcome, CASES)
    return {name for name in CASES if verdicts[name] == "safe"}


def test_only_the_harmless_cases_are_safe(project):
    assert safe_cases(project.cli("plan")) == {name for name in CASES if name.startswith("safe")}


def test_a_plain_manifest_proves_no_more_than_it_holds(project):
    outcome = project.cli("plan", "--state", "prod")
    assert safe_cases(outcome) == {name for name in CASES - SEEDED if name.startswith("safe")}
    [finding] = outcome.findings("unseen_variable")
    assert finding["node"] == "model.cases.looks_back_m" and "`days`" in finding["message"]


def test_the_build_fails_on_each_value_that_is_raised(project):
    raised = {finding["node"] for finding in project.cli("plan").findings("unfit_value")}
    project.dbt("build")
    failed = {each.node.unique_id for each in project.last.result if each.status == "error"}
    assert failed - raised == {"model.cases.in_a_build_m", "model.cases.misspelled_m"}
    assert raised <= failed
