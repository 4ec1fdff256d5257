import pytest

from dbt_dex.semantics.hook_statements import HookFilter, UnsafeHook

OWN = {"database": "wh", "schema": "dex_scratch_1", "alias": "dex_replay_1"}
THIS = "wh.dex_scratch_1.dex_replay_1"


def runnable(hook):
    return HookFilter(OWN, "postgres", ["select * from orders, marks", hook]).runnable(hook, True)


@pytest.mark.parametrize(
    "hook",
    [
        f"delete from {THIS} where id in (select id from main.orders where note = ';')",
        f"merge into {THIS} t using main.orders o on o.id = t.id when matched then update set a = 1",
        "create temp table marks as select 1 as mark",
        "create table dex_scratch_1.marks as select 1; insert into dex_scratch_1.marks select 2",
        "set time zone 'UTC'",
    ],
)
def test_a_statement_that_stays_in_scratch_space_runs(hook):
    assert "; ".join(runnable(hook)) == hook


@pytest.mark.parametrize(
    "hook",
    [
        f"grant select on {THIS} to reader",
        f"-- for speed\ncreate index on {THIS} (id)",
        f"insert into audit.runs select count(*) from {THIS}",
        "drop table if exists marks",
    ],
)
def test_a_statement_that_the_rows_do_not_depend_on_is_left_out(hook):
    assert runnable(hook) == []


@pytest.mark.parametrize(
    "hook",
    [
        "delete from main.orders",
        "create temp view marks as select * from main.orders; delete from marks",
        "create view dex_scratch_1.marks as select * from main.orders",
        "create table other.dex_scratch_1.marks as select 1",
        f"with gone as (delete from main.orders returning id) delete from {THIS}",
        f"update {THIS} set id = nextval('main.ids')",
        f"truncate {THIS}, main.orders",
        "call tidy_up()",
    ],
)
def test_a_statement_that_may_write_outside_is_refused(hook):
    with pytest.raises(UnsafeHook):
        runnable(hook)
