"""The project as a user gets it: installed by pip and `dbt deps`, outside the checkout."""

import json
import os
import shutil
import subprocess
import venv

import pytest
import yaml

from harness import REPO, Project, git

pytestmark = pytest.mark.install

PINNED = ["--constraint", REPO / "constraints.txt"]
PLANTED = {
    ("near_unique_key", "seed.shop.raw_shipments"),
    ("row_fanout", "model.shop.daily_revenue"),
    ("row_loss", "model.shop.order_details"),
}


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of the files that a clone would have, as they are now."""
    root = tmp_path_factory.mktemp("repository") / "dbt-dex"
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=REPO, text=True).split("\0"):
        if (REPO / name).is_file():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPO / name, root / name)
    author = ["-c", "user.name=dex", "-c", "user.email=dex@example.com", "-c", "commit.gpgsign=0"]
    for words in (["init", "-b", "main"], ["add", "."], [*author, "commit", "-m", "All"]):
        subprocess.run(["git", *words], cwd=root, check=True, capture_output=True)
    return root


class User:
    """An empty Python environment, and a copy of the shop to work in."""

    def __init__(self, home, repository):
        venv.create(home / "venv", with_pip=True)
        self.programs = home / "venv" / "bin"
        self.shop = shutil.copytree(repository / "integration_tests", home / "my shop")

    def run(self, program, *words, code=0):
        environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTHON")}
        done = subprocess.run(
            [self.programs / program, *words],
            cwd=self.shop,
            env=environment | {"DBT_DISABLE_VERSION_CHECK": "1"},
            capture_output=True,
            text=True,
        )
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout

    def pip_install(self, *words):
        self.run("pip", "install", "--no-compile", *words)

    def deps(self, **package):
        (self.shop / "packages.yml").write_text(yaml.safe_dump({"packages": [package]}))
        self.run("dbt", "deps")

    def operation(self, command, **options):
        arguments = json.dumps({"format": "json", "fail_on": "never", **options})
        words = ["--quiet", "run-operation", f"dex_{command}", "--args", arguments]
        return json.loads(self.run("dbt", *words))

    def cli(self, *words, code=0):
        return json.loads(self.run("dbt-dex", *words, "--format", "json", code=code))


@pytest.fixture
def user(tmp_path, repository):
    return User(tmp_path, repository)


def errors(envelope):
    return {(f["rule"], f["node"]) for f in envelope["findings"] if f["severity"] == "error"}


def assert_both_doors_work(user):
    assert errors(user.operation("check")) == PLANTED
    [orders] = user.cli("mutate", "--select", "orders", "--max-mutants", "6")["data"]["models"]
    assert {mutant["status"] for mutant in orders["mutants"]} == {"killed", "survived"}
    report = user.shop / user.cli("docs")["data"]["report"]
    assert "row_fanout" in report.read_text() and "data-svg=" in report.read_text()


def test_the_readmes_steps_and_then_a_git_url(user, repository):
    user.pip_install(*PINNED, "dbt-duckdb")
    user.deps(git=repository.as_uri(), revision="main")
    user.run("dbt", "build")
    assert errors(user.operation("profile")) == {("near_unique_key", "seed.shop.raw_shipments")}
    advice = user.run("dbt", "run-operation", "dex_check", code=1)
    assert "pip install ./dbt_packages/dex" in advice

    user.pip_install("./dbt_packages/dex")
    assert_both_doors_work(user)

    user.run("pip", "uninstall", "--yes", "dbt-dex")
    user.pip_install(f"git+{repository.as_uri()}")
    user.deps(local=str(repository))
    assert errors(user.operation("check")) == errors(user.cli("check", code=1)) == PLANTED


def test_a_wheel_on_dbt_core_1_12(user, repository, tmp_path):
    user.run("pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, repository)
    [wheel] = tmp_path.glob("*.whl")
    # As a source package, dbt's new parser downloads a program while it installs.
    only_wheels = ["--only-binary", "dbt-core-experimental-parser"]
    user.pip_install(*only_wheels, wheel, "dbt-core==1.12.0", "dbt-duckdb==1.12.0")
    user.deps(local=str(repository))
    user.run("dbt", "build")
    assert_both_doors_work(user)


def test_an_environment_of_its_own(user, repository, tmp_path):
    """Another environment's dbt builds. The static commands need none here, and the rest do."""
    shop = Project.shop(tmp_path / "built")
    user.shop = shop.root
    user.pip_install(*PINNED, repository)
    assert not (user.programs / "dbt").exists()
    user.cli("snapshot")
    assert user.cli("plan")["data"]["verdict"] == "safe"
    assert user.cli("lineage")["data"]["edges"] and user.cli("contracts")["data"]["models"]
    assert "adapter" in user.cli("rows", code=2)["notes"][0]

    user.pip_install(*PINNED, "dbt-duckdb")
    assert errors(user.cli("check", code=1)) == PLANTED


def test_the_package_parses_under_dbt_2(user, repository):
    user.pip_install("dbt==2.0.0rc196")
    user.deps(local=str(repository))
    user.run("dbt", "parse", "--vars", "{dex_models: true}")
    manifest = json.loads((user.shop / "target" / "manifest.json").read_text())
    assert manifest["metadata"]["dbt_version"].startswith("2.")
    assert "macro.dex.dex_profile" in manifest["macros"]
    assert "model.dex.dex_findings" in manifest["nodes"]


def test_the_hook_runs_from_a_clone(user, repository, tmp_path, monkeypatch):
    monkeypatch.setenv("PRE_COMMIT_HOME", str(tmp_path / "hooks"))
    monkeypatch.setenv("PIP_NO_COMPILE", "0")  # which is how pip spells --no-compile
    user.pip_install("pre-commit")
    user.shop = (top := tmp_path / "work")
    orders = "select id, amount from {{ source('raw', 'orders') }}"
    files = {
        "models/raw.yml": {"sources": [{"name": "raw", "tables": [{"name": "orders"}]}]},
        "models/orders.sql": orders,
        "models/totals.sql": "select sum(amount) as amount from {{ ref('orders') }}",
    }
    project = Project(top / "my dbt", files=files, package=False)
    project.write({"profiles.yml": None})
    subprocess.run(["git", "init"], cwd=top, check=True, capture_output=True)
    git(project, "add", ".")
    git(project, "commit", "-m", "Start")
    project.write({"models/orders.sql": orders.replace(", amount", "")})
    git(project, "add", ".")
    project.write({"models/orders.sql": orders})  # the mend is not staged
    said = user.run("pre-commit", "try-repo", repository, code=1)
    assert "broken_reference in totals.amount" in said and "No data was read" in said
