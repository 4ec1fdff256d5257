"""Time a profile of many small DuckDB tables and views beside the peer, and show where it goes."""

import argparse
import json
import os
import sys

import harness
import profile_speed
import scale

SHARES = """
import collections, json, time
from dbt_dex import cli
from dbt_dex.runner.execute import Runner
from dbt_dex.backends.dbt_core import connection, log

spent = collections.Counter()

def charge(holder, name, label):
    inner = getattr(holder, name)
    def timed(*arguments):
        started = time.perf_counter()
        result = inner(*arguments)
        spent[label(*arguments)] += time.perf_counter() - started
        return result
    setattr(holder, name, timed)

charge(Runner, "execute", lambda *_: "all")
charge(log.StatementLog, "write", lambda *_: "dbt's log")
charge(connection, "require_select", lambda *_: "the gate")
charge(connection, "require_parts", lambda *_: "the gate")
charge(connection.Connection, "_send", lambda _, sql, *rest:
    "queries" if sql.lstrip().startswith("select") else "begin and rollback")
try:
    cli.main()
finally:
    print(json.dumps(spent))
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    harness.add_peer_option(parser, "dex", "exmergo-dex-core")
    parser.add_argument("--objects", type=int, default=400, help="half are views (default: 400)")
    parser.add_argument("--runs", type=int, default=3, help="runs of each command (default: 3)")
    args = parser.parse_args()
    if min(args.runs, args.objects) < 1:
        parser.error("--runs and --objects must be positive")

    with harness.workspace(None) as (scratch, databases):
        database, half = databases / "small.duckdb", args.objects // 2
        statements = scale.tree(half) + scale.tree(args.objects, "view")[half:]
        harness.in_child(scale.execute, statements, database)
        project = harness.make_project(scratch / "project", database)
        profiles = project / "profiles.yml"
        single = scratch / "single" / profiles.name
        single.parent.mkdir()
        single.write_text(profiles.read_text().replace(f"threads: {os.cpu_count()}", "threads: 1"))

        cli = harness.program("dbt-dex")
        one_thread = ["map", "--full", f"--profiles-dir={single.parent}"]
        operation = [harness.program("dbt"), "run-operation", "dex_profile"]
        commands: dict[str, harness.Command] = {
            profile_speed.PEER: profile_speed.peer_command(args.peer, database),
            "dbt-dex map --full": [cli, "map", "--full"],
            "the same on one thread": [cli, *one_thread],
            "dex_profile without Python": ["env", "DEX_NO_PLUGIN=1", *operation],
        }
        profile_speed.report(profile_speed.measure(commands, project, args.runs))
        shares = harness.run([sys.executable, "-c", SHARES, *one_thread], cwd=project)

    spent = json.loads(shares.stdout.splitlines()[-1])
    whole = spent.pop("all")
    spent["Jinja and Python"] = whole - sum(spent.values())
    print("\nOn one thread, after dbt has started:")
    for label, seconds in sorted(spent.items(), key=lambda entry: -entry[1]):
        print(f"- {label}: {seconds / whole:.0%}")


if __name__ == "__main__":
    main()
