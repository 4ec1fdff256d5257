"""One verdict: causes, the first screen, the accepted baseline and pull requests."""

import json
import re

import pytest

from dbt_dex.commands.rows import command as rows
from dbt_dex.core.progress import progress, showing
from harness import Project, git

TABLES = """
create table customers as select i as id, 'p' || i || '@example.com' as email,
  null::varchar as phone, 'k' || i as badge from range(1, 41) t(i);
create table orders as select i as id, 1 + i % 44 as customer_id, 1 + i % 5 as shop_id,
  null::bigint as refund_id, i * 1.5 as amount from range(1, 201) t(i);
create table shops as select i as id, 'r' || i as region from range(1, 4) t(i);
create table refunds (id bigint, order_id bigint, email varchar);
"""
KNOWN = (
    "select o.id as order_id, o.amount, c.email from {{ ref('stg_orders') }} o\n"
    "join {{ ref('stg_customers') }} c on c.customer_id = o.customer_id"
)
SPEND = "select customer_id, sum(amount) as spent from {{ ref('stg_orders') }} group by 1"
BADGE = {"name": "badge", "config": {"tags": ["pii"]}}
SOURCES = [{"name": name} for name in ("orders", "shops", "refunds")]
FILES = {
    ".gitignore": "target\nlogs\n*.duckdb*\ndbt_packages\n.user.yml\n",
    "models/sources.yml": {
        "sources": [
            {"name": "main", "tables": [*SOURCES, {"name": "customers", "columns": [BADGE]}]}
        ],
        "exposures": [
            {"name": "crm", "type": "application", "owner": {"name": "Sales"}}
            | {"depends_on": ["ref('known_orders')"]}
        ],
    },
    "models/stg_customers.sql": "select id as customer_id, email, phone, badge as pass"
    " from {{ source('main', 'customers') }}",
    "models/stg_orders.sql": "select id, customer_id, shop_id, amount from {{ source('main', 'orders') }}",
    "models/stg_refunds.sql": "select * from {{ source('main', 'refunds') }}",
    "models/refunded.sql": "select o.id, r.id as refund_id from {{ ref('stg_orders') }} o"
    " join {{ ref('stg_refunds') }} r on r.id = o.id",
    "models/known_orders.sql": KNOWN,
    "models/spend.sql": SPEND,
}
SCHEMAS = {"dev": "main", "slim": "slim", "full": "whole"}
PULL_REQUESTS = {
    "refactoring": {
        "models/known_orders.sql": "with people as (select * from {{ ref('stg_customers') }}),"
        " sales as (select * from {{ ref('stg_orders') }}) select sales.id as order_id, amount,"
        " email from sales inner join people using (customer_id)"
    },
    "reformatting": {"models/known_orders.sql": "-- known\n\n" + KNOWN.replace(" on ", "\n ON ")},
    "moved file": {"models/known_orders.sql": None, "models/marts/known_orders.sql": KNOWN},
    "lossy join": {
        "models/known_orders.sql": KNOWN.replace("c.email", "c.email, s.region")
        + " join {{ source('main', 'shops') }} s on s.id = o.shop_id"
    },
    "dropped column": {
        "models/stg_orders.sql": FILES["models/stg_orders.sql"].replace(", amount", "")
    },
    "fix": {"models/known_orders.sql": KNOWN.replace("join", "left join")},
}


def items(text):
    found = re.findall(r"(?m)^(?:NEW |WORSE )?(?:ERROR|WARN|INFO) .*(?:\n  .*)*", text)
    return [" ".join(item.split()) for item in found]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("check"), files=FILES).load(TABLES).build()
    project.first = project.cli("check")
    project.screen = project.cli("check", format="text").out
    git(project, "init", "-b", "main")
    project.started = " ".join(project.cli("init", format="text").out.split())
    git(project, "add", ".")
    git(project, "commit", "-m", "All")
    return project


@pytest.fixture
def branch(project):
    yield project
    git(project, "checkout", ".")
    git(project, "clean", "-fd", "models")


def causes(outcome, rule):
    return {
        (f["node"].split(".")[-1], f["column"]): f["cause"].replace(".sample", "")
        for f in outcome.findings(rule)
    }


