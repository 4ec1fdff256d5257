"""A left join that never finds a match, and what would match instead."""

from contextlib import suppress

from sqlglot import exp

from dbt_dex.commands.rows.evidence import Evidence, Unproven
from dbt_dex.commands.rows.verdict import RowDefect, plainly_meant
from dbt_dex.measure.rows import proofs
from dbt_dex.measure.rows.probes import Counts
from dbt_dex.rules.rows.never_matches import NEVER_MATCHES
from dbt_dex.semantics.column_origins import query_of, source_of

FEW_ROWS, MOST_RIVALS = 100, 24


def never_matches(counts: Counts, evidence: Evidence) -> RowDefect | None:
    site, rows = evidence.site, counts.rows_in
    is_blank = site.kind == "left" and site.keys and rows and counts.unmatched == rows
    if not is_blank or counts.null_keys == rows or plainly_meant(site):
        return None
    what = f"finds no match for any of {rows:,} rows"
    with suppress(Unproven):
        pairs = [*site.keys, *((_loose(left), _loose(right)) for left, right in site.keys)]
        others, *met = evidence.ask(proofs.overlaps_sql(site, pairs, evidence.dialect))
        failing = next((n for n in range(len(site.keys)) if not met[n]), None)
        linking = [each for each in site.conditions if site.links(each)]
        # Where each key has matches, or has them but for a filter, the join is merely selective.
        if not others or failing is None or evidence.unfiltered_loss(linking) < rows:
            return None
        if met[len(site.keys) + failing]:
            fix = "The keys do match as text, without regard to case and spaces. Make them alike."
            return RowDefect(NEVER_MATCHES, "warn", rows, what, fix)
        if rival := _rival(evidence, *site.keys[failing]):
            return RowDefect(
                NEVER_MATCHES, "warn", rows, what, f"Check its columns: {rival} would match."
            )
        is_sample = rows < FEW_ROWS and evidence.is_numeric(site.keys[failing][1])
        return RowDefect(NEVER_MATCHES, "info" if is_sample else "warn", rows, what)
    return None


def _loose(value: exp.Expr) -> exp.Expr:
    text = exp.Lower(this=exp.cast(value, "text"))
    return exp.func("replace", text, exp.Literal.string(" "), exp.Literal.string(""))


def _rival(evidence: Evidence, left: exp.Expr, right: exp.Expr) -> str | None:
    """The other pair of columns that shares the most values, if any shares one."""
    pairs = [(left, each) for each in _beside(evidence, right)]
    pairs += [(each, right) for each in _beside(evidence, left)]
    with suppress(Unproven):
        loose = [(_loose(one), _loose(other)) for one, other in pairs]
        _, *met = evidence.ask(proofs.overlaps_sql(evidence.site, loose, evidence.dialect))
        if any(met):
            return " = ".join(each.sql().replace('"', "") for each in pairs[met.index(max(met))])
    return None


def _beside(evidence: Evidence, key: exp.Expr) -> list[exp.Expr]:
    if not (column := key.find(exp.Column)):
        return []
    source = source_of(column)
    obj = evidence.relations.find(source) if isinstance(source, exp.Table) else None
    query = query_of(source)
    names = [c["name"] for c in obj["columns"] if c["family"] != "nested"] if obj else []
    names = query.named_selects if isinstance(query, exp.Query) else names
    others = [name for name in names if name.lower() != column.name.lower()][:MOST_RIVALS]
    return [exp.column(name, column.args["table"].copy(), quoted=True) for name in others]
