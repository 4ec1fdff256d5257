"""On any sqlglot that we admit, SQL is read as what it means, or not at all."""

from contextlib import suppress

import pytest
from sqlglot import exp

from dbt_dex.core.errors import DexError
from dbt_dex.sql.condition import read_condition
from dbt_dex.sql.misreadings import MISREADINGS
from dbt_dex.sql.parse import NotUnderstood, parse

DIFFERENT = """
duckdb   | d + INTERVAL '2 hours ago' | d + interval '2 hours'
postgres | d + interval '3 days 10:30' | d + interval '3 days'
snowflake | d + interval '- 2 day' | d + interval '2 day'
postgres | interval 'PT-.5S' | interval '5 S'
duckdb   | x from t order by v<=>w | x from t order by v is not distinct from w
duckdb   | tags[ : size] | tags[$size]
duckdb   | j ->> 'k[0]' | j ->> '$.k[0]'
duckdb   | json_extract_string(lower(j), 'x.y') | json_extract_string(lower(j), '$.x.y')
postgres | x > -10_000 | x > -10 as _000
postgres | x & 0X1F | x & x'1F'
postgres | pg_typeof(+ '2') | pg_typeof('2')
postgres | not like(s, 'a%') | not 'a%' like s
snowflake | DIV0NULL(x, y) | iff(y = 0 or y is null, 0, x / y)
databricks | nvl(values, 1) | nvl(values (1))
trino    | listagg(s) within group (order by s) | listagg(s, ',') within group (order by s)
spark    | string_agg(s) | string_agg(s, ',')
"""
ORDINARY = """
duckdb   | interval '1 day', interval '2' hour, interval '1 year 2 months', interval '-1.5 hours'
duckdb   | j ->> '$.a.b', j -> 'a', json_extract(j, '/a.b'), l[1:n], l[:2], string_agg(s)
duckdb   | 1 from a cross join b join c on a.k = c.k natural join d
postgres | q1_2024, '2024_01', x + '1', s like ('a' || t), interval '02:00:00'
spark    | a <=> b, (a = b) = c, a = b is null, a = isnull(b), a = b and c in (1)
trino    | listagg(s, '') within group (order by s)
"""


def cases(text):
    return [[part.strip() for part in line.split(" | ")] for line in text.strip().splitlines()]


@pytest.mark.parametrize(
    ("dialect", "one", "other"),
    [
        *cases(DIFFERENT),
        *([d, m.example, m.other] for m in MISREADINGS for d in m.dialects or ["duckdb"]),
    ],
)
def test_what_differs_is_never_read_as_the_same(dialect, one, other):
    try:
        read = parse(f"select {one}", dialect)
    except NotUnderstood as refusal:
        assert "the installed sqlglot misreads" in str(refusal)
    else:
        with suppress(NotUnderstood):
            assert read.sql(dialect) != parse(f"select {other}", dialect).sql(dialect)


@pytest.mark.parametrize(("dialect", "values"), cases(ORDINARY))
def test_ordinary_sql_is_read(dialect, values):
    assert parse(f"select {values}", dialect).expressions


def test_a_condition_belongs_to_the_join_that_takes_one():
    with suppress(NotUnderstood):
        [join] = parse("select 1 from a left join b cross join c on p", "duckdb").args["joins"]
        assert join.side == "LEFT" and join.args["on"].name == "p"


def test_spark_compares_from_left_to_right():
    with suppress(NotUnderstood):
        assert parse("select a = b < c", "spark").expressions[0].key == "lt"


def test_trinos_group_by_auto_names_no_column():
    with suppress(NotUnderstood):
        assert parse("select 1 from t group by auto", "trino").find(exp.Column) is None


def test_the_option_where_loses_nothing():
    with suppress(DexError):
        assert "02:00" in read_condition("wait > interval '1 day 02:00'", "postgres").sql()
