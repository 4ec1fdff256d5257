"""Time `dbt-dex plan` beside `dbt-plan check`, for one dropped staging column.

The generated project has one staging model for every ten models, each with a chain of readers.
"""

import argparse
import subprocess
import time
from pathlib import Path
from statistics import median

import harness

COLUMNS = [f"c{n}" for n in range(20)]


def staging(columns: list[str]) -> str:
    return "select 1 as id, " + ", ".join(f"cast(1 as integer) as {name}" for name in columns)


def write_project(root: Path, models: int) -> None:
    (root / "models").mkdir(parents=True)
    (root / "dbt_project.yml").write_text("name: bench\nprofile: bench\n")
    (root / "profiles.yml").write_text(
        "bench: {target: d, outputs: {d: {type: duckdb, path: b.duckdb}}}"
    )
    for n in range(models):
        reader = (
            f"with a as (select * from {{{{ ref('m{n - 1}') }}}}),"
            f" b as (select id, sum(c1) as total from {{{{ ref('m{n - n % 10}') }}}} group by 1)"
            " select a.* from a left join b on a.id = b.id where b.total > 0"
        )
        (root / "models" / f"m{n}.sql").write_text(reader if n % 10 else staging(COLUMNS))


def seconds(command: list[str], root: Path, runs: int) -> float:
    """Exit 1 and 2 are how the tools report a risk, so the output shows that they ran."""
    times = []
    for _ in range(runs):
        started = time.perf_counter()
        done = subprocess.run(command, cwd=root, capture_output=True, text=True)
        times.append(time.perf_counter() - started)
        if "m0" not in done.stdout:
            raise SystemExit(f"{command} did not report the edit:\n{done.stdout}{done.stderr}")
    return median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-bin", type=Path, required=True, help="the folder of `dbt-plan`")
    parser.add_argument("--models", type=int, nargs="+", default=[200, 2000])
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    dbt, cli, peer = (
        harness.program("dbt"),
        harness.program("dbt-dex"),
        str(args.peer_bin.resolve() / "dbt-plan"),
    )

    print(
        "| models | `dbt-dex plan` | `dbt-plan check` | speed-up |\n| ---: | ---: | ---: | ---: |"
    )
    with harness.workspace(None) as (scratch, _):
        for models in args.models:
            root = scratch / str(models)
            write_project(root, models)
            for command in ([dbt, "compile"], [cli, "snapshot"], [peer, "snapshot"]):
                harness.run([*command], cwd=root)
            (root / "models" / "m0.sql").write_text(staging(COLUMNS[:-1]))
            harness.run([dbt, "compile"], cwd=root)
            ours, theirs = (seconds(c, root, args.runs) for c in ([cli, "plan"], [peer, "check"]))
            print(
                f"| {models:,} | {ours:.2f} s | {theirs:.2f} s | {theirs / ours:.1f}x |", flush=True
            )


if __name__ == "__main__":
    main()
