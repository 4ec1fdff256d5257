"""Breaking when the SELECT and its enforced contract disagree. Review when a type is uncertain or a
constraint is new.

Fix: Make the contract and the SELECT agree.

Before:
    select order_id from {{ ref('orders') }}
    # my.yml
    models:
      - name: my_model
        config: {contract: {enforced: true}}
        columns: [{name: order_id, data_type: integer}]
Bad:
    select order_id as id from {{ ref('orders') }}
Good:
    select order_id from {{ ref('orders') }} where amount > 0
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from sqlglot import exp

from dbt_dex.changes.impact import Change, Impact, by_name
from dbt_dex.core.phrases import mentioned
from dbt_dex.core.rules import Rule
from dbt_dex.project.manifest import Node
from dbt_dex.rules.plan._risk import Risk, Risks
from dbt_dex.semantics.columns.namespace import Spelling
from dbt_dex.semantics.columns.shape import Field
from dbt_dex.semantics.contracts import is_enforced
from dbt_dex.sql.types import named

BROKEN_CONTRACT = Rule(__file__, "error")
_TERMS = ("type", "expression", "columns", "to", "to_columns")


def check(change: Change, impact: Impact) -> Risks:
    node, fields = change.node, change.after[0].fields
    if is_enforced(node) and fields is not None:
        old = change.old if change.old and is_enforced(change.old) else None
        yield from _columns(change, old, impact.after.dialect)
        yield from _constraint_risks(change, old, fields)


def _columns(change: Change, old: Node | None, dialect: str | None) -> Risks:
    produced, earlier = by_name(change.after[0].fields), by_name(change.stored.old)
    agreed = {name.lower(): column for name, column in old.columns.items()} if old else {}
    for name, column in change.node.columns.items():
        if not (found := produced.pop(name.lower(), None)):
            yield Risk(
                "breaking", "The contract promises it, but the SELECT lacks it.", column=name
            )
            continue
        was, terms = earlier.get(name.lower()), agreed.get(name.lower(), {})
        spelled = Spelling(dialect).name(exp.to_identifier(name, quoted=bool(column.get("quote"))))
        as_before = was and (was.name, terms.get("name")) == (found.name, name)
        if found.name != spelled and not as_before:
            yield Risk("breaking", f"The SELECT spells it {found.name}.", column=name)
        given = column.get("data_type")
        promised = named(given or "", dialect)
        unchanged = was and terms and (was.type, terms.get("data_type")) == (found.type, given)
        if found.type != promised and not unchanged:
            certain = found.type.known and found.type.base != promised.base
            text = f"The contract promises {given}, and the SELECT gives {found.type}."
            yield Risk("breaking" if certain else "review", text, column=name)
    for extra in produced.values():
        yield Risk("breaking", "The SELECT gives it, but the contract lacks it.", column=extra.name)


def _constraint_risks(change: Change, old: Node | None, fields: tuple[Field, ...]) -> Risks:
    earlier = list(_constraints(old)) if old else []
    dropped = [each.name for each in change.columns.dropped]
    for each in _constraints(change.node):
        kind, columns = each["type"], each["columns"] or []
        gone = mentioned(dropped, (columns, each["expression"]))
        for name in gone + mentioned(change.lost_upstream, each["to_columns"] or ""):
            yield Risk("breaking", f"A {kind} constraint names it, but it is gone.", column=name)
        if kind in ("not_null", "primary_key"):
            for name in (f.name for f in fields if f.always_null and f.name in columns):
                yield Risk("breaking", f"It is always null, against its {kind}.", column=name)
        if each not in earlier and not gone:
            text = f"A {kind} constraint is new or changed, and a row may break it."
            yield Risk("review", text, "Test the same rule on the data first.", *columns[:1])


def _constraints(node: Node) -> Iterator[Mapping[str, Any]]:
    given = list(node.constraints)
    for name, column in node.columns.items():
        given += [{**each, "columns": [name]} for each in column.get("constraints") or []]
    for each in given:
        terms = {term: each.get(term) or None for term in _TERMS}
        # Compiling turns the `ref` in `to` into a relation, which follows the target.
        yield terms | {"to": terms["to"] and re.findall(r"\w+", terms["to"])[-1:]}
