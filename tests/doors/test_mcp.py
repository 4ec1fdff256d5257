"""`dbt-dex mcp`, driven over stdio by the SDK's own client."""

import json
import os
import subprocess
import sys
from contextlib import asynccontextmanager

import anyio
import pytest
from click.testing import CliRunner
from mcp import Client, StdioServerParameters

from dbt_dex import cli
from dbt_dex.core.command import Command, Option
from dbt_dex.core.errors import DexError
from dbt_dex.core.kinds import TEXT
from dbt_dex.mcp.answers import Answers
from dbt_dex.mcp.fitting import as_text, tokens
from dbt_dex.mcp.tools import TOOLS, input_schema, offered, read_arguments
from dbt_dex.runner.commands import COMMANDS
from dbt_dex.runner.output import Report
from harness import Project, git

LIMIT = 8000
IGNORED = "*.duckdb*\ntarget\nlogs\n.dex\n.user.yml"
MARKERS = ["zq_marker", "7712345", "1931-07-", "88664"]
DATA = """
create table raw_customers as select i as customer_id, 'zq_marker' || i || '@x.org' as email,
    'zq_marker_' || i % 3 as segment from range(1, 41) t(i);
create table raw_orders as select i as order_id, 1 + i % 40 as customer_id,
    7712345000 + i as amount, date '1931-07-10' + i::int % 9 as ordered_on from range(200) t(i);
create table raw_refunds as select i as order_id, 886640 + i as refund from range(20) t(i);
"""
ORDERS = """select o.order_id, o.customer_id, o.amount, o.ordered_on, c.segment
from {{ source('main', 'raw_orders') }} as o
left join {{ ref('customers') }} as c on o.customer_id = c.customer_id
"""
KEY = {"name": "customer_id", "data_tests": ["unique", "not_null"]}
TABLES = [{"name": f"raw_{name}"} for name in ("customers", "orders", "refunds")]
FILES = {
    ".gitignore": IGNORED,
    "models/customers.sql": "select * from {{ source('main', 'raw_customers') }}\n",
    "models/orders.sql": ORDERS,
    "models/kept.sql": "select order_id, amount from {{ ref('orders') }}\nwhere order_id not in"
    " (select order_id from {{ source('main', 'raw_refunds') }})\n",
    "models/failing.sql": "select cast(segment as int) as n from {{ ref('customers') }}\n",
    "models/schema.yml": {
        "sources": [{"name": "main", "tables": TABLES}],
        "models": [{"name": "customers", "columns": [KEY]}],
    },
}


class Agent:
    """Keeps all that the server said, and holds each answer to the limit."""

    def __init__(self, client):
        self.client, self.heard, self.steps = client, [], []

    async def hear(self, progress, total, message):
        self.steps.append(message)

    async def __call__(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments, progress_callback=self.hear)
        answer = json.loads(result.content[0].text)
        assert answer == result.structured_content and tokens(answer) < LIMIT
        assert result.is_error == (answer.get("status") == "error")
        self.heard.append(result.content[0].text)
        return answer

    async def everything(self, answer):
        """Follow each path that an answer left out."""
        for path in answer.get("left_out", {}):
            rest = await self("more", path=path.replace("/N", "/0"))
            assert rest["value"]
            await self.everything({"left_out": rest.get("left_out", {}).keys() - {path}})


@asynccontextmanager
async def serving(project, folder):
    words = ["-c", "import dbt_dex.cli as c; c.main()", "mcp", *project.flags]
    environment = os.environ | {"TMPDIR": str(folder)}
    strays = []

    async def notice(message):
        if isinstance(message, Exception):  # a line of stdout that is not the protocol's
            strays.append(message)

    server = StdioServerParameters(command=sys.executable, args=words, env=environment)
    async with Client(server, message_handler=notice) as client:
        yield Agent(client)
    assert strays == []


def committed(project):
    for words in (["init"], ["add", "."], ["commit", "-m", "first"]):
        git(project, *words)
    return project


def rules(answer):
    return {finding["rule"]: finding for finding in answer["findings"]}


