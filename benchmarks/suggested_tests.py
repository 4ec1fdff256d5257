"""Suggest tests for a whole DuckDB project, and have real dbt runs check what is claimed of them.

The project must be built, and must hold its profiles.yml. It is copied first.
"""

import argparse
import json
import shutil
from pathlib import Path
from random import Random
from typing import Any

import yaml

import harness

FOLDER = "models/suggested"
SHUFFLES = 20
Test = dict[str, Any]


def shuffled(test: Test, rng: Random) -> Test:
    def reordered(given: dict[str, Any]) -> dict[str, Any]:
        rows = given["rows"]
        if isinstance(rows, list):
            return given | {"rows": rng.sample(rows, len(rows))}
        count = rows.count("union all") + 1
        numbered = f"select *, row_number() over () as dex_n from (\n{rows})"
        order = f"list_position({rng.sample(range(1, count + 1), count)}, dex_n)"
        return given | {"rows": f"select * exclude (dex_n) from ({numbered}) order by {order}"}

    return test | {"given": [reordered(each) for each in test["given"]]}


def in_other_orders(tests: list[Test]) -> list[Test]:
    """An order that is drawn twice is run once."""
    rng = Random(0)
    drawn = {repr(each): each for t in tests for _ in range(SHUFFLES) if (each := shuffled(t, rng))}
    return [each | {"name": f"shuffled_{n}"} for n, each in enumerate(drawn.values())]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path)
    parser.add_argument("copy", type=Path, help="a new folder, which keeps the tests")
    parser.add_argument("--models", type=int, default=8, help="for the build engine to confirm")
    parser.add_argument("--mutants", type=int, default=100, help="the most that it tries in them")
    args = parser.parse_args()
    shutil.copytree(args.project, args.copy, symlinks=True, ignore=shutil.ignore_patterns(".dex"))

    def run(program: str, *options: str) -> harness.Run:
        return harness.run([harness.program(program), *options], cwd=args.copy)

    run("dbt", "parse")
    build = run("dbt", "build").seconds
    first = run("dbt-dex", "mutate", "--format", "json", "--suggest-tests", FOLDER)
    (args.copy / "result.json").write_text(first.stdout)
    data = json.loads(first.stdout)["data"]
    counts, suggested = data["counts"], data["suggested"]
    print(
        f"time: {first.seconds:.0f} s, {first.seconds / build:.1f} times the build's {build:.1f} s"
    )
    killed, judged = counts["killed"] + suggested["killed"], counts["killed"] + counts["survived"]
    print(f"killed: {killed} of {judged}, {counts['killed']} of them by the project's own tests")
    print(f"tests: {suggested['tests']} unit, {len(suggested['data_test_files'])} data")

    tested = [m for m in data["models"] if any("suggested_test" in each for each in m["mutants"])]
    sql = "".join((args.copy / each["path"]).read_text().rstrip() + "\n" for each in tested)
    texts = [Path(each).read_text() for each in suggested["files"]]
    lines = sum(len(each.splitlines()) for each in texts) / len(sql.splitlines())
    print(f"YAML to SQL: {lines:.2f} in lines, {sum(map(len, texts)) / len(sql):.2f} in characters")

    sample = Random(0).sample(
        sorted(each["node"] for each in tested), min(args.models, len(tested))
    )
    names = " ".join(each.split(".")[2] for each in sample)
    options = ["--engine", "build", "--select", names, "--max-mutants", str(args.mutants)]
    again = json.loads(run("dbt-dex", "mutate", "--format", "json", *options).stdout)["data"]
    claimed = {
        each["id"]
        for model in tested
        for each in model["mutants"]
        if "suggested_test" in each or "suggested_data_test" in each
    }
    tried = [
        each for model in again["models"] for each in model["mutants"] if each["id"] in claimed
    ]
    confirmed = sum(each["status"] == "killed" for each in tried)
    print(f"the build engine confirms {confirmed} of {len(tried)} kills", flush=True)

    orders = in_other_orders(
        [test for text in texts for test in yaml.safe_load(text)["unit_tests"]]
    )
    (args.copy / FOLDER / "shuffled.yml").write_text(yaml.safe_dump({"unit_tests": orders}))
    run("dbt", "test", "--select", f"path:{FOLDER}/shuffled.yml", "path:tests/suggested")
    ran = json.loads((args.copy / "target/run_results.json").read_text())["results"]
    results = [each for each in ran if not each["unique_id"].startswith("operation.")]
    passed = sum(each["status"] == "pass" for each in results)
    print(f"{passed} of {len(results)} pass: {len(orders)} orders of rows, and the data tests")


if __name__ == "__main__":
    main()
