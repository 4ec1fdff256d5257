import re
from pathlib import Path

import pytest
import yaml

from harness import Project

TEXT = (Path(__file__).parent / "hazard_cases.sql").read_text()
CASES = {
    name: (rules.split(), test.split(), sql)
    for name, rules, test, sql in re.findall(r"(?m)^-- (\w+):([\w ]*)\|?(.*)\n((?:.+\n)+)", TEXT)
}
MARKER = "zq7marker"
SEEDS = {
    "customers": f"customer_id,tier,credit,referred_by,email\n1,gold,5,,{MARKER}\n2,plain,7,1,b\n",
    "orders": "order_id,customer_id,market,status,total,placed_at\n"
    "1,1,EU,paid,987654,2020-05-01 10:00:00\n2,2,EU,open,8,2020-05-02 10:00:00\n",
    "lines": f"order_id,line,sku,quantity\n1,1,{MARKER},2\n2,1,b,1\n",
    "prices": f"sku,market,price\n{MARKER},EU,3\nb,EU,4\n",
    "refunds": "order_id,refunded,fee\n1,2,1\n2,1,1\n",
    "notes": f"order_id,body\n1,{MARKER}\n",
    "shops": "shop,market,sku,rent,is_main\na,EU,b,4,true\n",
    "scans": "parcel_id,depot_id,scanned_at,weight\n1,1,2020-05-01 10:00:00,3\n",
    "stays": "parcel_id,depot,started_at,ended_at,created_at,updated_at\n"
    f"1,a{',2020-05-01 10:00:00' * 4}\n",
}
PARENTS = {
    "by_market": "select customer_id, market, count(*) as n from {orders} group by 1, 2",
    "spending": "select customer_id, status, sum(total) as spent from {orders} group by 1, 2",
    "with_refunds": "select o.market, o.total, r.refunded from {orders} o"
    " left join {refunds} r on r.order_id = o.order_id",
    "spells": "with ended as (select order_id, customer_id, status, placed_at as since,"
    " lead(placed_at) over (partition by customer_id order by placed_at, order_id) as till"
    " from {orders}) select * from ended",
}
KEY, FILLED = ["unique", "not_null"], ["not_null"]


def accepted(*values):
    return {"accepted_values": {"arguments": {"values": list(values)}}}


def described(name, grain=(), **tests):
    columns = [{"name": column, "data_tests": listed} for column, listed in tests.items()]
    own = [{"dex.grain": {"arguments": {"columns": grain}}}] if grain else []
    return {"name": name, "columns": columns, "data_tests": own}


CUSTOMER = {"relationships": {"arguments": {"to": "ref('customers')", "field": "customer_id"}}}
DESCRIBED = [
    described("customers", customer_id=KEY, tier=[*FILLED, accepted("gold", "plain")]),
    described(
        "orders",
        order_id=KEY,
        customer_id=[*FILLED, CUSTOMER],
        status=[*FILLED, accepted("open", "paid", "void")],
        total=FILLED,
    ),
    described("lines", ["order_id", "line"], order_id=FILLED, line=FILLED),
    described("prices", ["sku", "market"]),
    described("shops", ["shop", "market"]),
    described("refunds", order_id=KEY, refunded=FILLED),
]


def with_refs(sql):
    return re.sub(r"{(\w+)}", r"{{ ref('\1') }}", sql)


def project_of(root, engine, cases):
    files = {f"seeds/{name}.csv": text for name, text in SEEDS.items()}
    files |= {f"models/parents/{name}.sql": with_refs(sql) for name, sql in PARENTS.items()}
    files |= {f"models/cases/{name}.sql": with_refs(case[2]) for name, case in cases.items()}
    models = [
        described(name, **{test[1]: [accepted(*test[2:]) if test[2:] else test[0]]})
        for name, (_, test, _) in cases.items()
        if test
    ]
    history = {"name": "history", "relation": "ref('customers')"}
    history["config"] = {"unique_key": "customer_id", "strategy": "check", "check_cols": "all"}
    files["models/all.yml"] = {"seeds": DESCRIBED, "models": models, "snapshots": [history]}
    return Project(root, engine, files).build("--exclude", "cases")


