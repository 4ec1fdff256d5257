"""Review. SQL computes with a column whose kind of type may have changed.

Fix: Check that the expression takes the new type.

Before:
    select cast(amount as integer) as amount from {{ ref('orders') }}
    -- my_total.sql
    select sum(amount) as total from {{ ref('my_model') }}
Bad:
    select cast(amount as text) as amount from {{ ref('orders') }}
Good:
    select cast(amount as bigint) as amount from {{ ref('orders') }}
"""

from collections.abc import Iterator

from dbt_dex.changes.impact import Change, Impact
from dbt_dex.core.rules import Rule
from dbt_dex.rules.plan._risk import ChainedRisks, Risk, explained
from dbt_dex.semantics.columns.shape import Field, Origin

RETYPED_INPUT = Rule(__file__, "warn")


def check_project(impact: Impact) -> ChainedRisks:
    """Where neither type is known, all that has one cause is one finding."""
    edits = impact.edits
    guesses: dict[str, list[tuple[str, list[str]]]] = {}
    for change in impact.changes:
        for was, now in _retyped_inputs(change):
            chain = change.chain(now.name)
            if was.type.known or now.type.known:
                text = f"It computes with this column, which goes from {was.type} to {now.type}."
                yield explained(edits, Risk("review", text, column=now.name), chain)
            else:
                cause = edits.variables_behind(edits.after.nodes[chain[0]])
                guesses.setdefault(cause or f"the edit of {chain[0]}", []).append((now.name, chain))
    for cause, [(column, chain), *rest] in guesses.items():
        text = f"It computes with this column, whose type {cause} may change."
        if others := sorted({edits.after.nodes[each[-1]].name for _, each in rest}):
            text += f" Also affected: {', '.join(others)}."
        yield Risk("review", text, column=column), chain


def _retyped_inputs(change: Change) -> Iterator[tuple[Field, Field]]:
    used = {origin for each in change.after for origin in each.usage.computed_on}
    for cause in change.causes:
        for was, now in cause.stored.retyped:
            same_family = was.type.family is not None and was.type.family == now.type.family
            if not same_family and Origin(cause.node.id, now.name) in used:
                yield was, now
