"""The workflow that `init` writes, linted, and run on fresh clones of merge commits.

dbt and dbt-dex are real unless a test says otherwise. `pip` only records what it is asked for.
"""

import json
import re
import shlex
import subprocess
from dataclasses import replace

import pytest

from actions import BOT, Job
from dbt_dex.commands.init.environment import EnvVariables
from dbt_dex.commands.init.workflow import Workflow
from harness import REPO, Project, git

pytestmark = pytest.mark.workflow

FOLDER = "it's: a $shop #1"
KEY = "two\nlines, with 'quotes' and $(words)"
ORDERS = """select i as id, i % {{ env_var('SHOPS', '4') }} as shop_id
from range({{ env_var("ORDERS") }}) t(i)"""
SALES = "select o.id, s.region from {{ ref('orders') }} o left join {{ ref('shops') }} s using (shop_id)"
FILES = {
    "../.gitignore": "target\nlogs\n*.duckdb*\ndbt_packages\n.user.yml\n.dex\nprofiles.yml\n",
    "dbt_project.yml": {
        "name": "sample",
        "profile": "sample",
        "macro-paths": ["code"],
        "models": {
            "+materialized": "table",
            "sample": {"+enabled": "{{ env_var('USED') | as_bool }}"},
        },
        "vars": {"label": "{{ env_var('label', 'none') }}"},
    },
    "code/unused.sql": "{% macro unused(x) %}{{ env_var( 'KEY', ) }}{{ env_var('ON_' ~ x) }}"
    "{{ env_var('GITHUB_SHA') }}{{ env_var('PR_NUMBER') }}{% endmacro %}",
    "models/orders.sql": ORDERS,
    "models/shops.sql": "select i as shop_id, i % 2 as region from range(3) t(i)",
    "models/sales.sql": SALES,
}
CHANGES = {
    "harmless": {"models/sales.sql": SALES.replace("s.region", "s.region, o.shop_id")},
    "lossy": {"models/sales.sql": SALES.replace("left join", "join")},
    "damaged": {"dex_accepted.json": "<<<<<<< HEAD"},
    "breaking": {"models/shops.sql": "select i as shop_id from range(3) t(i)"},
}
PASSED = "### dbt-dex: The check passed"
WRITES_A_PASS = f'echo "{PASSED}" > "$RUNNER_TEMP/report.md"'
LINKS_THE_PACKAGE = f"mkdir -p dbt_packages; ln -sfn {shlex.quote(str(REPO))} dbt_packages/dex"
"""In place of dbt, where a test needs no more of it than `dbt deps` gives."""
OTHERS = [
    {"id": 0, "user": {"login": "ada"}, "body": "<!-- dbt-dex -->\nI copied this."},
    {"id": 1, "user": {"login": BOT}, "body": "Another workflow quotes <!-- dbt-dex -->"},
]
EARLIER = {"id": 2, "user": {"login": BOT}, "body": "<!-- dbt-dex -->\nThe check passed"}
LAST = {"id": 3, "user": {"login": BOT}, "body": "Coverage is 90%."}


