"""Drawn incremental models over drawn histories. Real `dbt run`s say which of them drift.

Each history does all that its columns suggest: a parent with an update time has updates, and one
with a delete flag has deletes. `replay` sees only the last state.
"""

import os
import random
from dataclasses import dataclass
from datetime import datetime, timedelta

import pytest

from harness import Project

SEED = int(os.getenv("DEX_SEED", "1"))
START = datetime(2024, 3, 1, 1)
ARRIVED = [14, 27, 36, 36]
"""The rows that exist at each run. The cuts fall inside a day, and the last run finds nothing."""
ROWS = range(ARRIVED[-1])


@dataclass
class Case:
    states: list[dict[str, str]]
    """For each run, the SELECT of each parent."""
    config: dict
    sql: str
    is_hidden: bool = False
    """Whether its history leaves no trace in the last state, so that info is enough."""


def select(rows):
    def literal(value):
        return f"timestamp '{value}'" if isinstance(value, datetime) else repr(value)

    values = ", ".join(f"({', '.join(map(literal, row.values()))})" for row in rows)
    return f"select * from (values {values}) t({', '.join(rows[0])})"


def branch(condition):
    return f"{{% if is_incremental() %}} and {condition} {{% endif %}}"


def events(draw):
    return [
        {"id": n, "amount": draw.randint(1, 99), "at_time": START + timedelta(hours=6 * n)}
        for n in ROWS
    ]


def keyed(draw, key="id"):
    return {"unique_key": key, "incremental_strategy": draw.choice(["merge", "delete+insert"])}


def in_order(draw):
    rows, sign = events(draw), draw.choice([">", ">="])
    states = [{"a": select(rows[:count])} for count in ARRIVED]
    new = f"at_time {sign} (select max(at_time) from {{{{ this }}}})"
    shape = draw.choice(["rows", "window", "days", "days"])
    if shape == "days":
        whole_days = "at_time >= (select max(day) from {{ this }})"
        sql = "select at_time::date as day, sum(amount) as amount, max(at_time) as at_time from <a>"
        sql += f" where true {branch(draw.choice([new, whole_days]))} group by 1"
        return Case(states, keyed(draw, "day"), sql)
    extra = ", sum(amount) over (order by id) as so_far" if shape == "window" else ""
    sql = f"select * {extra} from <a> where true {branch(new)}"
    return Case(states, draw.choice([{}, keyed(draw)]), sql)


def with_updates(draw):
    flag, time = draw.choice(["is_deleted", "archived"]), draw.choice(["updated_at", "modified_on"])
    rows = [row | {"tier": "gold", flag: False, time: row["at_time"]} for row in events(draw)]
    states, before = [], 0
    for count in ARRIVED:
        changed = draw.sample(rows[:before], 3) if 0 < before < count else []
        for row, name, value in zip(
            changed, ["amount", "tier", flag], [100 + count, "tin", True], strict=False
        ):
            row |= {
                name: value,
                time: rows[count - 1]["at_time"] - timedelta(minutes=row["id"] + 1),
            }
        states.append({"a": select(rows[:count])})
        before = count
    config, cursor, kept = keyed(draw), time, "true"
    twist = draw.choice(["none", "none", "flag", "filter", "key", "merge", "cursor", "hook"])
    if twist in ("flag", "filter"):
        kept = f"not {flag}" if twist == "flag" else "tier = 'gold'"
    elif twist == "key":
        config["unique_key"] = ["id", "tier"]
    elif twist == "merge":
        left_out = draw.choice(["amount", "tier", flag, "at_time"])
        config |= {"incremental_strategy": "merge", "merge_exclude_columns": [left_out]}
    elif twist == "cursor":
        cursor = "at_time"
    elif twist == "hook":
        config["post_hook"] = f"delete from {{{{ this }}}} where {flag}"
    new = f"{cursor} > (select max({cursor}) from {{{{ this }}}})"
    return Case(states, config, f"select * from <a> where {kept} {branch(new)}")


