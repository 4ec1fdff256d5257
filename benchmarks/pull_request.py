"""Time `check --against` for a change of one model, beside the slim build of that change."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path, help="a built dbt project in a clean git checkout")
    parser.add_argument("model", type=Path, help="the model's file, which is edited and restored")
    parser.add_argument("--runs", type=int, default=3, help="runs of each command (default: 3)")
    parser.add_argument(
        "--edit", nargs=2, metavar=("OLD", "NEW"), help="default: wrap the model in a subquery"
    )
    given = parser.parse_args()

    def seconds(program: str, *words: str) -> float:
        command, started = [str(Path(sys.executable).with_name(program)), *words], time.monotonic()
        env = os.environ | {"DO_NOT_TRACK": "1"}
        subprocess.run(command, cwd=given.project, env=env, check=True, capture_output=True)
        return time.monotonic() - started

    text = given.model.read_bytes()
    edited = b"select * from (\n" + text + b"\n) edited\n"
    if given.edit:
        edited = text.replace(*(each.encode() for each in given.edit))
    if edited == text:
        parser.error("the model does not hold that text")
    with tempfile.TemporaryDirectory() as state:
        seconds("dbt", "compile", f"--target-path={state}")
        commands = [
            ("dbt", "build", "--select=state:modified+", f"--state={state}"),
            ("dbt-dex", "check", "--against=HEAD", "--fail-on=never"),
        ]
        try:
            given.model.write_bytes(edited)
            # The first round warms both parse caches.
            rounds = [[seconds(*words) for words in commands] for _ in range(given.runs + 1)][1:]
        finally:
            given.model.write_bytes(text)
    build, check = map(statistics.median, zip(*rounds, strict=True))
    print(f"dbt build {build:.1f} s, check --against {check:.1f} s: {check / build:.2f} times")


if __name__ == "__main__":
    main()