def commit_of(project, ref):
    return subprocess.check_output(["git", "rev-parse", ref], cwd=project.root, text=True).strip()


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """A project below the top of its repository, with a merge commit for each change."""
    top = tmp_path_factory.mktemp("origin")
    project = Project(top / FOLDER, files=FILES)
    project.output["path"] = str(top / "wh.duckdb")
    other = {"outputs": {"dev": {"password": "{{ env_var('OF_ANOTHER_PROJECT') }}"}}}
    output = project.output | {"threads": "{{ env_var('THREADS', '1') | as_number }}"}
    own = {"target": "dev", "outputs": {"dev": output}}
    project.write({"profiles.yml": {"sample": own, "other": other}})
    git(project, "init", "-b", "main", "..")
    path = top / ".github/workflows/dbt-dex.yml"
    manifest = shlex.quote(str(project.root / "target/manifest.json"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ORDERS", "40")
        patch.setenv("USED", "True")
        project.build()
        fetch = f'test -n "$TOKEN" # ${{{{ github.token }}}}\ncp {manifest} prod-artifacts'
        project.cli("init", "--fetch-manifest", fetch)
        project.slim = path.read_text()
        path.unlink()
        project.said = " ".join(project.cli("init", format="text").out.split())
    project.workflow = path.read_text()
    git(project, "add", "..")
    git(project, "commit", "-m", "All")
    for name, files in CHANGES.items():
        git(project, "checkout", "-b", name, "main")
        project.write(files)
        git(project, "commit", "-am", name)
        git(project, "checkout", "-b", f"merge-{name}", "main")
        git(project, "merge", "--no-ff", "--no-edit", name)
    # As before a re-run, main moves on after the merges.
    git(project, "checkout", "main")
    project.write({"models/later.sql": "select 1 as id"})
    git(project, "add", "..")
    git(project, "commit", "-m", "Later")
    return project


@pytest.fixture
def run(shop, tmp_path):
    """Gives the job, with the text of our comment. All other comments must stay as they were."""
    output = shop.output | {"path": "wh.duckdb"}
    secrets = {"secrets.KEY": KEY, "vars.ORDERS": "40", "vars.USED": "True", "secrets.TOKEN": "t"}
    secrets["secrets.DBT_PROFILES_YML"] = json.dumps(
        {"sample": {"target": "ci", "outputs": {"ci": output}}}
    )

    def run(change, workflow=None, given=None, earlier=True, newest=None, stop_at=None, **programs):
        head, github = commit_of(shop, change), tmp_path / "github.json"
        before = [*OTHERS, EARLIER, LAST] if earlier else OTHERS
        github.write_text(json.dumps({"head": {"sha": newest or head}, "comments": before}))
        context = {
            "github.sha": commit_of(shop, f"merge-{change}"),
            "github.repository": "our/shop",
            "github.actor": "ada",
            "github.event.number": "7",
            "github.event.pull_request.head.sha": head,
            "github.event.pull_request.head.repo.full_name": "our/shop",
        }
        programs = {"pip": 'echo "pip $*"'} | {n.replace("_", "-"): s for n, s in programs.items()}
        job = Job(
            tmp_path / "runner", shop.root.parent, context | secrets | (given or {}), programs
        )
        job.run(workflow or shop.workflow, github, stop_at)
        after = json.loads(github.read_text())["comments"]
        job.comment = after.pop(2)["body"]
        assert after == [each for each in before if each != EARLIER]
        return job

    return run


def test_init_names_the_secrets_of_the_whole_project(shop):
    assert "Add these repository secrets: KEY, ORDERS, USED, DBT_PROFILES_YML." in shop.said
    assert "if you add them: SHOPS, THREADS, label." in shop.said
    assert "does not set: GITHUB_SHA, a name that unused.sql computes." in shop.said


def test_every_form_passes_actionlint_and_shellcheck(shop, tmp_path):
    subprocess.run(["shellcheck", "--version"], check=True)  # else actionlint goes on without it
    (tmp_path / "profiles.yml").touch()
    (tmp_path / "ci").mkdir()
    (tmp_path / "ci/profiles.yml").touch()
    subprocess.run("git init -q && git add ci", shell=True, cwd=tmp_path, check=True)
    root = tmp_path / "${{ odd }}: 'é'"
    plain = Workflow(tmp_path, root, tmp_path, "duckdb", "2.0.0", True, EnvVariables(), None)
    tracked = replace(plain, profiles=tmp_path / "ci", budget=100)
    assert tracked.has_profile and not plain.has_profile
    comment = shop.workflow.split("SCRIPT")[1].removeprefix("'")
    subprocess.run(["shellcheck", "--shell=bash", "-"], input=comment, text=True, check=True)
    for text in (shop.workflow, shop.slim, plain.text(), tracked.text()):
        subprocess.run(["actionlint", "-"], input=text, text=True, cwd=tmp_path, check=True)


def test_a_harmless_change_passes_against_the_base_that_it_was_merged_with(run):
    job = run("harmless", earlier=False)
    assert (job.name, job.failed) == ("check", []), job.log
    assert job.summary.startswith(PASSED) and job.summary in job.comment
    assert "sales" in job.summary and "later" not in job.summary
    assert job.environment["KEY"] == KEY and "SHOPS" not in job.environment
    assert "pip install ./dbt_packages/dex" in job.log


def test_a_slim_build_of_a_lossy_change_fails(run, shop):
    # Production and CI share a warehouse, so the unchanged models are there in another schema.
    output = shop.output | {"schema": "ci"}
    profile = json.dumps({"sample": {"target": "ci", "outputs": {"ci": output}}})
    job = run("lossy", shop.slim, {"secrets.DBT_PROFILES_YML": profile})
    assert job.failed == ["Check the change"], job.log
    assert "The check failed" in job.comment and "row_loss" in job.comment.replace("\\", "")
    built = shop.sql("select table_name from information_schema.tables where table_schema = 'ci'")
    assert built == [("sales",)]


@pytest.mark.parametrize(
    ("failed", "says", "how"),
    [
        (["Check the change"], "not checked", {"dbt_dex": "kill -9 $$"}),
        (["Check the change"], "not checked", {"dbt_dex": f"{WRITES_A_PASS}; exit 2"}),
        (["Build"], "the build failed", {"dbt": '[ "$1" = deps ]', "dbt_dex": WRITES_A_PASS}),
        (["Install"], "not checked", {"pip": "exit 1"}),
        (["Write the profile"], "not checked", {"given": {"secrets.DBT_PROFILES_YML": ""}}),
        ([], "no result", {"stop_at": "Install"}),
    ],
)
def test_no_way_of_stopping_leaves_a_pass(run, failed, says, how):
    job = run("harmless", **{"dbt": "true", **how})
    assert job.failed == failed, job.log
    assert says in job.comment and "passed" not in job.comment


def test_a_real_crash_leaves_no_pass(run):
    job = run("damaged", dbt=LINKS_THE_PACKAGE)
    assert job.failed == ["Check the change"] and "dex_accepted.json is damaged" in job.log
    assert "not checked" in job.summary and job.summary in job.comment


def test_a_command_that_fetches_no_manifest_is_told_so(run, shop):
    job = run("harmless", shop.slim, dbt="true", cp="true")
    assert job.failed == ["Fetch production's manifest"] and "must write prod-artifacts" in job.log


def test_a_re_run_of_an_old_commit_leaves_the_newer_comment(run):
    job = run("harmless", newest="0" * 40, dbt="true", dbt_dex=WRITES_A_PASS)
    assert job.failed == [] and job.comment == EARLIER["body"]


def test_a_fork_is_checked_without_secrets(run, shop):
    assert not re.search(r"secrets\.|vars\.|token", shop.slim.split("check-without-data:")[1])
    job = run("harmless", given={"github.event.pull_request.head.repo.full_name": "her/shop"})
    assert (job.name, job.failed) == ("check-without-data", []), job.log
    assert "No data was read" in job.summary and "passed" not in job.summary
    assert job.comment == EARLIER["body"] and not list(job.workspace.rglob("*.duckdb"))


def test_the_job_without_secrets_fails_on_what_the_sql_shows(run):
    job = run("breaking", given={"github.actor": "dependabot[bot]"}, dbt=LINKS_THE_PACKAGE)
    assert (job.name, job.failed) == ("check-without-data", ["Check the change"]), job.log
    assert "The check failed" in job.summary and "region" in job.summary
