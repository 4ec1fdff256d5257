"""The README and the docs: links lead somewhere, and commands exist as they are written."""

import re
import shlex

import pytest
import yaml

from dbt_dex import cli
from dbt_dex.core.settings import read_settings
from dbt_dex.runner.commands import COMMANDS
from harness import REPO

PAGES = [
    *sorted(REPO.glob("*.md")),
    REPO / "integration_tests/README.md",
    *sorted(REPO.glob("docs/*.md")),
]
TEXT = "\n".join(page.read_text() for page in PAGES)
FENCE = re.compile(r"(?ms)^```(\w*)\n(.*?)^```")


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", FENCE.sub("", page.read_text()))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def shown(program):
    """The words after `program`, wherever a code block or inline code runs it."""
    code = [body for _, body in FENCE.findall(TEXT)] + re.findall("`(.*?)`", FENCE.sub("", TEXT))
    lines = re.findall(rf"(?m)(?:^|^\$ |&& |run: ){program} (.*?)(?= &&|$)", "\n".join(code))
    assert lines
    return [shlex.split(line, comments=True) for line in lines]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPO)))
def test_relative_links_resolve(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+://)(.*?)\)", FENCE.sub("", page.read_text())):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_command_lines_name_real_commands_and_options():
    commands = cli.group().commands
    for name, *words in shown("dbt-dex"):
        if name not in ("--help", "--version"):
            given = commands[name].make_context(name, words).params
            if name in COMMANDS:
                COMMANDS[name].read_options({key: given[key] for key in COMMANDS[name].options})
    for macro, *words in shown("dbt(?: --quiet)? run-operation"):
        given = yaml.safe_load(words[words.index("--args") + 1]) if "--args" in words else {}
        assert macro.startswith("dex_")
        COMMANDS[macro.removeprefix("dex_")].read_options(given)
    targets = re.findall(r"(?m)^([\w-]+):", (REPO / "Makefile").read_text())
    assert {word for words in shown("make") for word in words if "=" not in word} <= set(targets)


def test_each_option_is_in_its_commands_section_or_among_the_shared_ones():
    options = (REPO / "docs/commands.md").read_text().partition("## Options")[2]
    shared, *parts = re.split(r"(?m)^### (.*)", options)
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    for name, command in COMMANDS.items():
        text = sections[name] + shared
        assert [option for option in command.options if f"- `{option}`" not in text] == [], name


def test_the_manual_is_short():
    pages = [REPO / "README.md", *REPO.glob("docs/*.md")]
    assert sum(len(page.read_text().split()) for page in pages if page.name != "rules.md") < 15600


def test_the_readme_leads_to_every_page():
    readme = (REPO / "README.md").read_text()
    assert [page.name for page in REPO.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []


def test_the_settings_shown_are_valid():
    examples = [yaml.safe_load(body) for kind, body in FENCE.findall(TEXT) if kind == "yaml"]
    scopes = [example["vars"] for example in examples if "vars" in example]
    assert read_settings(scopes, str)["waivers"]