def with_hard_deletes(draw):
    rows, gone = events(draw), draw.randrange(ARRIVED[0] - 1)
    states = [
        {"a": select([row for row in rows[:count] if not run or row["id"] != gone])}
        for run, count in enumerate(ARRIVED)
    ]
    new = "at_time > (select max(at_time) from {{ this }})"
    return Case(states, keyed(draw), f"select * from <a> where true {branch(new)}", is_hidden=True)


def uneven_parents(draw):
    first, lag = events(draw), draw.randint(2, 6)
    second = [
        row | {"id": row["id"] + 100, "at_time": row["at_time"] + timedelta(minutes=9)}
        for row in events(draw)
    ]
    states = [{"a": select(first[:count]), "b": select(second[: count - lag])} for count in ARRIVED]
    mark = draw.choice(["", "", " where side = '{}'", " where true) - (interval 3 day"])
    arms = (
        f"select '{side}' as side, * from <{side}> where true "
        + branch(f"at_time > (select max(at_time) from {{{{ this }}}}{mark.format(side)})")
        for side in "ab"
    )
    return Case(states, keyed(draw), " union all ".join(arms))


def uneven_tenants(draw):
    name, starts = draw.choice(["tenant", "shop", "db"]), draw.sample(range(0, 900, 100), 3)
    rows = [
        {"id": n, name: f"t{n % 3}", "position": starts[n % 3] + n // 3, "amount": n % 7}
        for n in ROWS
    ]
    states = [{"a": select(rows[:count])} for count in ARRIVED]
    own = draw.choice(["", f"where t.{name} = p.{name}"])
    new = f"p.position > (select max(t.position) from {{{{ this }}}} t {own})"
    return Case(states, keyed(draw), f"select * from <a> p where true {branch(new)}")


KINDS = [*[in_order] * 4, *[with_updates] * 6, with_hard_deletes]
KINDS += [uneven_parents, uneven_tenants] * 2


@pytest.mark.slow
def test_what_drifts_under_real_dbt_is_raised_and_nothing_else_is(tmp_path):
    draw = random.Random(SEED)
    cases = {f"m{number}": kind(draw) for number, kind in enumerate(KINDS)}
    parents = [{"name": f"{name}_{p}"} for name, case in cases.items() for p in case.states[0]]
    files = {"models/raw.yml": {"sources": [{"name": "main", "tables": parents}]}}
    for name, case in cases.items():
        sql = case.sql
        for parent in case.states[0]:
            sql = sql.replace(f"<{parent}>", f"{{{{ source('main', '{name}_{parent}') }}}}")
        config = "".join(f", {key}={value!r}" for key, value in case.config.items())
        files[f"models/{name}.sql"] = f"{{{{ config(materialized='incremental'{config}) }}}}\n{sql}"
    project = Project(tmp_path, files=files, package=False)

    for run in range(len(ARRIVED)):
        project.sql(
            ";".join(
                f"create or replace table {name}_{parent} as {rows}"
                for name, case in cases.items()
                for parent, rows in case.states[run].items()
            )
        )
        project.build()
    incremental = {name: project.sql(f"from {name} order by all") for name in cases}
    project.build("--full-refresh")
    drifting = {
        name for name in cases if incremental[name] != project.sql(f"from {name} order by all")
    }
    assert 3 <= len(drifting) <= len(cases) - 2

    result = project.cli("replay")
    assert all(model["status"] != "not_compared" for model in result.data["models"]), result.out
    for name, case in cases.items():
        found = [f for f in result.json["findings"] if f["node"] == f"model.sample.{name}"]
        raised = {f["subject"] for f in found if f["severity"] != "info"}
        context = files[f"models/{name}.sql"], [f["message"] for f in found]
        if case.is_hidden:
            assert name in drifting and "deleted_row" in {f["subject"] for f in found}, context
            assert not raised, context
        else:
            assert bool(raised) == (name in drifting), context
