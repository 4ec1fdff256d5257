"""The skill for coding agents: where `init` puts it, and that what it teaches exists."""

import re
import shlex

import pytest
import yaml

from dbt_dex.cli import group
from dbt_dex.commands.init.skill import NAME, skill_paths, skill_text
from harness import REPO


@pytest.mark.parametrize(
    ("signs", "provider", "folders"),
    [
        ([], None, []),
        (["CLAUDE.md"], None, [".claude"]),
        (["AGENTS.md", "shop/CLAUDE.md"], None, [".agents", "shop/.claude"]),
        ([], "cursor", ["shop/.agents"]),
        (["CLAUDE.md"], ["claude", "codex"], ["shop/.agents", ".claude"]),
    ],
)
def test_it_goes_where_the_projects_agents_look(tmp_path, signs, provider, folders):
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop/dbt_project.yml").write_text(yaml.dump({"flags": {"ai_provider": provider}}))
    for sign in signs:
        (tmp_path / sign).touch()
    expected = [tmp_path / each / "skills" / NAME / "SKILL.md" for each in folders]
    assert skill_paths(tmp_path, tmp_path / "shop") == expected


def test_its_commands_and_flags_exist():
    text, commands = skill_text(), group().commands
    assert yaml.safe_load(text.split("---")[1])["name"] == NAME
    calls = re.findall(r"(?m)(?:^ +|`)dbt-dex ([^`\n]+)", text)
    assert len(calls) >= 5
    for name, *words in map(shlex.split, calls):
        commands[name].make_context(name, words)
    flags = {flag for each in commands.values() for param in each.params for flag in param.opts}
    assert set(re.findall(r"--[a-z][a-z-]+", text)) <= flags


def test_the_package_has_no_skill_that_dbt_deps_would_warn_of():
    assert not (REPO / "skills").exists()
    assert "skill-paths" not in yaml.safe_load((REPO / "dbt_project.yml").read_text())
