"""Which defects to write tests for first, and what rows show them well."""

from sqlglot import exp

from dbt_dex.mutation.variant import Defect

_SUBTLE = ("join_type", "boundary", "join_condition_dropped", "window_partition")
_GROSS = ("predicate_negated", "and_or_swapped", "wrong_constant", "wrong_column", "date_unit")
_OF_VALUES = {"arithmetic", "ratio_inverted", "aggregate_swapped", "wrong_column", "date_unit"}
_OF_VALUES |= {"window_order", "window_shifted", "order_reversed"}


def subtlety(defect: Defect) -> int:
    """Tests for the subtle defects come first, since they kill the gross ones beside them."""
    name, is_limit = (
        defect.operator.name,
        isinstance(defect.node.parent, exp.GT | exp.GTE | exp.LT | exp.LTE),
    )
    if name == "wrong_constant" and is_limit:
        return len(_SUBTLE) - 1
    return _SUBTLE.index(name) if name in _SUBTLE else len(_SUBTLE) + (name in _GROSS)


def changes_values(defect: Defect) -> bool:
    """Whether it changes what is computed, rather than which rows there are."""
    is_computed = isinstance(defect.node, exp.If) and defect.node.args["true"].find(exp.Column)
    return defect.operator.name in _OF_VALUES or bool(is_computed)
