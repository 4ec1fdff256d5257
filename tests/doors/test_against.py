"""`--against` reads the merge base, and leaves the user's repository as it was."""

import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from dbt_dex.core.errors import DexError
from dbt_dex.core.git import baseline
from harness import Project

IGNORED = "target/\nlogs/\n.dex/\n*.duckdb*\n.user.yml\ndbt_packages/\npackage-lock.yml\n"


def git(folder, *words):
    who = ["-c", "user.name=dex", "-c", "user.email=dex@example.com"]
    command = ["git", "-C", str(folder), *who, *map(str, words)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def commit(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    git(folder, "add", "--all")
    git(folder, "commit", "--message", "Change")
    return git(folder, "rev-parse", "HEAD")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def repository(tmp_path):
    """A branch that left main, which has moved on since. Gives the folder and where they parted."""
    top = tmp_path / "repository"
    git(tmp_path, "init", "--initial-branch=main", top)
    base = commit(top, {"dbt/a.sql": "base", ".gitattributes": "dbt/a.sql export-ignore\n"})
    commit(top, {"dbt/colleague.sql": "later"})
    git(top, "switch", "--create", "work", base)
    commit(top, {"dbt/a.sql": "mine"})
    return top, base


@pytest.mark.parametrize(
    "variables",
    [
        {},
        {"GIT_INDEX_FILE": ".git/index"},
        {"GIT_INDEX_FILE": "{top}/.git/index", "GIT_DIR": "{top}/.git"},
        {"GIT_DIR": ".git", "GIT_WORK_TREE": "."},
        {"GIT_CONFIG_PARAMETERS": "'core.splitIndex=true' 'core.sparseCheckout=true'"},
    ],
)
def test_a_baseline_is_the_merge_base_and_writes_nothing(
    repository, tmp_path, monkeypatch, variables
):
    top, base = repository
    (top / "dbt/a.sql").write_text("not staged")
    before = contents(top)
    monkeypatch.chdir(top)
    for name, value in variables.items():
        monkeypatch.setenv(name, value.format(top=top))
    with baseline(top / "dbt", "main") as found:
        found.export(tmp_path / "out")
        assert (found.commit, found.top) == (base, top)
        assert found.git("diff", "--name-only", "--relative") == "a.sql"
    assert {p.name: text for p, text in contents(tmp_path / "out/dbt").items()} == {
        "a.sql": b"base"
    }
    assert contents(top) == before


def test_during_a_merge_the_other_side_is_no_change(repository):
    top, _ = repository
    git(top, "merge", "--no-commit", "main")
    with baseline(top, "main") as found:
        assert found.commit == git(top, "rev-parse", "main")


def test_a_missing_ref_or_history_names_the_fetch_that_brings_it(repository, tmp_path):
    top, _ = repository
    clone = tmp_path / "clone"
    git(tmp_path, "clone", "--depth=1", top.as_uri(), clone)
    for ref, advice in [
        ("origin/main", "git fetch origin main:refs/remotes/origin/main"),
        ("origin/main", "git fetch --unshallow"),
        ("main", "git fetch origin main:main"),
    ]:
        with pytest.raises(DexError, match=advice), baseline(clone, ref):
            pass
        git(clone, *advice.split()[1:], *([] if "shallow" in advice else ["--depth=1"]))
        if "unshallow" in advice:
            with baseline(clone, ref) as found:
                assert found.commit == repository[1]


def test_a_shallow_merge_commit_is_compared_with_its_parent(repository, tmp_path):
    top, _ = repository
    git(top, "merge", "--no-edit", "main")
    git(tmp_path, "clone", "--depth=1", "--no-single-branch", top.as_uri(), "clone")
    with baseline(tmp_path / "clone", "origin/main") as found:
        assert found.commit == git(top, "rev-parse", "main")


def test_a_commit_is_whole_after_a_hook_that_needs_the_baselines_packages(tmp_path):
    """The packages are edited, so the baseline's are installed: one beside it, and one by git."""
    for name in ("beside", "cloned"):
        git(tmp_path, "init", "--initial-branch=main", name)
        macro = f"{{% macro {name}() %}}1{{% endmacro %}}"
        commit(tmp_path / name, {"dbt_project.yml": f"name: {name}\n", "macros/m.sql": macro})
    top = tmp_path / "repository"
    git(tmp_path, "init", "--initial-branch=main", top)
    packages = "packages:\n  - local: ../beside\n"
    cloned = f"  - {{git: '{(tmp_path / 'cloned').as_uri()}', revision: main}}\n"
    project = Project(top, files={"packages.yml": packages}, package=False)
    assert project.dbt("deps").code == 0
    model = "select {{ beside.beside() }} as id, %d as n"
    commit(
        top, {".gitignore": IGNORED, "packages.yml": packages + cloned, "models/a.sql": model % 1}
    )
    git(top, "switch", "--create", "work")
    commit(top, {"packages.yml": packages, "models/earlier.sql": "select 1 as id"})
    words = [Path(sys.executable).with_name("dbt-dex"), "diff", "--against", "main", *project.flags]
    hook = top / ".git/hooks/pre-commit"
    hook.write_text(f"#!/bin/sh\n{shlex.join(map(str, words))} --format json > ../said.json\n")
    hook.chmod(0o755)
    (top / "models/a.sql").write_text(model % 2)
    refs = git(top, "for-each-ref", "--format=%(refname)"), sorted((top / ".git").iterdir())

    git(top, "commit", "--all", "--message", "Edit")

    assert '"status": "different"' in (tmp_path / "said.json").read_text()
    assert git(top, "diff", "--name-only", "HEAD~") == "models/a.sql"
    assert git(top, "show", "HEAD:models/a.sql") == model % 2
    assert git(top, "status", "--porcelain") == ""
    assert (
        git(top, "for-each-ref", "--format=%(refname)"),
        sorted((top / ".git").iterdir()),
    ) == refs