def test_pii_is_one_cause_at_the_column_where_it_enters(project):
    found = causes(project.first, "pii")
    copies = [("customers", "email"), ("stg_customers", "email"), ("known_orders", "email")]
    assert {found[copy] for copy in copies} == {"pii:source.main.customers.email"}
    [item] = [each for each in items(project.screen) if "customers.email" in each]
    assert "known_orders.email" in item and "it reaches: crm." in item


def test_a_tagged_column_is_inventory_and_its_untagged_copy_is_the_finding(project):
    found = causes(project.first, "pii")
    assert ("customers", "badge") not in found
    assert found["stg_customers", "pass"] == "pii:model.stg_customers.pass"


def test_no_claim_without_a_value(project):
    levels = {(f["column"], f["severity"]) for f in project.first.findings("pii")}
    assert ("phone", "info") in levels and ("phone", "warn") not in levels
    assert ["refund_id"] not in [join["columns"] for join in project.first.data["joins"]]
    assert project.first.findings("columns_not_checked") == []


def test_an_empty_source_is_one_item_with_all_that_follows_from_it(project):
    empty = "empty_object:source.main.refunds"
    assert set(causes(project.first, "empty_object").values()) == {empty}
    assert causes(project.first, "row_loss")["refunded", None] == empty
    assert len([each for each in items(project.screen) if "refunds" in each]) == 1


def test_wrong_numbers_come_first_and_the_rest_is_counted(project):
    first, *rest = items(project.screen)
    assert first.startswith("ERROR row_loss in known_orders")
    assert any(each.startswith("WARN pii in ") for each in rest)
    assert project.screen.startswith("== dbt-dex: The check failed: ")
    assert project.screen.count("dbt-dex explain") == 1
    assert project.first.code == 1 and all(f["new"] for f in project.first.json["findings"])
    assert "`dbt-dex check --all`" in project.screen and len(project.screen.splitlines()) <= 60


@pytest.mark.parametrize("name", PULL_REQUESTS)
def test_only_a_harmful_pull_request_fails(branch, name):
    branch.write(PULL_REQUESTS[name])
    outcome = branch.cli("check", "--against", "main", format="text")
    cause = {
        "lossy join": "NEW ERROR row_loss in known_orders",
        "dropped column": "NEW ERROR broken_reference in ",
    }.get(name)
    assert outcome.code == bool(cause), outcome.out + outcome.err
    assert "safe" not in outcome.out
    assert ("--> models/spend.sql:1:" in outcome.out) == (name == "dropped column")
    if name in ("refactoring", "reformatting"):
        assert "as proven the same: 1 model." in " ".join(outcome.out.split())
    cause = cause or {"fix": "NEW WARN rows_changed in known_orders"}.get(name)
    assert items(outcome.out)[0].startswith(cause) if cause else items(outcome.out) == []
    assert ("Fixed: row_loss in known_orders." in " ".join(outcome.out.split())) == (name == "fix")


def test_a_change_of_a_variable_or_a_local_package_is_reached(tmp_path):
    files = {
        "dbt_project.yml": {"name": "sample", "profile": "sample", "vars": {"least": 0}},
        "packages.yml": {"packages": [{"local": "../lib"}]},
        "../lib/dbt_project.yml": {"name": "lib"},
        "../lib/macros/m.sql": "{% macro picked() %}i, 1 as one{% endmacro %}",
        "models/by_var.sql": "select i from range(9) t(i) where i >= {{ var('least') }}",
        "models/by_macro.sql": "select {{ lib.picked() }} from range(9) t(i)",
        "models/reader.sql": "select one from {{ ref('by_macro') }}",
        "models/apart.sql": "select 1 as id",
    }
    (tmp_path / "p").mkdir()
    project = Project(tmp_path / "p", files=files, package=False)
    project.dbt("deps")
    project.build()
    git(project, "init", "-b", "main", "..")
    git(project, "add", "../lib", "models", "dbt_project.yml", "packages.yml")
    git(project, "commit", "-m", "All")
    project.write({"dbt_project.yml": files["dbt_project.yml"] | {"vars": {"least": 2}}})
    project.write({"../lib/macros/m.sql": "{% macro picked() %}i{% endmacro %}"})
    outcome = project.cli("check", "--against", "main")
    checked = {model["node"].split(".")[-1] for model in outcome.data["rows"]["models"]}
    assert checked == {"by_var", "by_macro", "reader"}
    assert [f["node"] for f in outcome.findings("broken_reference")] == ["model.sample.reader"]


