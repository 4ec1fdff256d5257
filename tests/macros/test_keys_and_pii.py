import pytest

from dbt_dex.profiler.host import Macros
from harness import Project, columns

TABLES = """
create table lines as select i // 4 as order_id, i % 4 as line_number, hash(i) % 5000 as part_id,
    i * 1.1 as price from range(40000) t(i);
create table late_repeat as select i % 30000 // 10 as a_id, i % 10 as b_id
    from range(30001) t(i);
create table four as select a as a_id, b as b_id, c as c_id, d as d_id
    from range(4) w(a), range(5) x(b), range(6) y(c), range(7) z(d);
create table readings as select timestamp '2024-01-01' + to_seconds(i % 990) as taken_at,
    i // 990 as slot from range(1000) t(i);
create table small as select i // 2 as shop_id, i % 2 * 1.5 as amount from range(20) t(i);
create table loaded as select i % 995 as id, uuid() as _airbyte_raw_id, 'k' || i as email
    from range(1000) t(i);
create table txns as select i % 990 as transaction_id,
    timestamp '2024-01-01' + to_seconds(i) as created_at from range(1000) t(i);
create table holes as select nullif(i, 7) as id, i % 3 as k from range(200) t(i);
create table refs as select case when i < 50 then uuid()::varchar else md5(i::varchar) end as id
    from range(100) t(i);
create table guests as select i as id,
    ['Ana', 'Ben'][i % 2 + 1] || ' Cd' || chr(97 + (i % 26)::int) || chr(97 + (i // 26)::int) as name,
    ['Oslo', 'Rome'][i % 2 + 1] as city, 40000 + i as salary, i as badge from range(200) t(i);
create table sparse as select i as id, case when i > 2000 then 4111111111111111 end as n,
    4000000000000000 + i as serial from range(3000) t(i);
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("keys")).load(TABLES)


@pytest.fixture(scope="module")
def result(project):
    return project.cli("profile")


@pytest.mark.parametrize(
    ("name", "grain"),
    [
        ("lines", ["order_id", "line_number"]),
        ("late_repeat", None),
        ("four", ["a_id", "b_id", "c_id", "d_id"]),
        ("readings", None),
        ("small", ["shop_id", "amount"]),
        ("loaded", None),
        ("holes", None),
        ("txns", None),
    ],
)
def test_grain(result, name, grain):
    assert result.objects[name]["grain"] == grain


def test_evidence_lists_reported_keys_first(result):
    lines = result.objects["lines"]
    evidence, count = lines["key_evidence"], len(lines["candidate_keys"])
    assert [entry["columns"] for entry in evidence[:count]] == lines["candidate_keys"]
    assert {entry["status"] for entry in evidence[count:]} == {"suppressed"}
    assert any(entry["columns"] == ["price"] and "measure" in entry["reason"] for entry in evidence)


def test_defects(result):
    messages = {f["node"]: f["message"] for f in result.findings("near_unique_key")}
    assert "5 rows too many" in messages["wh.main.loaded"]
    assert "10 rows too many" in messages["wh.main.txns"]
    assert "1 row with no id" in messages["wh.main.holes"]
    assert "only" not in result.objects["late_repeat"]["key_search"]["summary"]
    [mixed] = result.findings("mixed_key_shapes")
    assert "UUID" in mixed["message"] and "join" in mixed["message"]


def test_aggregates_move_confidence(result):
    guests = columns(result.objects["guests"])
    assert guests["name"]["pii"]["confidence"] == 0.8
    assert guests["city"]["pii"]["confidence"] == 0.3


def test_a_card_column_that_starts_with_nulls_is_flagged_and_a_serial_is_not(result):
    sparse = columns(result.objects["sparse"])
    assert (sparse["n"]["pii"]["category"], sparse["n"]["max"]) == ("financial", None)
    assert sparse["serial"]["pii"] is None


def test_shapes_are_seen_through_types_and_blanks(tmp_path, engine):
    project = Project(tmp_path, engine).load(
        """create table t as select 4111111111111111::decimal(20, 2) as a,
        4111111111111111::double as b, case when i > 1500 then 'u@x.org' else '' end as c,
        4e15 + i as large, 1e300 as huge from range(2000) t(i)"""
    )
    found = columns(project.operation("profile", python=False).objects["t"])
    flagged = {name: each["pii"]["category"] for name, each in found.items() if each["pii"]}
    assert flagged == {"a": "financial", "b": "financial", "c": "email"}


@pytest.mark.postgres
def test_postgres_types_keep_their_shapes(tmp_path):
    project = Project(tmp_path, "postgres")
    project.sql(
        """create table t as select '10.0.0.1'::inet as peer,
        (case when i < 50 then i::text else md5(i::text) end)::char(40) as id
        from generate_series(1, 100) i"""
    )
    outcome = project.cli("profile")
    assert [f["column"] for f in outcome.findings("pii")] == ["peer"]
    assert "md5-shaped" in outcome.findings("mixed_key_shapes")[0]["message"]


@pytest.mark.parametrize("size", [2, 3])
def test_an_underestimated_small_domain_still_completes_a_key(tmp_path, size):
    project = Project(tmp_path)
    [(prefix,)] = project.sql(
        f"""select g from range(9000) a(g), range({size}) b(i) group by g
        order by approx_count_distinct(g || 'x' || i), g limit 1"""
    )
    project.sql(
        f"""create table t as select a as shop_id, '{prefix}x' || b as side
        from range(6000) x(a), range({size}) y(b)"""
    )
    outcome = project.cli("profile", settings={"distinct_slack": 1.1})
    assert outcome.objects["t"]["grain"] == ["shop_id", "side"]


def test_waivers_and_own_patterns(project):
    settings = {
        "waivers": [{"rule": "pii", "node": "guests", "column": "salary", "reason": "Invented"}],
        "pii_patterns": [{"pattern": "badge|staff*card", "category": "government_id"}],
    }
    outcome = project.cli("profile", "--select", "guests", settings=settings)
    guests = columns(outcome.objects["guests"])
    assert (guests["salary"]["pii"]["waived"], guests["salary"]["min"]) == ("Invented", 40000)
    assert (guests["badge"]["pii"]["category"], guests["badge"]["min"]) == ("government_id", None)
    assert [f["column"] for f in outcome.findings("pii") if f["waived"]] == ["salary"]


@pytest.mark.parametrize(
    ("name", "family", "category"),
    [
        ("FIRSTNAME", "string", "name"),
        ("billingPostalCode", "string", "address"),
        ("Téléphone", "string", "phone"),
        ("fecha_de_nacimiento", "date", "date_of_birth"),
        ("Straße", "string", "address"),
        ("senha", "string", "credential"),
        ("api_key", "string", "credential"),
        ("ip_address", "string", "location"),
        ("email_address", "string", "email"),
        ("num_telephone", "integer", "phone"),
        ("salary_at_hire", "integer", "financial"),
        ("salary_year_to_date", "decimal", "financial"),
        ("dob_date", "date", "date_of_birth"),
        ("date_birth", "date", "date_of_birth"),
        ("zip", "float", "address"),
        ("lat_deg", "float", "location"),
        ("num_phones", "integer", None),
        ("address_id", "string", None),
        ("phone_number_type_id", "integer", None),
        ("is_phone", "integer", None),
        ("email_sent_at", "timestamp", None),
        ("headphones", "string", None),
    ],
)
def test_names(name, family, category):
    dex = Macros()
    patterns = dex._pii_patterns({"pii_patterns": []})
    flag = dex._pii_by_name({"family": family, "role": "plain"}, dex._words(name), ["t"], patterns)
    assert (flag and flag["category"]) == category
