"""The few constants that a column can hold.

    select case when paid then 'paid' else o.status end as state from orders as o

If a test accepts only 'open' and 'void' for `orders.status`, `state` is one of three, or null.
"""

from dataclasses import replace

from sqlglot import exp

from dbt_dex.semantics.bound import BoundModel
from dbt_dex.semantics.column_origins import choices, outputs, query_of, source_of
from dbt_dex.semantics.facts import Evidence, Facts, Listed, because
from dbt_dex.semantics.reasoner import Reasoner

_CHANGING = (
    *(exp.Lower, exp.Upper, exp.Trim),
    *(exp.DateTrunc, exp.TimestampTrunc, exp.Date, exp.TsOrDsToDate),
)
_UNCHANGED = because("guess", "a cast, an UNNEST or a default leaves the values as they are")


def model_facts(bound: BoundModel, reasoner: Reasoner) -> Facts:
    """All that follows from a model's SQL and the facts of its parents."""
    listed = {}
    for name in bound.query.named_selects:
        values, evidence = possible_values(bound, reasoner, outputs(bound.query, name))
        if values and evidence is not None:
            listed[name] = Listed(values, evidence)
    return replace(reasoner.facts(bound.query), values=listed, foreign_keys=())


def possible_values(
    bound: BoundModel, reasoner: Reasoner, expressions: list[exp.Expr]
) -> tuple[list[str], Evidence | None]:
    """The constants that these are known to take, and any evidence that they take no others."""
    origins, found, evidence, is_all = bound.origins, list[str](), Evidence(), True
    for node in (each for value in expressions for each in origins.walk(value, _choices)):
        if (text := literal(node)) is not None:
            found.append(text)
        elif not isinstance(node, exp.Column):
            is_all = is_all and bool(isinstance(node, exp.Null) or _choices(node))
        elif not origins.root(node):
            is_all = is_all and bool(origins.step(node))
        elif (table := source_of(node)) and (listed := reasoner.facts(table).values.get(node.name)):
            found, evidence = found + listed.values, evidence | listed.evidence
        else:
            is_all = False
        if _may_change(node):
            evidence |= _UNCHANGED
    return list(dict.fromkeys(found)), evidence if is_all else None


def literal(node: exp.Expr) -> str | None:
    if isinstance(node, exp.Boolean):
        return str(node.this).lower()
    if isinstance(node, exp.Neg) and node.this.is_number:
        return f"-{node.this.name}"
    return node.name if isinstance(node, exp.Literal) else _constant_text(node)


def _constant_text(node: exp.Expr) -> str | None:
    """What texts give that are only joined or put in another case, as `upper('db' || '.x')`."""
    if node.is_string:
        return node.name
    if not isinstance(node, exp.DPipe | exp.Concat | exp.Paren | exp.Upper | exp.Lower):
        return None
    parts = [_constant_text(part) for part in node.iter_expressions()]
    if None in parts:
        return None
    text = "".join(filter(None, parts))
    if not isinstance(node, exp.Upper | exp.Lower):
        return text
    if not text.isascii():  # engines disagree on the case of other letters
        return None
    return text.upper() if isinstance(node, exp.Upper) else text.lower()


def _choices(node: exp.Expr) -> list[exp.Expr]:
    return [] if isinstance(node, _CHANGING) else choices(node)


def _may_change(node: exp.Expr) -> bool:
    if isinstance(node, exp.Column) and (source := source_of(node)):
        is_plain = query_of(source) or isinstance(source.this, exp.Identifier)
        return not is_plain or bool(source.args.get("pivots"))
    if isinstance(node, exp.Cast):
        is_text = node.to.is_type("text", "varchar") and not node.to.expressions
        return not (isinstance(node.this, exp.Null) or (is_text and node.this.is_string))
    return isinstance(node, exp.Lag | exp.Lead) and bool(node.args.get("default"))
