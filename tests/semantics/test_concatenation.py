"""`||` gives null for a null text, but PostgreSQL's passes over a null array."""

import pytest
import sqlglot

from dbt_dex.semantics.null_filters import rejected_nulls
from dbt_dex.semantics.values import literal


@pytest.mark.parametrize(
    ("condition", "rejects"),
    [("t.a || '-' = u.b", True), ("t.a || u.c = u.b", False), ("t.a || '{1}' = u.b", False)],
)
def test_only_a_text_is_known_to_spread_its_null(condition, rejects):
    assert (("t", "a") in rejected_nulls(sqlglot.parse_one(condition, "postgres"))) == rejects


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("'db' || '.' || 'raw'", "db.raw"),
        ("concat('db', ('.' || upper('raw')))", "db.RAW"),
        ("lower('Straße')", None),
        ("concat('db', t.a)", None),
        ("'db' || t.a", None),
        ("'db' || null", None),
    ],
)
def test_joined_texts_are_a_constant(value, text):
    assert literal(sqlglot.parse_one(value, "duckdb")) == text
