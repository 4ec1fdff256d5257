"""The hook as git runs it. test_install.py runs it through pre-commit."""

import subprocess
import sys

import pytest

from harness import Project, git

pytestmark = pytest.mark.slow
ORDERS = "select 1 as id, 2 as amount"
TOTALS = "select sum(amount) as amount from {{ ref('orders') }}"


def commit(folder, *words):
    author = ["-c", "user.name=dex", "-c", "user.email=dex@example.com", "-c", "commit.gpgsign=0"]
    command = ["git", *author, "commit", "-m", "Edit", *words]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    return done.returncode, " ".join(done.stderr.split())


def test_from_the_first_commit_on_in_a_subfolder(tmp_path):
    top = tmp_path / "repository"
    files = {"models/orders.sql": ORDERS, "models/totals.sql": TOTALS, "../.gitignore": "logs"}
    project = Project(top / "my dbt", files=files, package=False)
    git(project, "init", "..")
    hook = top / ".git" / "hooks" / "pre-commit"
    hook.write_text(f"#!/bin/sh\n'{sys.executable}' -c 'from dbt_dex.hook import main; main()'\n")
    hook.chmod(0o755)
    git(project, "add", "..")
    code, said = commit(top)
    assert code == 0 and "No commit was compared with" in said and "read 2 models" in said

    project.write({"scripts/load.py": "", "../other.sql": ""})
    git(project, "add", "..")
    assert commit(top) == (0, "No file of a dbt project differs from HEAD, so nothing was checked.")

    # In a linked worktree git sets GIT_DIR, and for `--all` it names an index of its own.
    git(project, "worktree", "add", tmp_path / "linked")
    project.root = tmp_path / "linked" / "my dbt"
    drafts = {"models/draft.sql": "select gone from {{ ref('orders') }}"}
    drafts["models/off.sql"] = "{{ config(enabled=false) }} select 1"
    project.write({"models/orders.sql": "select 1 as id", **drafts})
    code, said = commit(project.root, "--all")
    assert code == 1 and "broken_reference in totals.amount" in said
    assert "1 error" in said and "this commit leaves out" in said
