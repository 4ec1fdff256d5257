"""Review. A model reads another relation than before, as after a new latest version.

Fix: Check that the rows mean the same.

Before:
    select customer_id from {{ ref('orders') }}
Bad:
    select customer_id from {{ ref('customers') }}
Good:
    select distinct customer_id from {{ ref('orders') }}
"""

from dbt_dex.changes.impact import Change, Impact
from dbt_dex.core.rules import Rule
from dbt_dex.project.manifest import Node, Project
from dbt_dex.rules.plan._risk import Risk, Risks

REPOINTED_REF = Rule(__file__, "warn")


def check(change: Change, impact: Impact) -> Risks:
    old, node, edits = change.old, change.node, impact.edits
    if not old or node.kind not in ("model", "snapshot"):
        return
    was = {each.id for each in _stored_parents(edits.before, old)}
    now = {edits.old.get(each.id, each).id for each in _stored_parents(edits.after, node)}
    if (gone := sorted(was - now)) and (come := sorted(now - was)):
        yield Risk("review", f"It reads {', '.join(come)} in place of {', '.join(gone)}.")
    if change.edit:
        earlier, later = (
            {name for sql in impact.sql(*side) for name in edits.literals.outside(sql)}
            for side in ((impact.before, old), (impact.after, node))
        )
        for name in sorted(later - earlier):
            text = f"It now reads {name}, which is no model or source of the project."
            yield Risk("review", text, "Check that it exists, or declare it as a source.")


def _stored_parents(project: Project, node: Node) -> set[Node]:
    found: set[Node] = set()
    for parent in (project.nodes[key] for key in node.parents if key in project.nodes):
        inlined = parent.materialized == "ephemeral"
        found |= _stored_parents(project, parent) if inlined else {parent}
    return found
