"""Time whole commands in DuckDB at one size and at ten times that size, one dimension at a time.

Starting dbt is a fixed cost that would hide any growth, so the work after it is also timed alone.
Each run starts without stored results, and with dbt's parse cache warm.
"""

import argparse
import os
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice, product
from pathlib import Path

import duckdb

import harness

SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprtvz" for vowel in "aeiou"]
VALUES = ["i % 7 * 1.5", "date '2024-01-01' + i::int % 30", "'v' || i % 90", "i % 11"]
TIMED_CLI = """
import time
from dbt_dex import cli
from dbt_dex.runner.execute import Runner

def timed(*arguments, execute=Runner.execute):
    started = time.perf_counter()
    output = execute(*arguments)
    print(time.perf_counter() - started)
    return output

Runner.execute = timed
cli.main()
"""


def plain_columns(count: int) -> str:
    return ", ".join(f"{VALUES[n % len(VALUES)]} as c{n}" for n in range(count))


def long_tables(rows: int) -> list[str]:
    return [
        "create table orders as select i as order_id, md5(i::text) as note, i % 7 * 1.5 as amount"
        f" from range({rows // 4}) t(i)",
        "create table order_lines as select i // 4 as order_id, i % 4 as line_number,"
        f" {plain_columns(4)} from range({rows}) t(i)",
    ]


def wide_tables(width: int) -> list[str]:
    columns = plain_columns(width)
    return [f"create table wide{n} as select {columns} from range(2000) t(i)" for n in range(5)]


def tree(count: int, kind: str = "table") -> list[str]:
    """Small objects, each but the first with a column that names its parent."""
    names = [f"{''.join(parts)}n" for parts in islice(product(SYLLABLES, repeat=3), count)]
    return [
        f"create {kind} {name} as select i as id, {VALUES[0]} as amount, {VALUES[1]} as day"
        + (f", i // 2 as {names[(number - 1) // 4]}_id" if number else "")
        + " from range(200) t(i)"
        for number, name in enumerate(names)
    ]


@dataclass(frozen=True)
class Dimension:
    sizes: tuple[int, int]
    commands: list[str]
    statements: Callable[[int], list[str]] | None = None
    """What makes the warehouse. Without it, the size is a number of dbt models."""


DIMENSIONS = {
    "rows": Dimension((4_000_000, 40_000_000), ["map --verify"], long_tables),
    "columns": Dimension((150, 1500), ["map --verify"], wide_tables),
    "tables": Dimension((200, 2000), ["map --full --verify"], tree),
    "views": Dimension((200, 2000), ["map --full --verify"], lambda n: tree(n, "view")),
    "models": Dimension((50, 500), ["rows", "check --fail-on never", "mutate", "lineage"]),
}


def execute(statements: list[str], database: Path) -> None:
    with duckdb.connect(database, config={**harness.NO_DOWNLOADS}) as connection:
        connection.execute(f"begin; {'; '.join(statements)}; commit")


def prepare(dimension: Dimension, size: int, folder: Path) -> Path:
    if dimension.statements:
        database = folder.with_suffix(".duckdb")
        harness.in_child(execute, dimension.statements(size), database)
        harness.make_project(folder, database)
        harness.run([harness.program("dbt"), "parse"], cwd=folder)
    else:
        harness.write_models(folder, size)
        harness.run([harness.program("dbt"), "run"], cwd=folder)
    return folder


def measure(command: str, project: Path, rounds: int) -> list[float]:
    """Whole seconds, seconds of work and peak MiB: the least of each, since noise only adds."""
    results = []
    for _ in range(rounds):
        shutil.rmtree(project / ".dex" / "dev", ignore_errors=True)
        run = harness.run([sys.executable, "-c", TIMED_CLI, *command.split()], cwd=project)
        results.append((run.seconds, float(run.stdout.split()[0]), run.peak_bytes / 2**20))
        print(f"{project.name}: {command}: {run.seconds:.1f} s", file=sys.stderr)
    return [min(column) for column in zip(*results, strict=True)]


def row(name: str, command: str, results: list[list[float]]) -> str:
    whole, work, peak = zip(*results, strict=True)
    small, large = DIMENSIONS[name].sizes
    return (
        f"| {small:,} to {large:,} {name} | `{command}` | {whole[0]:.1f} to {whole[1]:.1f} s"
        f" | {work[0]:.1f} to {work[1]:.1f} s | {work[1] / work[0]:.1f}x"
        f" | {peak[0]:,.0f} to {peak[1]:,.0f} MiB |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(DIMENSIONS), default=list(DIMENSIONS))
    parser.add_argument("--runs", type=int, default=2, help="runs of each command (default: 2)")
    harness.add_cache_option(parser)
    args = parser.parse_args()
    if args.runs < 1:
        parser.error("--runs must be positive")

    print(f"{os.cpu_count()} cores, best of {args.runs}\n")
    print("| size | command | whole | work alone | its growth | peak memory |")
    print("| --- | --- | ---: | ---: | ---: | ---: |")
    with harness.workspace(args.cache) as (_, kept):
        for name in args.only:
            dimension = DIMENSIONS[name]
            folders = {size: kept / f"{name}_{size}" for size in dimension.sizes}
            projects = [f if f.exists() else prepare(dimension, n, f) for n, f in folders.items()]
            for command in dimension.commands:
                results = [measure(command, project, args.runs) for project in projects]
                print(row(name, command, results), flush=True)


if __name__ == "__main__":
    main()