def test_readers_are_checked_again_unless_rows_and_keys_stay(tmp_path):
    ranked = "select distinct on (i) i as code, i * 2 as rate from range(9) t(i) order by i"
    files = {
        "models/codes.sql": "select i as code, i * 2 as rate from range(9) t(i)",
        "models/rates.sql": "select code, max(rate) as rate from {{ ref('codes') }} group by code",
        "models/sales.sql": ranked.replace("rate", "amount"),
        "models/priced.sql": "select s.code, amount * rate as price from {{ ref('sales') }} s"
        " left join {{ ref('rates') }} r on r.code = s.code",
    }
    project = Project(tmp_path, files=files, package=False).build()
    git(project, "init", "-b", "main")
    git(project, "add", "models", "dbt_project.yml")
    git(project, "commit", "-m", "All")

    def spared(sql):
        project.write({"models/rates.sql": sql})
        data = project.cli("check", "--against", "main").data
        checked = {m["node"] for part in ("rows", "hazards") for m in data[part]["models"]}
        assert ("model.sample.priced" in checked) != bool(data["below_refactorings"])
        assert ("model.sample.rates" in checked) != bool(data["proven_refactorings"])
        return data["diff"]["summary"]["same"], data["below_refactorings"]

    assert spared(f"from ({files['models/rates.sql']}) r") == (1, ["model.sample.priced"])
    assert spared("select code, rate from {{ ref('codes') }}") == (1, [])
    assert spared(files["models/rates.sql"].replace("max(", "-max(")) == (0, [])


def test_a_slim_run_finds_what_a_full_build_finds(branch):
    def found(outcome):
        assert outcome.code == 1, outcome.err
        fields = ("rule", "node", "column", "severity", "new", "cause", "share")
        return [[f.get(name) for name in fields] for f in outcome.json["findings"]]

    branch.dbt("compile", "--target-path", str(branch.root / "target/prod"))
    branch.profile(**{n: branch.output | {"schema": s} for n, s in SCHEMAS.items()})
    branch.write(PULL_REQUESTS["lossy join"])
    slim = ["--defer", "--state", str(branch.root / "target/prod"), "--target", "slim"]
    branch.build("--select", "state:modified+", *slim).build("--target", "full")
    whole = found(branch.cli("check", "--against", "main", "--target", "full"))
    assert {"row_loss", "pii"} <= {rule for rule, *_ in whole}
    assert found(branch.cli("check", "--against", "main", *slim)) == whole
    measured = [each for each in whole if each[0] != "rows_changed"]
    assert found(branch.cli("check", "--select", "state:modified+", *slim)) == measured != whole
    branch.sql("create view slim.stg_customers as from main.stg_customers limit 1")
    local, favoured = (
        branch.cli("rows", "-s", "known_orders", *slim, *more).findings("row_loss")
        for more in ([], ["--favor-state"])
    )
    branch.sql("drop schema slim cascade; drop schema whole cascade")
    assert local[0]["share"] > 0.9 > favoured[0]["share"]


def test_dbts_own_flags(branch):
    staged = {"method": "fqn", "value": "stg_orders", "children": True}
    definition = {"union": [staged, "stg_refunds", {"exclude": [{"fqn": "spend"}]}]}
    branch.write({"selectors.yml": {"selectors": [{"name": "mine", "definition": definition}]}})
    flags = ["--selector", "mine", "-q", "--threads", 1, "--no-partial-parse"]
    outcome = branch.cli("rows", *flags)
    listed = branch.dbt("ls", "--selector", "mine", "--resource-type", "model", "-q").out.split()
    assert "Did you mean `mine`?" in branch.cli("rows", "--selector", "mien").err
    branch.write({"selectors.yml": None})
    assert [model["node"] for model in outcome.data["models"]] == [f"model.{n}" for n in listed]
    assert len(listed) == 4 and "dex:" not in outcome.err


