"""Time the whole `dbt-dex map --full` on few and on many small joined tables in DuckDB.

Each run starts without a stored map. A first round is not counted: it warms the file cache and
dbt's partial parse.
"""

import argparse
import json
import os
import shutil
import sys
from itertools import islice, product
from pathlib import Path
from statistics import median

import duckdb

import harness

ROWS = 200
CHILDREN = 4
SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprtvz" for vowel in "aeiou"]


def make_database(database: Path, tables: int) -> Path:
    """Make a tree of tables, in which each but the first has a column that names its parent."""
    names = [f"{''.join(parts)}n" for parts in islice(product(SYLLABLES, repeat=3), tables)]
    with duckdb.connect(database, config={**harness.NO_DOWNLOADS}) as connection:
        connection.begin()
        for number, name in enumerate(names):
            columns = ["i as id", "i % 7 * 1.5 as amount", "date '2024-01-01' + i::int % 30 as day"]
            if number:
                columns.append(f"i // 2 as {names[(number - 1) // CHILDREN]}_id")
            connection.execute(
                f"create table {name} as select {', '.join(columns)} from range({ROWS}) t(i)"
            )
        connection.commit()
    return database


def measure(project: Path, rounds: int) -> list[harness.Run]:
    options = ["--full", "--format", "json", *harness.project_options(project)]
    runs = []
    for number in range(rounds + 1):
        shutil.rmtree(project / ".dex", ignore_errors=True)
        runs.append(harness.run([harness.program("dbt-dex"), "map", *options], cwd=project))
        stage = f"round {number}/{rounds}" if number else "warm-up"
        print(f"{stage}: {project.name}: {runs[-1].seconds:.1f} s", file=sys.stderr)
    return runs[1:]


def report(runs: dict[int, list[harness.Run]]) -> None:
    base = median(run.seconds for run in runs[min(runs)])
    print("| tables | profiled | joins found | median | range | ratio |")
    print("| ---: | ---: | ---: | ---: | ---: | ---: |")
    for tables, results in runs.items():
        data = json.loads(results[-1].stdout)["data"]
        profiled = sum(bool(obj["profiled_at"]) for obj in data["objects"])
        seconds = [run.seconds for run in results]
        print(
            f"| {tables:,} | {profiled:,} | {len(data['joins']):,} of {tables - 1:,} "
            f"| {median(seconds):.1f} s | {min(seconds):.1f}-{max(seconds):.1f} s "
            f"| {median(seconds) / base:.1f}x |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--tables", type=int, nargs="+", default=[100, 1000], help="sizes (default: 100 1000)"
    )
    parser.add_argument("--runs", type=int, default=3, help="runs of each size (default: 3)")
    args = parser.parse_args()
    if min(args.runs, *args.tables) < 1:
        parser.error("--runs and --tables must be positive")

    runs = {}
    with harness.workspace(None) as (scratch, databases):
        for tables in sorted(set(args.tables)):
            database = make_database(databases / f"tables_{tables}.duckdb", tables)
            runs[tables] = measure(
                harness.make_project(scratch / database.stem, database), args.runs
            )

    print(f"{ROWS} rows a table, {os.cpu_count()} cores, median of {args.runs}\n")
    report(runs)


if __name__ == "__main__":
    main()
