"""Time `dbt-dex replay` of 20 incremental models against the same batches through `dbt run`."""

import json
import sys
import time

import duckdb

import harness

MODELS = 20
MODEL = """{{ config(materialized='incremental', unique_key='id') }}
select id, seen_at, amount + %d as amount from {{ ref('fed') }}
{%% if is_incremental() %%} where seen_at >= (select max(seen_at) from {{ this }}) {%% endif %%}
"""
PARENT = """{{ config(materialized='table') }}
select n as id, timestamp '2024-01-01' + interval (n // 2) minute as seen_at,
    n + case when n = 0 then {{ var('update', 0) }} else 0 end as amount
from range(10000) t(n) where {{ var('rows', 'true') }}
"""
SCENARIOS: list[list[dict[str, object]]] = [
    [{}, {}],
    [{"rows": "n < 3332"}, {"rows": "n < 6666"}, {"rows": "n < 9998"}, {}],
    [{"rows": "n < 3333"}, {"rows": "n < 6667"}, {}],
    [{"rows": "n <> 9994"}, {}],
    [{}, {"update": 1}],
    [{"rows": "false"}, {}],
]
"""The variables of each run. One `dbt run` serves all the models, and nothing is compared."""


def main() -> None:
    with harness.workspace(None) as (scratch, databases):
        duckdb.connect(database := databases / "replay.duckdb").close()
        project = harness.make_project(scratch / "project", database)
        (project / "models/fed.sql").write_text(PARENT)
        for number in range(MODELS):
            (project / f"models/model_{number}.sql").write_text(MODEL % number)
        options, started = harness.project_options(project), time.monotonic()
        for runs in SCENARIOS:
            for number, variables in enumerate(runs):
                words = ["run", "--vars", json.dumps(variables), *["--full-refresh"] * (not number)]
                harness.run([harness.program("dbt"), *words, *options], cwd=project)
        separate = time.monotonic() - started
        ours = harness.run([harness.program("dbt-dex"), "replay", *options], cwd=project)
        if f"Replayed {MODELS} of" not in ours.stdout:
            sys.exit(ours.stdout)
        print(
            f"dbt run {separate:.1f} s, replay {ours.seconds:.1f} s: {ours.seconds / separate:.2f}"
        )


if __name__ == "__main__":
    main()
