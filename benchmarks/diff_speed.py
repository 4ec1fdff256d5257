"""Time `diff` for one edit, beside building both sides' `state:modified+` and comparing them."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb


def compare(folder: Path, name: str, results: Path) -> float:
    """The seconds that it takes to count the rows that differ, in every relation that was built."""
    built = [r["relation_name"] for r in json.loads(results.read_bytes())["results"]]
    started = time.monotonic()
    with duckdb.connect(folder / "new" / name, read_only=True) as connection:
        connection.execute(f"attach '{folder / 'old' / name}' as old (read_only)")
        for new in filter(None, built):
            old = "old." + new.partition(".")[2]
            for one, other in ((old, new), (new, old)):
                connection.execute(f"select count(*) from (from {one} except all from {other})")
    return time.monotonic() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path, help="a built dbt project in a clean git checkout")
    parser.add_argument("database", type=Path, help="its DuckDB file")
    parser.add_argument("model", type=Path, help="the model's file, which is edited and restored")
    parser.add_argument("old", help="text in that file")
    parser.add_argument("new", help="what replaces it")
    parser.add_argument("--runs", type=int, default=3, help="runs of each way (default: 3)")
    given = parser.parse_args()

    def seconds(program: str, *words: str) -> float:
        command, started = [str(Path(sys.executable).with_name(program)), *words], time.monotonic()
        env = os.environ | {"DO_NOT_TRACK": "1"}
        subprocess.run(command, cwd=given.project, env=env, check=True, capture_output=True)
        return time.monotonic() - started

    text = given.model.read_text()
    texts = {"new": text.replace(given.old, given.new), "old": text}

    def one_round(folder: Path) -> list[float]:
        given.model.write_text(texts["new"])
        times = [seconds("dbt-dex", "diff", flag) for flag in (state, "--against=HEAD")] + [0]
        for side, content in texts.items():
            given.model.write_text(content)
            times[2] += seconds("dbt", "build", f"--select={given.model.stem}+")
            shutil.copy(given.database, folder / side)
        times[2] += compare(folder, given.database.name, given.project / "target/run_results.json")
        return times

    with tempfile.TemporaryDirectory() as name:
        state = f"--state={name}"
        seconds("dbt", "compile", f"--target-path={name}")
        for side in texts:
            Path(name, side).mkdir()
        try:
            rounds = [one_round(Path(name)) for _ in range(given.runs)]
        finally:
            given.model.write_text(text)
    by_state, by_git, builds = map(statistics.median, zip(*rounds, strict=True))
    print(f"two builds and a comparison {builds:.1f} s")
    for flag, took in (("--state", by_state), ("--against", by_git)):
        print(f"diff {flag} {took:.1f} s: {took / builds:.2f} times")


if __name__ == "__main__":
    main()