@pytest.fixture(scope="module")
def project(tmp_path_factory, engine):
    """The cases are not built: only their parents have to be."""
    return project_of(tmp_path_factory.mktemp("hazards"), engine, CASES)


@pytest.fixture(scope="module")
def result(project):
    return project.cli("hazards", "--suggest-tests", "target/written")


@pytest.mark.parametrize("name", CASES)
def test_a_model_raises_its_rules_at_their_line_and_no_other(result, name):
    rules, _, sql = CASES[name]
    lines = [n for n, line in enumerate(sql.splitlines(), 1) if line.endswith("-- here")]
    found = [f for f in result.json["findings"] if f["node"] == f"model.sample.{name}"]
    assert [(f["rule"], f["line"]) for f in found] == list(zip(rules, lines, strict=True)), found


def test_a_key_that_is_only_relied_on_is_one_info(result):
    found = sorted(result.findings("untested_key"), key=lambda f: (f["node"], f["subject"]))
    assert [(each["node"], each["column"], each["subject"]) for each in found] == [
        ("seed.sample.notes", "order_id", "order_id"),
        ("seed.sample.scans", None, "depot_id + parcel_id + weight"),
        ("seed.sample.scans", None, "parcel_id + scanned_at"),
        ("seed.sample.stays", None, "parcel_id + started_at"),
    ]
    finding = found[0]
    assert finding["severity"] == "info" and "relies_on_a_key" in finding["message"]


def test_a_tie_that_only_a_join_makes_names_the_join(result):
    named = [f for f in result.findings("unstable_pick") if "the join to lines" in f["message"]]
    assert [each["node"] for each in named] == ["model.sample.numbered_after_a_join"]


def test_witnesses_are_small_and_hold_no_real_value(project, result):
    assert max(sum(map(len, w["parents"].values())) for w in result.data["witnesses"]) <= 5
    kept = result.out + "".join(
        p.read_text() for p in project.root.glob(".dex/*/results/hazards.json")
    )
    kept += "".join(Path(path).read_text() for path in result.data["files"])
    assert MARKER not in kept and "987654" not in kept


def test_a_parents_totals_are_those_of_the_rows_beside_it(result):
    [witness] = [w for w in result.data["witnesses"] if w["node"].endswith(".beside_its_total")]
    orders, totals = (
        witness["parents"][k] for k in ("seed.sample.orders", "model.sample.spending")
    )
    assert len(totals) == 2
    for row in totals:
        group = row["customer_id"], row["status"]
        own = [each["total"] for each in orders if (each["customer_id"], each["status"]) == group]
        assert row["spent"] == sum(own)


def test_text_shows_the_rows_and_what_came_out(project):
    text = project.cli("hazards", "--select", "net_in_a_cte", format="text").out
    for part in ("null_trap in net_in_a_cte", "Given orders", "should give", "coalesce"):
        assert part in text


