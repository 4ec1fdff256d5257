"""The `dbt-dex` command line, built from the tables in macros/core/commands.sql."""

import difflib
import gc
import logging
import signal
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from dbt_dex import __version__, commands
from dbt_dex.crashes import explained
from dbt_dex.errors import DexError
from dbt_dex.macros import Macros
from dbt_dex.static import static_site

DBT_FLAGS = {
    "project_dir": "The dbt project. Default: the nearest one at or above this folder.",
    "profiles_dir": "The folder that holds profiles.yml.",
    "profile": "The dbt profile to use.",
    "target": "The dbt target to use.",
    "vars": "dbt variables, as YAML.",
    "target_path": "The folder of dbt's artifacts. Default: target.",
    "state": "The folder of the manifest that `state:` selectors compare with.",
}
SHORT_FLAGS = {"select": "-s", "target": "-t"}


class _Command(click.Command):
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


def _option(name: str, help: str, writes: bool = False, **settings: Any) -> click.Option:
    flags = ["--" + name.replace("_", "-"), *filter(None, [SHORT_FLAGS.get(name)])]
    if name in DBT_FLAGS and not writes:  # dbt's variables say where to read, never where to write
        settings["envvar"] = [f"DBT_ENGINE_{name.upper()}", f"DBT_{name.upper()}"]
    return click.Option([*flags, name], help=help, default=None, **settings)


def _command(dex: Macros, name: str, help: str) -> click.Command:
    params: list[click.Parameter] = []
    for option, spec in dex._option_table(name).items():
        kind = spec["kind"]
        default = f" Default: {spec['default']}." if "default" in spec else ""
        params.append(
            _option(
                option,
                spec["help"] + default,
                writes=(name, option) == ("snapshot", "state"),
                is_flag=kind == "flag",
                multiple=kind in ("list", "selector"),
                metavar="|".join(kind) if isinstance(kind, list) else kind.upper(),
            )
        )
    own = {param.name for param in params}
    params += [_option(flag, text) for flag, text in DBT_FLAGS.items() if flag not in own]
    return _Command(name, params=params, help=help, callback=lambda **given: _run(dex, name, given))


def _run(dex: Macros, command: str, given: dict[str, Any]) -> None:
    flags = {flag: given[flag] for flag in DBT_FLAGS}
    given = {name: given[name] for name in dex._option_table(command)}
    try:
        with explained():
            dex._options(command, given)  # refuse a bad option before dbt's slow start
            output = _execute(command, given, flags, dex._commands()[command].get("static"))
            with suppress(BrokenPipeError):  # as under `| head`
                click.echo(output.text)
    except (DexError, KeyboardInterrupt) as error:
        message = str(error) or "Interrupted."
        if given["format"] == "json":
            click.echo(commands.error_envelope(command, message))
        click.echo(f"Error: {message}", err=True)
        sys.exit(2)
    if output.failure:
        click.echo(output.failure, err=True)
        sys.exit(1)


def _execute(
    command: str, given: dict[str, Any], flags: dict[str, Any], static: str | None
) -> commands.Output:
    root = _project_root(flags.pop("project_dir"))
    site = static_site(
        root, flags, needs_manifest=static == "manifest" and not given.get("against")
    )
    if static:
        return commands.execute(site, command, given)
    from dbt_dex.dbt.start import start

    state = [f"--state={flags['state']}"] if flags["state"] else []
    with start(root, site.dbt_flags + state) as connected:
        return commands.execute(replace(connected, artifacts=site.artifacts), command, given)


def _project_root(given: str | None) -> Path:
    folders = [Path(given).resolve()] if given else [Path.cwd(), *Path.cwd().parents]
    for folder in folders:
        if (folder / "dbt_project.yml").is_file():
            return folder
    raise DexError(
        f"There is no dbt_project.yml in {folders[0]}. Run dbt-dex inside a dbt project, or"
        " point --project-dir at one."
    )


def group() -> click.Group:
    dex = Macros()
    cli = click.Group("dbt-dex", help="Find the wrong numbers in a green dbt build.")
    for name, spec in dex._commands().items():
        cli.add_command(_command(dex, name, spec["help"]))
    return click.version_option(__version__, prog_name="dbt-dex")(cli)


def main() -> None:
    # Importing dbt makes a million long-lived objects. Collecting less often saves a second.
    gc.set_threshold(200_000, 20, 50)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up, as after Ctrl-C
    logging.raiseExceptions = False  # on a full disk, each line of dbt's log prints a traceback
    try:
        group()()
    finally:
        gc.freeze()
