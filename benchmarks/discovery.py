"""Score the grains, joins and PII flags that dbt-dex finds in databases whose keys are known.

FOLDER holds score.py and one folder a database, each with truth.json and one parquet file a table.
The tables of the folder named tpch are generated, which needs tpchgen-cli.
"""

import argparse
import json
import shlex
import shutil
import sys
from pathlib import Path

import duckdb

import harness

TPCH_SCALE = 0.1


def load(folder: Path, databases: Path) -> Path:
    if folder.name == "tpch":
        return harness.load_tpch(TPCH_SCALE, databases)
    return harness.load_parquet(folder, databases / f"{folder.name}.duckdb")


def anonymize(database: Path, truth: Path, folder: Path) -> tuple[Path, Path]:
    """Copies in which every column is called c1, c2 and so on."""
    folder.mkdir(parents=True)
    known, names = json.loads(truth.read_text()), dict[str, str]()
    with duckdb.connect(copy := Path(shutil.copy(database, folder))) as connection:
        listing = (
            "select table_name, column_name, column_index from duckdb_columns() where not internal"
        )
        for table, column, place in connection.execute(listing).fetchall():
            names[f"{table}.{column}".lower()] = f"c{place}"
            connection.execute(f'alter table "{table}" rename "{column}" to c{place}')
    for table, key in known["primary_keys"].items():
        key[:] = [names.get(f"{table}.{name}", name) for name in key]
    for key in known["foreign_keys"]:
        for table, side in ((key["child"], "columns"), (key["parent"], "parent_columns")):
            key[side] = [names[f"{table}.{name}"] for name in key[side]]
    for kind in ("pii", "pii_ambiguous"):
        known[kind] = [f"{name.partition('.')[0]}.{names.get(name)}" for name in known[kind]]
    (folder / "truth.json").write_text(json.dumps(known))
    return copy, folder / "truth.json"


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
    parser.add_argument("--anonymous", action="store_true", help="rename every column first")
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
            name = truth.parent.name
            if args.anonymous:
                database, truth = anonymize(database, truth, scratch / "anonymous" / name)
            project = harness.make_project(scratch / "projects" / name, database)
            documents += [discover(project, args.command), truth]
        print(harness.run([sys.executable, scorer, *documents], cwd=scratch).stdout, end="")


if __name__ == "__main__":
    main()