@pytest.mark.slow
def test_every_witness_holds_under_real_dbt(tmp_path, engine, project, result):
    """Each gets its own copy of the parents, with its rows and their tests, in one build."""
    witnesses = result.data["witnesses"]
    assert len(witnesses) == sum(len(rules) for rules, _, _ in CASES.values())
    listed = project.sql(
        "select table_name, column_name, data_type from information_schema.columns"
        " where table_schema = 'main' order by ordinal_position"
    )
    files, models = {}, []
    for n, witness in enumerate(witnesses):
        given = {
            k.split(".")[-1]: v for k, v in (witness["referenced"] | witness["parents"]).items()
        }
        for name, rows in given.items():
            types = {column: kind for table, column, kind in listed if table == name}
            files[f"models/w{n}_{name}.sql"] = rows_sql(rows, types)
        own = (each for each in DESCRIBED if each["name"] in given)
        text = yaml.safe_dump([each | {"name": f"w{n}_{each['name']}"} for each in own])
        models += yaml.safe_load(text.replace("ref('", f"ref('w{n}_"))
        sql = sql_of(witness)
        files[f"models/w{n}.sql"] = with_refs(re.sub(r"{(\w+)}", rf"{{w{n}_\1}}", sql))
    files["models/all.yml"] = {"models": models}
    proof = Project(tmp_path, engine, files).build()
    for n, witness in enumerate(witnesses):
        columns = witness["columns"]
        rows = texts(proof.sql(f"select {', '.join(columns)} from w{n}"))
        said = {
            key: texts([row[c] for c in columns] for row in witness[key])
            for key in ("result", "alternative")
            if witness[key] is not None
        }
        if witness["message"].startswith("LIMIT 3"):  # any three of four tied rows may come
            given = texts([row["order_id"]] for row in witness["parents"]["seed.sample.orders"])
            assert len(rows) == 3 < len(given) and all(row in given for row in rows), witness
        else:
            assert rows in said.values(), witness
        test = CASES[witness["node"].split(".")[-1]][1]
        if witness["rule"] == "unstable_pick":
            assert said["result"] != said["alternative"], witness
        elif test:
            values = [value for (value,) in proof.sql(f"select {test[1]} from w{n}")]
            broken = {"unique": len(set(values)) < len(values), "not_null": None in values}
            assert broken.get(test[0], not set(values) <= set(test[2:])), witness
        elif witness["expected"] is not None:
            assert rows != texts([row[c] for c in columns] for row in witness["expected"]), witness
        elif "comes out once for each match" in witness["message"]:
            [driving, *_] = re.findall(r"(?m)^select .* from {(\w+)}", sql_of(witness))
            assert len(rows) > len(witness["parents"][f"seed.sample.{driving}"]), witness
        else:  # an amount came out twice, or with that of its other version
            amounts = [*filter(None, (r.get("quantity", r.get("credit")) for r in sum_of(witness)))]
            assert str(amounts[0] + amounts[-1]) in rows[0], witness


def sql_of(witness):
    return CASES[witness["node"].split(".")[-1]][2]


def sum_of(witness):
    return [row for rows in witness["parents"].values() for row in rows]


def texts(rows):
    return sorted([str(value) for value in row] for row in rows)


def rows_sql(rows, types):
    def select(row):
        values = {name: "null" if row.get(name) is None else f"'{row[name]}'" for name in types}
        return "select " + ", ".join(f"cast({values[n]} as {t}) as {n}" for n, t in types.items())

    return " union all ".join(map(select, rows)) or f"{select({})} limit 0"


def test_a_written_test_fails_until_the_bug_is_fixed(tmp_path):
    fixes = {
        "net_in_a_cte": ("r.refunded as", "coalesce(r.refunded, 0) as"),
        "not_in_nullable": ("from {customers})", "from {customers} where referred_by > 0)"),
        "filter_in_a_later_cte": ("status <>", "status is distinct from"),
        "every_version": ("-- here", "and h.dbt_valid_to is null"),
    }
    project = project_of(tmp_path, "duckdb", {n: CASES[n] for n in [*fixes, "latest_by_time"]})
    written = project.operation("hazards", suggest_tests="models/written").data["files"]
    assert len(written) == len(fixes), "which of two tied rows is right is not certain"
    project.dbt("test", "--select", "test_type:unit")
    assert [str(each.status) for each in project.last.result] == ["fail"] * len(fixes)
    project.write(
        {f"models/cases/{n}.sql": with_refs(CASES[n][2].replace(*fix)) for n, fix in fixes.items()}
    )
    project.dbt("test", "--select", "test_type:unit")
    assert [str(each.status) for each in project.last.result] == ["pass"] * len(fixes)
    assert project.cli("hazards", "--select", " ".join(fixes)).data["witnesses"] == []


def test_what_cannot_be_judged_is_named_and_a_finding_can_be_waived(tmp_path):
    cases = {
        "unbuilt_parent": ([], [], "select * from {top_three} a join raw.elsewhere b using (id)"),
        "top_three": CASES["top_three"],
    }
    project = project_of(tmp_path, "duckdb", cases)
    waiver = {"rule": "unstable_pick", "node": "top_three", "reason": "any will do"}
    outcome = project.cli("hazards", "--fail-on", "warn", settings={"waivers": [waiver]})
    [finding] = outcome.findings("hazards_not_checked")
    assert finding["node"] == "model.sample.unbuilt_parent"
    assert outcome.code == 0 and outcome.findings("unstable_pick")[0]["waived"]
