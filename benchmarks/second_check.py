"""Time `check --against main` of a one-model edit, by the CLI and through a running MCP server.

The model is edited anew before every check, so no question is asked twice. The project must be a
built git repository with a branch `main`; a copy of it is edited. Reads CPU time from /proc.
"""

import argparse
import json
import os
import shutil
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path
from statistics import median

import anyio
from mcp import Client, StdioServerParameters

import harness


def below(pid: str) -> list[str]:
    """The processes that this one has started, however deeply."""
    lists = Path("/proc", pid, "task").glob("*/children")
    children = [child for each in lists for child in each.read_text().split()]
    return children + [each for child in children for each in below(child)]


def server_cpu_seconds() -> float:
    stats = (Path("/proc", pid, "stat").read_text() for pid in below("self"))
    ticks = sum(int(n) for stat in stats for n in stat.rpartition(")")[2].split()[11:15])
    return ticks / os.sysconf("SC_CLK_TCK")


async def measure(project: Path, edit: Callable[[], object], runs: int) -> None:
    cli, environment = harness.program("dbt-dex"), {**os.environ, "DO_NOT_TRACK": "1"}
    server = StdioServerParameters(command=cli, args=["mcp"], env=environment, cwd=project)
    by_cli, served = [], []
    async with Client(server) as client:

        async def check() -> tuple[float, float]:
            edit()
            start, cpu = time.perf_counter(), server_cpu_seconds()
            answer = await client.call_tool("check", {"against": "main"})
            if answer.is_error:
                raise SystemExit(f"The server's check failed: {answer.content}")
            return time.perf_counter() - start, server_cpu_seconds() - cpu

        await check()  # which also fills the caches on disk that the CLI reads
        for _ in range(runs):
            served.append(await check())
            edit()
            words = "check", "--against", "main", "--fail-on", "never", "--format", "json"
            done = harness.run([cli, *words], cwd=project)
            assert json.loads(done.stdout)["data"]["diff"]["models"], "the edit was not seen"
            by_cli.append((done.seconds, done.cpu_seconds))

    print("| time | CLI | server | share |\n| --- | ---: | ---: | ---: |")
    for at, label in enumerate(("wall", "CPU")):
        cold, warm = (median(each[at] for each in times) for times in (by_cli, served))
        print(f"| {label} | {cold:.1f} s | {warm:.1f} s | {warm / cold:.0%} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path)
    parser.add_argument("model", help="its file, from the project's folder")
    parser.add_argument("--runs", type=int, default=3, help="checks by each (default: 3)")
    args = parser.parse_args()
    if args.runs < 1 or not (args.project / args.model).is_file():
        parser.error("--runs must be positive, and the model a file in the project")
    with harness.workspace(None) as (scratch, _):
        project = Path(shutil.copytree(args.project, scratch / "project"))
        model, numbers = project / args.model, count()
        sql = model.read_text()

        def edit() -> None:
            model.write_text(f"select *, {next(numbers)} as extra from (\n{sql}\n) as edited\n")

        anyio.run(measure, project, edit, args.runs)


if __name__ == "__main__":
    main()