def test_ctrl_c_shows_what_is_known_so_far(project, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(rows, "check_models", interrupt)
    outcome = project.cli("check")
    assert (outcome.code, outcome.json["status"]) == (2, "error")
    assert outcome.findings("empty_object") and "Interrupted" in outcome.notes


def test_a_terminal_gets_a_bar(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    with showing(quiet=False):
        for step in range(1, 6):
            progress("profiling [b]", step, 9)
    shown = capsys.readouterr().err
    assert "profiling [b]" in shown and "━" in shown and re.search(r"\d:\d\d", shown)


def test_other_row_counts_are_accepted_until_they_are_much_worse(project):
    project.sql("insert into orders select 200 + i, 1 + i, 1, null, 1 from range(1, 47) t(i)")
    same = project.cli("check", "--select", "known_orders")
    project.sql("update orders set customer_id = 99 where id > 200")
    project.sql("insert into orders select 300 + i, 99, 1, null, 1 from range(200) t(i)")
    worse = project.cli("check", "--select", "known_orders")
    project.sql("delete from orders where id > 200")
    assert (same.code, same.data["fixed"], worse.code) == (0, [], 1)
    assert [(f["new"], f["worse"]) for f in worse.findings("row_loss")] == [(True, True)]


def test_a_narrowed_accept_keeps_the_rest_and_the_file_is_stable(branch):
    path = branch.root / "dex_accepted.json"
    before = path.read_text()
    assert len(before.splitlines()) == len(json.loads(before)["findings"]) + 2
    assert branch.cli("check", "--accept", "--select", "known_orders").code == 0
    assert path.read_text() == before
    path.write_text(before.replace('"findings": [', '"findings": [\n<<<<<<< HEAD'))
    outcome = branch.cli("check")
    assert outcome.code == 2 and "dex_accepted.json is damaged" in outcome.err


def test_the_gate_and_the_ci_formats_honour_the_baseline(project):
    project.build("--select", "package:dex", "--vars", "{dex_models: true}")
    assert project.sql("select bool_or(is_new), count(*) > 5 from main_dex.dex_findings") == [
        (False, True)
    ]
    assert "::" not in project.cli("rows", format="github").out


def test_sarif_describes_its_rules_and_leaves_out_what_is_waived(branch):
    def sarif(**settings):
        return json.loads(branch.cli("rows", format="sarif", settings=settings).out)

    def prints(document):
        return {str(result["partialFingerprints"]) for result in document["runs"][0]["results"]}

    whole = sarif(rules_url="https://example.com/rules")
    [rule] = whole["runs"][0]["tool"]["driver"]["rules"]
    assert whole["$schema"] and rule["helpUri"] == "https://example.com/rules#row_loss"
    for result in whole["runs"][0]["results"]:
        region = result["locations"][0]["physicalLocation"]["region"]
        assert set(region) == {"startLine", "startColumn", "endLine", "endColumn"}
    assert "drops driving rows" in rule["fullDescription"]["text"]
    branch.write(PULL_REQUESTS["refactoring"])
    waived = sarif(waivers=[{"rule": "row_loss", "node": "refunded", "reason": "None yet"}])
    assert prints(waived) < prints(whole) and len(prints(waived)) == 1


def test_sarif_gives_a_finding_without_columns_its_whole_line(project):
    [run] = project.cli("profile", format="sarif").json["runs"]
    assert run["results"]
    for result in run["results"]:
        place = result["locations"][0]["physicalLocation"]
        lines = (project.root / place["artifactLocation"]["uri"]).read_text().splitlines()
        region = place["region"]
        assert 1 <= region["startColumn"] < region["endColumn"]
        assert region["endColumn"] <= len(lines[region["endLine"] - 1]) + 1


def test_init_writes_a_workflow_and_overwrites_nothing(project):
    assert re.search(r"That includes \d+ errors?: .*row_loss in known_orders", project.started)
    workflow = (project.root / ".github/workflows/dbt-dex.yml").read_text()
    assert "dbt-duckdb==" in workflow and "dbt-dex check --against" in workflow
    again = project.cli("init").data
    assert again["written"] == [] and len(again["kept"]) == 2
    assert all(path in project.started for path in again["kept"])


def test_init_takes_the_last_check_only_of_the_same_project(tmp_path):
    files = {"models/people.sql": "select i as id, i || '@example.com' as email from range(9) t(i)"}
    project = Project(tmp_path, files=files, package=False).build()
    git(project, "init", "-b", "main")
    baseline = project.root / "dex_accepted.json"
    project.cli("check", "--accept")
    accepted = baseline.read_text()

    def reuses(*flags):
        baseline.unlink()
        text = project.cli("init", *flags, format="text").out
        assert baseline.read_text() == accepted and '"pii"' in accepted
        return "those of the check at" in " ".join(text.split())

    assert reuses()
    project.write({"models/people.sql": files["models/people.sql"] + " where i >= 0"})
    assert not reuses()
    assert not reuses("--vars", "{dex_row_tolerance: 0.5}")
