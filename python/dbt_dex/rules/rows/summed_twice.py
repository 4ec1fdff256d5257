"""A sum takes one amount in several times: it adds up a running total, the subtotals of a ROLLUP
together with their parts, or a measure that a join in a model upstream has repeated. A warning
where the repeated rows were looked up, since they may be prices that are meant to count each time.

Fix: Add it up at its own grain, before the join.

Given:
    -- my_history.sql
    select amount, sum(amount) over (order by order_id) as so_far from {{ ref('orders') }}

Bad:
    select sum(so_far) as revenue from {{ ref('my_history') }}

Good:
    select sum(amount) as revenue from {{ ref('my_history') }}
"""

from contextlib import suppress

from sqlglot import exp

from dbt_dex.core.errors import CompileError
from dbt_dex.core.phrases import short_name
from dbt_dex.core.records import Severity
from dbt_dex.core.rules import Rule
from dbt_dex.core.settings import EXPECT_ROW_FANOUT
from dbt_dex.measure.rows.model import MeasuredModel, Unproven
from dbt_dex.measure.rows.proofs import Repeats, total_repeats_sql
from dbt_dex.measure.rows.sums import Lead, Sums, subtotal_repeats_sql, window_repeats_sql
from dbt_dex.semantics.chain import is_windowed
from dbt_dex.semantics.join_intent import plainly_meant
from dbt_dex.semantics.joins import join_sites
from dbt_dex.sql.parse import NotUnderstood, inlined_model

SUMMED_TWICE = Rule(__file__, "error", skews=True)


def probes(model: MeasuredModel) -> int:
    return 1 if model.query.find(exp.Sum) else 0


def check(model: MeasuredModel) -> None:
    if EXPECT_ROW_FANOUT.of(model.node.raw):
        return
    sums, reported = Sums(model), set()
    for total in model.query.find_all(exp.Sum):
        if inlined_model(total) or is_windowed(total):
            continue
        for lead in sums.leads(model.node.id, total.this):
            with suppress(Unproven, NotUnderstood, CompileError):
                key = lead.path, id(lead.place)
                if key not in reported and _report_if_proven(model, sums, total, lead):
                    reported.add(key)
                    break


def _report_if_proven(model: MeasuredModel, sums: Sums, written: exp.Sum, lead: Lead) -> bool:
    query, total, place = sums.inlined(written, lead)
    holder = lead.path[-1] if lead.path else model.node.id
    where = f" in {short_name(holder)}" if lead.path else ""
    name = column.name if (column := total.find(exp.Column)) else "it"

    def report(how: str, fix: str | None = None, severity: Severity = "error") -> bool:
        text = f"It adds up {name}, which {how}."
        finding = model.run.report(SUMMED_TWICE, model.node.id, text, fix, severity=severity)
        model.locate(finding, written, holder)
        return True

    if isinstance(place, exp.Window):
        kind = "a running total" if place.args.get("order") else "the total of several rows"
        fix = "Add up the amounts themselves, or take one row of each total."
        repeats = model.ask(window_repeats_sql(total, place, model.dialect))[0]
        return bool(repeats) and report(f"is {kind}{where}", fix)
    if not isinstance(place, exp.Join):
        fix = "Keep one level of the subtotals, as `grouping(...)` tells them apart."
        repeats = model.ask(subtotal_repeats_sql(total, place, model.dialect))[0]
        return bool(repeats) and report(f"holds subtotals beside their parts{where}", fix)
    for site in (s for s in join_sites(query)[1] if s.join is place and not plainly_meant(s)):
        for each in (t for t in site.flow.totals if t.function is total and t.side):
            sql = total_repeats_sql(site, each, str(each.side), True, model.dialect)
            found = Repeats._make(map(int, model.ask(sql)))
            repeats = found.uneven if each.is_average else found.repeated
            if repeats and not (each.side == "right" and found.is_price_list()):
                how = f"the join to {site.alias}{where} repeats"
                return report(how, severity="error" if each.side == "left" else "warn")
    return False
