"""Each edited clause can be applied to the old query alone, or taken out of the new one."""

import pytest

from dbt_dex.sql.clauses import edited_clauses
from dbt_dex.sql.parse import parse

ONE_EDIT = [
    ("expression", "select a, b from t", "select a, b + 1 as b from t"),
    ("added filter", "select a from t", "select a from t where a > 1"),
    ("removed filter", "select a from t where b and a > 1", "select a from t where b"),
    ("filter", "select a from t where b and a > 1", "select a from t where b and a >= 1"),
    ("join type", "select a from t join u on x = y", "select a from t left join u on x = y"),
    ("added join", "select a from t", "select a from t join u on x = y"),
    ("removed join", "select a from t join u on x join v on y", "select a from t join v on y"),
    ("DISTINCT", "select a from (select a from t) s", "select a from (select distinct a from t) s"),
    ("set operation", "select 1 union select 2", "select 1 union all select 2"),
    ("query", "select 1 as a", "select 1 as a union select 2"),
    ("query", "with c as (select 1) from c", "with c as (select 1 union select 2) from c"),
]


def tree(sql):
    return parse(sql, "duckdb")


@pytest.mark.parametrize(("kind", "old", "new"), ONE_EDIT)
def test_one_edit_turns_each_query_into_the_other(kind, old, new):
    [clause] = edited_clauses(tree(old), tree(new))
    assert clause.kind == kind
    assert clause.applied().sql() == tree(new).sql()
    assert clause.reverted().sql() == tree(old).sql()


def test_an_edit_leaves_the_others_out_and_brings_the_cte_that_it_reads():
    old = "select a from t"
    new = "with c as (select 1 as x) select -a as a from t join c on a = x"
    expression, join = edited_clauses(tree(old), tree(new))
    assert expression.applied() == tree("select -a as a from t")
    assert join.applied() == tree("with c as (select 1 as x) select a from t join c on a = x")


@pytest.mark.parametrize(
    ("join", "kinds"), [("left join", []), ("inner join", ["join type"])], ids=["same", "edited"]
)
def test_import_ctes_and_a_final_cte_are_no_edit(join, kinds):
    old = (
        "with paid as (select id, sum(n) as n from db.payments group by id)"
        " select o.id, paid.n from db.orders as o left join paid on o.id = paid.id"
    )
    new = (
        "with o as (select * from db.orders), paid as (select * from db.payments),"
        " totals as (select id, sum(n) as n from paid group by id),"
        f" final as (select o.id, totals.n from o {join} totals on o.id = totals.id)"
        " select * from final"
    )
    cast = "select cast(id as int) as id from ({}) s".format  # as a contract has it
    for one, other in [(old, new), (new, old), (cast(old), cast(new))]:
        assert [each.kind for each in edited_clauses(tree(one), tree(other))] == kinds


def test_a_filter_in_an_import_cte_is_still_a_filter():
    sql = "with o as (select * from db.orders {}) select id from o"
    [clause] = edited_clauses(tree(sql.format("")), tree(sql.format("where id > 1")))
    assert clause.kind == "added filter"