@pytest.mark.slow
def test_an_agent_finds_a_join_checks_an_edit_and_gets_a_patch(tmp_path):
    loud = {"models/loud.sql": "{{ print('not the protocol') }} select 1 as one"}
    project = Project(tmp_path / "shop", files=FILES | loud, package=False)
    committed(project.load(DATA).build())

    async def work(ask):
        listed = (await ask.client.list_tools()).tools
        assert {"map", "check", "fix", "trace", "diff", "joins"} <= {tool.name for tool in listed}
        assert "Call `map` first" in (await ask("table", name="orders"))["error"]
        await ask.everything(await ask("map", verify=True))
        [join] = (await ask("joins", left="orders", right="customers"))["joins"]
        assert (join["columns"], join["orphan_fraction"]) == (["customer_id"], 0)
        table = await ask("table", name="orders")
        assert table["table"]["grain"] == ["order_id"] and len(table["columns"]) == 5

        project.write({"models/orders.sql": ORDERS.replace("left join", "inner join")})
        checked = await ask("check", against="HEAD")
        assert checked["data"]["impact"]["outcome"] == "latent"
        latent = rules(checked)["latent_change"]
        assert (latent["path"], latent["line"]) == ("models/orders.sql", 3)
        witness = (await ask("finding", id=latent["id"]))["witness"]
        assert witness[-1] == {"text": "After the edit it gives no row."}
        assert "Fix:" in (await ask("explain", rule="latent_change"))["text"]
        await ask.everything(checked)

        project.write({"models/orders.sql": ORDERS.replace("c.segment", "c.segment, 1 as one")})
        edges = (await ask("lineage", select=["orders"]))["data"]["edges"]
        assert edges and "error" not in await ask("lineage", column="orders.one")
        project.build()  # while the server is idle
        await ask("map", select=["orders"])
        assert len((await ask("table", name="orders"))["columns"]) == 6
        git(project, "commit", "-am", "second")
        project.write({"models/customers.sql": FILES["models/customers.sql"] + "where true\n"})
        again = await ask("check", against="HEAD")
        assert again["data"]["impact"]["outcome"] == "proven"
        assert "error" in await ask("finding", id=latent["id"])
        git(project, "checkout", ".")

        [patch] = (await ask("fix", select=["kept"]))["data"]["patches"]
        git(project, "diff", "--exit-code")
        subprocess.run(["git", "apply"], input=patch["diff"].encode(), cwd=project.root, check=True)
        assert (await ask("fix", select=["kept"]))["data"]["patches"] == []
        git(project, "checkout", ".")

        assert (await ask("trace", column="kept.amount"))["data"]["traces"][0]["share"] < 1
        assert "not offered" in (await ask("trace", column="kept.amount", totals=True))["error"]
        whole = await ask("check")
        assert whole["verdict"] == "incomplete" and "failing" in as_text(whole["not_checked"])
        project.write({"models/orders.sql": ORDERS + "where o.order_id > 50\n"})
        await ask.everything(moved := await ask("diff", against="HEAD"))
        assert "rows_changed" in rules(moved)
        for tool in ("profile", "rows", "hazards", "contracts", "diagram", "inventory"):
            await ask.everything(await ask(tool))
        said = "".join(ask.heard + ask.steps)
        assert "ordered_on" in said and [marker for marker in MARKERS if marker in said] == []

    async def main():
        async with serving(project, tmp_path) as ask:
            await work(ask)

    anyio.run(main)


@pytest.mark.slow
def test_a_cancelled_call_cleans_up_and_the_next_one_works(tmp_path):
    quick = "select i as id, i + {} as amount from range(10) r(i)"
    slow = "select sum(hash(i + amount) % 2) as n from {{ ref('quick') }}, range(100000000000) r(i)"
    files = {".gitignore": IGNORED, "models/quick.sql": quick.format(0), "models/slow.sql": slow}
    project = committed(Project(tmp_path / "shop", files=files, package=False).build())
    project.write({"models/quick.sql": quick.format(1)})

    async def main():
        async with serving(project, tmp_path) as ask:
            with anyio.CancelScope() as call:

                async def cancel(progress, total, message):
                    if "comparing slow" in message:
                        call.cancel()

                await ask.client.call_tool("diff", {"against": "HEAD"}, progress_callback=cancel)
            assert call.cancelled_caught
            assert len((await ask("inventory"))["data"]["objects"]) == 2
            assert not project.sql("from duckdb_schemas() where schema_name like 'dex_scratch%'")
            assert not list(tmp_path.glob("dex-*"))

    anyio.run(main)


@pytest.mark.slow
def test_answers_fit_on_2000_models(tmp_path):
    """The tables are made without dbt, which would take minutes. One in two is missing."""
    first = "select i as id, 'a' || i || '@x.org' as email from range(20) t(i)"
    models = {
        f"models/model_{n}.sql": f"select * from {{{{ ref('model_{n - n % 10}') }}}}"
        if n % 10
        else first
        for n in range(2000)
    }
    project = Project(tmp_path / "shop", files=models, package=False)
    project.sql(";".join(f"create view model_{n} as {first}" for n in range(0, 2000, 2)))

    async def main():
        async with serving(project, tmp_path) as ask:
            mapped = await ask("map")
            shown = len(mapped["data"]["objects"])
            assert f"{1000 - shown} of 1000" in mapped["left_out"]["map/data/objects"]
            assert len((await ask("more", path="map/data/objects", start=990))["value"]) == 10
            assert "lineage/data/edges" in (await ask("lineage"))["left_out"]

    anyio.run(main)


