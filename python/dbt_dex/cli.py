"""The `dbt-dex` command line, built from the commands' declarations."""

import difflib
import gc
import json
import sys
from contextlib import suppress
from functools import partial
from typing import Any

import click

from dbt_dex.core.command import Command, Option
from dbt_dex.core.errors import DexError
from dbt_dex.core.kinds import FLAG, LIST, SELECTOR, TEXT
from dbt_dex.core.version import __version__
from dbt_dex.runner.commands import COMMANDS
from dbt_dex.runner.process import prepare_process

DBT_FLAGS = {
    "project_dir": "The dbt project. Default: the nearest one at or above this folder.",
    "profiles_dir": "The folder that holds profiles.yml.",
    "profile": "The dbt profile to use.",
    "target": "The dbt target to use.",
    "vars": "dbt variables, as YAML.",
    "target_path": "The folder of dbt's artifacts. Default: target.",
    "state": "The folder of the manifest that `state:` selectors compare with.",
    "defer_state": "The folder of the manifest to defer to, if not that of --state.",
    "threads": "How many statements run at once. Default: the profile's.",
}
DBT_SWITCHES = {
    "defer": "Read what this target has not built from the relations of --state.",
    "favor_state": "With --defer, do so for all that is not selected.",
    "partial_parse": "Use dbt's parse cache. Default: yes.",
    "quiet": "Show no progress.",
}
SHORT_FLAGS = {"select": "-s", "target": "-t", "quiet": "-q"}


class _Command(click.Command):
    """A click command that suggests the nearest flag for a misspelt one."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """As in dbt, `--select a b` takes every word up to the next flag."""
        many = {o for p in self.params if p.multiple for o in p.opts}
        spread: list[str] = []
        for word in args:
            if not word.startswith("-") and len(spread) > 1 and spread[-2] in many:
                spread.append(spread[-2])
            spread.append(word)
        try:
            return super().parse_args(ctx, spread)
        except click.NoSuchOption as error:
            flags = [flag for param in self.params for flag in param.opts]
            nearest = difflib.get_close_matches(error.option_name, flags, 1, 0)
            raise click.NoSuchOption(error.option_name, None, nearest, ctx) from None


def _flag(option: Option[object]) -> click.Option:
    name, kind = option.name, option.kind
    flag = "--" + name.replace("_", "-")
    if name in DBT_SWITCHES:
        flag += f"/--no-{flag[2:]}"
    variables = [f"DBT_ENGINE_{name.upper()}", f"DBT_{name.upper()}"]
    return click.Option(
        [flag, *filter(None, [SHORT_FLAGS.get(name)]), name],
        help=option.help + (f" Default: {option.default}." if option.default else ""),
        default=None,
        is_flag=kind is FLAG,
        multiple=kind in (LIST, SELECTOR),
        metavar=kind.name if kind.choices else kind.name.upper(),
        envvar=variables if option.from_environment else None,
    )


def _dbt_options() -> list[Option[object]]:
    texts = [Option(name, TEXT, None, text, True) for name, text in DBT_FLAGS.items()]
    return [*texts, *(Option(name, FLAG, None, text, True) for name, text in DBT_SWITCHES.items())]


def _command(command: Command) -> click.Command:
    shared = _dbt_options()
    options = [*command.options.values(), *(o for o in shared if o.name not in command.options)]
    callback = partial(_run, command.name)
    params: list[click.Parameter] = [*map(_flag, options)]
    if command.argument:
        metavar = f"[{command.argument.name.upper()}]"
        params.append(click.Argument(["argument"], required=False, metavar=metavar))
    return _Command(command.name, None, callback, params, command.help)


def _run(command: str, argument: str | None = None, **given: Any) -> None:
    from dbt_dex import api

    if argument is not None and (option := COMMANDS[command].argument):
        given[option.name] = argument
    try:
        report = api.run(command, **given)
        with suppress(BrokenPipeError):  # as under `| head`
            click.echo(report.text)
    except (api.Interrupted, api.Incomplete) as stopped:
        click.echo(stopped.report.text)
        click.echo(f"Error: {stopped.report.failure}", err=True)
        sys.exit(2)
    except (DexError, KeyboardInterrupt) as error:
        message = str(error) or "Interrupted."
        if given["format"] == "json":
            envelope = {"schema_version": 1, "command": command, "status": "error", "data": {}}
            click.echo(json.dumps(envelope | {"findings": [], "notes": [message]}, sort_keys=True))
        click.echo(f"Error: {message}", err=True)
        sys.exit(2)
    if report.failure:
        click.echo(report.failure, err=True)
        sys.exit(1)


@click.command("explain")
@click.argument("rule", required=False)
def _explain(rule: str | None) -> None:
    """Print a rule with its fix and examples, or list the rules."""
    from dbt_dex.report.explain import rule_list, rule_page
    from dbt_dex.report.text import plain

    try:
        text = plain(rule_list() if rule is None else rule_page(rule))
    except DexError as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(2)
    with suppress(BrokenPipeError):
        click.echo(text)


def _serve(**dbt_flags: object) -> None:
    try:
        from dbt_dex.mcp.server import serve
    except ImportError:
        click.echo(
            "Error: `mcp` needs version 2 of the MCP SDK. Install dbt-dex with its extra `mcp`, as"
            " in `pip install './dbt_packages/dex[mcp]'`.",
            err=True,
        )
        sys.exit(2)
    serve(dbt_flags)


def group() -> click.Group:
    text = "Serve the commands to a coding agent, as MCP tools on stdin and stdout."
    server = _Command("mcp", None, _serve, [*map(_flag, _dbt_options())], text)
    commands = [*map(_command, COMMANDS.values()), _explain, server]
    cli = click.Group("dbt-dex", commands, help="Find the wrong numbers in a green dbt build.")
    return click.version_option(__version__, prog_name="dbt-dex")(cli)


def main() -> None:
    prepare_process()
    try:
        group()()
    finally:
        gc.freeze()
