"""Score the grains, joins and PII flags that dbt-dex finds in databases whose keys are known.

FOLDER holds score.py and one folder a database, each with truth.json and one parquet file a table.
The tables of the folder named tpch are generated, which needs tpchgen-cli.
"""

import argparse
import json
import shlex
import sys
from pathlib import Path

import harness

TPCH_SCALE = 0.1


def load(folder: Path, databases: Path) -> Path:
    if folder.name == "tpch":
        return harness.load_tpch(TPCH_SCALE, databases)
    return harness.load_parquet(folder, databases / f"{folder.name}.duckdb")


def discover(project: Path, command: list[str]) -> Path:
    """Run the command and return the file that holds its envelope."""
    options = ["--format", "json", *harness.project_options(project)]
    result = harness.run([harness.program("dbt-dex"), *command, *options], cwd=project)
    print(f"{project.name}: {result.seconds:.1f} s", file=sys.stderr)
    envelope = json.loads(result.stdout)
    envelope["data"].setdefault("joins", [])
    path = project / "envelope.json"
    path.write_text(json.dumps(envelope))
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument(
        "--command",
        type=shlex.split,
        default="profile",
        help="the dbt-dex command with its options, as one argument (default: %(default)s)",
    )
    harness.add_cache_option(parser)
    args = parser.parse_args()

    scorer = args.folder.resolve() / "score.py"
    truths = sorted(scorer.parent.glob("*/truth.json"))
    if not scorer.is_file() or not truths:
        parser.error(f"{args.folder} needs score.py and at least one */truth.json")

    with harness.workspace(args.cache) as (scratch, databases):
        documents: list[Path] = []
        for truth in truths:
            database = load(truth.parent, databases)
            project = harness.make_project(scratch / "projects" / truth.parent.name, database)
            documents += [discover(project, args.command), truth]
        print(harness.run([sys.executable, scorer, *documents], cwd=scratch).stdout, end="")


if __name__ == "__main__":
    main()