@pytest.mark.parametrize("name", ["m_{}", "注文の明細_{}", "9f8e7d6c5b4a" * 40 + "{}"], ids=len)
def test_a_huge_result_keeps_its_verdict_and_gaps_and_all_of_it_can_be_read(name):
    nodes = [f"model.shop.{name.format(n)}" for n in range(2000)]
    finding = {"rule": "row_loss", "severity": "warn", "column": None, "waived": None, "new": True}
    findings = [finding | {"node": n, "cause": n, "message": n * 5, "fix": n} for n in nodes]
    findings[-1] |= {"severity": "error"}
    findings[-2] |= {"rule": "row_fanout"}
    gaps = [{"node": n, "part": "rows", "obstacle": "error", "reason": f"{n} fails"} for n in nodes]
    data = {
        "not_checked": gaps,
        "items": [{"cause": n} for n in nodes],
        "verdict": "pass",
    }
    data |= {"unaltered": dict.fromkeys(nodes, nodes[:9]), "less_tested": nodes}
    envelope = {"command": "check", "status": "error", "data": data}
    answers, why = Answers(), " ".join(nodes)
    answer = answers.summary(Report(envelope | {"findings": findings, "notes": nodes}, "", why))
    assert tokens(answer) < LIMIT
    assert (answer["verdict"], answer["nodes_not_checked"]) == ("incomplete", 2000)
    assert answer["finding_counts"] == {"error": 1, "warn": 1999}
    assert {"check/findings", "check/notes", "check/not_checked"} <= answer["left_out"].keys()
    assert answers.finding(1)["finding"]["severity"] == "error"
    assert answers.finding(5)["finding"]["rule"] == "row_fanout"
    read = []
    while len(read) < 30:
        page = answers.more("check/notes", 1970 + len(read))
        assert page["value"] and tokens(page) < LIMIT
        read += page["value"]
    assert read == nodes[1970:]


def test_only_these_commands_and_options_are_offered():
    """Before adding one: can it take SQL, show a value, write a file or lift a limit?"""
    assert COMMANDS.keys() - TOOLS.keys() == {"docs", "init", "scaffold", "snapshot"}
    names = {name for tool in COMMANDS.keys() & TOOLS.keys() for name in offered(TOOLS[tool])}
    assert names == {
        *("select", "exclude", "selector", "schemas", "against", "fail_on", "sample", "no_data"),
        *("full", "verify", "rule", "column", "direction", "max_change", "tolerance"),
        *("ignore_columns", "mutate", "downstream", "min_score", "max_mutants", "fresh"),
    }
    new = Command("new", "", [Option("condition", TEXT, None, "")])
    assert not new.for_agents and "condition" not in input_schema(new)["properties"]


@pytest.mark.parametrize(
    ("tool", "arguments", "said"),
    [
        ("check", {"where": "true"}, "not offered"),
        ("check", {"budget": 10**12}, "not offered"),
        ("fix", {"write": True}, "not offered"),
        ("check", {"vars": "{dex: {budget: 1e12}}"}, "not a known argument"),
        ("map", {"target": "prod"}, "not a known argument"),
        ("map", {"select": ["orders", "{{ 1 + 1 }}"]}, "plain names"),
        ("map", {"select": "orders --target=prod"}, "plain names"),
        ("diff", {"against": "--output=file"}, "plain names"),
        ("trace", {"column": "orders.sum(amount)"}, "plain names"),
        ("map", {"full": "perhaps"}, "true or false"),
        ("joins", {"left": "orders"}, "needs the argument `right`"),
    ],
)
def test_bad_arguments_are_refused(tool, arguments, said):
    with pytest.raises(DexError, match=said):
        read_arguments(TOOLS[tool], arguments)


def test_selectors_and_refs_pass():
    given = {"select": ["@my-model,tag:a", "2+path:models/*+"], "against": "origin/fix-1~2^"}
    assert read_arguments(TOOLS["check"], given) == given


def test_a_missing_sdk_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    result = CliRunner().invoke(cli.group(), ["mcp"])
    assert result.exit_code == 2 and "dex[mcp]" in result.output
