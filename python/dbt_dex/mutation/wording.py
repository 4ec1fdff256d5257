"""What a test protects, in words: the opposite of the defect that it is written for."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from sqlglot import exp

from dbt_dex.core.phrases import plural, spoken
from dbt_dex.mutation.mutant import Mutant
from dbt_dex.mutation.operators import quoted
from dbt_dex.mutation.variant import Defect
from dbt_dex.sql.clock import is_clock
from dbt_dex.sql.parse import INLINED, conjuncts

LONGEST_NAME = 63
"""PostgreSQL's limit, since dbt names a table after the test."""
_SIGNS = {">=": "at least", "<=": "at most", "<>": "is not", ">": "above", "<": "below", "=": "is"}
_SIGNS |= {"+": "plus", " - ": " minus ", "/": "per", "*": "times"}
_FILLER = {"the", "a", "an", "cast", "as", "its", "that"}
_LOOSE_ENDS = {"by", "of", "is", "for", "when", "where", "with", "on", "no", "at", "not", "only"}
_LOOSE_ENDS |= {"equals", "exactly", "above", "below", "least", "most", "and", "or", "term", "in"}
_TOTALS = {
    "sum": "adds up",
    "avg": "averages",
    "min": "takes the lowest",
    "max": "takes the highest",
}
_OUTCOME = "\0"
"""Stands for what the test expects of the column that a sentence is about."""
_TIME = re.compile(r"(?i)(_at|_on|date|day|time|timestamp|_ts|_from|_until)\b")
_UNIT = re.compile(r"(?i)(?:^|_)(second|minute|hour|day|week|month|year)s?(?=_|`|$)")
_STEPS = {"add": "adds", "sub": "subtracts", "mul": "multiplies by", "div": "divides by"}


def promise(defect: Defect, expected: Sequence[Mapping[str, object]]) -> str:
    """One sentence, without its full stop. `expected` are the test's rows."""
    node, operator = defect.node, defect.operator.name
    sentence = str(_PROMISES[operator](node))
    if operator == "wrong_column" and (other := re.search(r" reads (`.+?`)", defect.description)):
        sentence += f", not {other[1]}"
    owner = _owner(node)
    values = {
        spoken(v) for row in expected for k, v in row.items() if f"`{k}`".lower() == owner.lower()
    }
    if len(values) == 1 and values <= {"true", "false", "null", "0"}:
        return sentence.replace(_OUTCOME, f"is {values.pop()}")
    if isinstance(node, exp.GT | exp.LT):
        return sentence.replace(f"{_OUTCOME} when", "leaves out the case where")
    return sentence.replace(f"{_OUTCOME} when", "covers the case where")


def failure(mutant: Mutant) -> str:
    """The defect, with its column's name for SQL that is too long to quote whole."""
    defect = mutant.defect
    text = re.sub(r"^`[^`]*\.\.\.`", lambda _: _owner(defect.node), defect.description)
    if defect.cte:
        text += f", in the CTE {defect.cte}"
    return f"{text}, in an incremental run" if mutant.incremental else text


def test_name(model: str, sentence: str, may_be_long: bool = False) -> str:
    """The model's name leads, as far as there is room. A long name is better than half of one."""
    for sign, word in _SIGNS.items():
        sentence = sentence.replace(sign, f" {word} ")
    words = [w for w in re.findall(r"[a-z0-9][a-z0-9_]*", sentence.lower()) if w not in _FILLER]
    stems = [model.lower(), model.lower().rpartition("__")[2]] if model.isascii() else []
    names = ["_".join([stem, *words]) for stem in stems]
    whole, room = "_".join(words), LONGEST_NAME - len("_99")
    if may_be_long and len(whole) <= room + 30:
        return next((name for name in names if len(name) <= room), whole)
    for most in (9, 4, 3, 2):  # long names lose their first words
        names.append("_".join(part for word in words for part in word.split("_")[-most:]))
    while words[1:]:  # and then the sentence its last
        words.pop()
        if words[-1] not in _LOOSE_ENDS:
            names.append("_".join(part for word in words for part in word.split("_")[-4:]))
    return next((name for name in names if len(name) <= room), names[-1][:room])


def _short(node: exp.Expr) -> str:
    """Without the tables' names and the casts."""
    while isinstance(node, exp.Cast | exp.Paren | exp.Ordered):
        node = node.this
    node = node.copy()
    for cast in reversed(list(node.find_all(exp.Cast))):
        cast.replace(cast.this)
    for column in node.find_all(exp.Column):
        column.set("table", None)
    if isinstance(node, exp.Not) and isinstance(node.this, exp.Is):
        return f"{_short(node.this.this)[:-1]} is not {_short(node.this.expression)[1:]}"
    if isinstance(node, exp.Connector):
        return f"{_short(node.left)} {node.key} {_short(node.right)}"
    columns = [each.name for each in node.find_all(exp.Column)]
    text = quoted(node)
    if len(text) > 48 and columns and not isinstance(node, exp.Predicate):
        return f"the term with `{columns[0]}`"
    return text


def _owner(node: exp.Expr) -> str:
    """The column, the join or the filter that a node is part of."""
    holder = node.find_ancestor(exp.Alias, exp.Join, exp.Where, exp.Having, exp.Qualify, exp.Select)
    if isinstance(holder, exp.Alias):
        return f"`{holder.alias}`"
    if isinstance(holder, exp.Join):
        return f"the join to {_table(holder.this)}"
    return "the result" if isinstance(holder, exp.Select) else "the filter"


def _table(source: exp.Expr) -> str:
    name = source.name if isinstance(source, exp.Table) else ""
    name = source.alias if len(source.alias) > 3 or not name else name
    return f"`{name.removeprefix(INLINED).rpartition('__')[2]}`" if name else "the subquery"


def _rows(node: exp.Expr) -> str:
    cte = node.find_ancestor(exp.CTE)
    return f"`{cte.alias}`" if cte else "the result"


def _boundary(node: exp.Expr) -> str:
    limit = node.args["high"] if isinstance(node, exp.Between) else node.expression
    case = f"{_short(node.this)} equals {_short(limit)}"
    holds = not isinstance(node, exp.GT | exp.LT)
    holder = node.parent
    while isinstance(holder, exp.Connector | exp.Paren):
        holder = holder.parent
    if isinstance(holder, exp.Where | exp.Having | exp.Qualify):
        return f"{'keeps' if holds else 'drops'} a row when {case}"
    if isinstance(holder, exp.Join):
        return f"{'joins' if holds else 'does not join'} {_table(holder.this)} when {case}"
    if isinstance(node.parent, exp.Alias):
        return f"{_owner(node)} is {str(holds).lower()} at exactly {_short(limit)}"
    return f"{_owner(node)} {_OUTCOME} when {case}"


def _join_type(join: exp.Join) -> str:
    return f"{'keeps' if join.side else 'drops'} a row with no {_table(join.this)}"


def _join_condition(node: exp.Expr) -> str:
    join = node.find_ancestor(exp.Join)
    assert join
    if isinstance(node, exp.EQ) and all(isinstance(s, exp.Column) for s in (node.left, node.right)):
        own = (side for side in (node.left, node.right) if side.text("table") == join.alias_or_name)
        node = next(own, node.left)
    if isinstance(node, exp.Predicate | exp.Connector | exp.Not):
        return f"joins {_table(join.this)} only when {_short(node)}"
    return f"ignores {_table(join.this)} rows of another {_short(node)}"


def _branch(branch: exp.If) -> str:
    operand = branch.parent and branch.parent.args.get("this")
    when = f"{_short(operand)} is {_short(branch.this)}" if operand else _short(branch.this)
    result = branch.args["true"]
    is_plain = isinstance(result, exp.Literal | exp.Boolean | exp.Null | exp.Column)
    if branch.parent and isinstance(branch.parent.parent, exp.AggFunc):
        return f"{_owner(branch)} takes in rows where {when}"
    outcome = f"is {_short(result)}" if is_plain else _OUTCOME
    if not is_plain and (column := result.find(exp.Column)):
        is_own = _short(column) == _owner(branch)
        outcome = "is filled in" if is_own else f"comes from {_short(column)}"
    return f"{_owner(branch)} {outcome} when {when}"


def _connector(node: exp.Connector) -> str:
    if _owner(node) == "the filter":
        verb = "keeps a row only if also" if isinstance(node, exp.And) else "also keeps rows where"
        return f"{verb} {_short(node.right)}"
    verb = "also needs" if isinstance(node, exp.And) else "also accepts"
    return f"{_owner(node)} {verb} {_short(node.right)}"


def _constant(node: exp.Expr) -> str:
    assert node.parent
    if isinstance(node.parent, exp.In):
        return _when(node, f"{_short(node.parent.this)} is {_short(node)}")
    if isinstance(node.parent, exp.Mul | exp.Div):
        return _step(node.parent)
    if (owner := _owner(node)) == "the filter":
        return _filter(node.parent)
    if isinstance(node.parent, exp.EQ) and node is node.parent.right:
        return _when(node, f"{_short(node.parent.left)} is {node.name}")
    if isinstance(node.parent, exp.GT | exp.GTE | exp.LT | exp.LTE):
        return f"{owner} draws the line at {_short(node.parent)}"
    return f"{owner} has its limit at {node.name}"


def _when(node: exp.Expr, case: str) -> str:
    if (owner := _owner(node)) == "the filter":
        return f"{'drops' if node.find_ancestor(exp.Not) else 'keeps'} a row when {case}"
    return f"{owner} {_OUTCOME} when {case}"


def _column(node: exp.Expr) -> str:
    return f"{_owner(node)} goes by {_short(node)}"


def _step(node: exp.Binary) -> str:
    owner, is_scaled = (
        _owner(node),
        isinstance(node, exp.Mul | exp.Div) and node.right.is_number,
    )
    if is_scaled and (units := _UNIT.findall(owner.lstrip("`"))):
        return f"{owner} is in {units[0].lower()}s"
    if is_scaled and "cent" in node.left.sql().lower():
        return f"{owner} is converted from cents"
    term = _short(node.right)
    if (interval := node.right.find(exp.Interval)) and not node.right.find(exp.Column):
        numbers = [each.name for each in node.right.find_all(exp.Literal)]
        if all(map(str.isdigit, numbers)) and not node.right.find(exp.Add, exp.Sub, exp.Div):
            term = plural(math.prod(map(int, numbers)), _unit_of(interval))
    start = node.left.unnest()
    if isinstance(node, exp.Add | exp.Sub) and (is_clock(start) or isinstance(start, exp.Column)):
        term += " to " if isinstance(node, exp.Add) else " from "
        term += "the present" if is_clock(start) else _short(start)
    return f"{owner} {_STEPS[node.key]} {term}"


def _end(key: exp.Expr, is_top: bool) -> str:
    words = (
        ("earliest", "latest")
        if _TIME.search(_short(key)) and not key.find(exp.Case)
        else ("lowest", "highest")
    )
    name = _short(key).replace("the term with", "rank by")
    return f"the {words[is_top]} {name}"


def _order(key: exp.Expr) -> str:
    window, is_down = key.find_ancestor(exp.Window), bool(key.args.get("desc"))
    if _keeps_one(key):
        return f"keeps only the row with {_end(key, is_down)}"
    pick = window and window.this.find(exp.Lag, exp.Lead, exp.FirstValue, exp.LastValue)
    if isinstance(pick, exp.Lag | exp.Lead):
        which = "next" if isinstance(pick, exp.Lead) != is_down else "previous"
        return f"{_owner(key)} looks at the {which} row by {_short(key)}"
    if pick:
        return f"{_owner(key)} comes from {_end(key, is_down == isinstance(pick, exp.FirstValue))}"
    return f"{_owner(key)} starts from {_end(key, is_down)}"


def _partition(key: exp.Expr) -> str:
    what = "keeps a row" if _keeps_one(key) else f"{_owner(key)} is separate"
    return f"{what} for each {_short(key)}"


def _keeps_one(key: exp.Expr) -> bool:
    """Whether it is a key of a de-duplication."""
    clauses = key.root().find_all(exp.Where, exp.Qualify)
    filters = (each for clause in clauses for each in conjuncts(clause.this))
    window = key.find_ancestor(exp.Window)
    return bool(window) and any(_numbering(each) is window for each in filters)


def _numbering(node: exp.Expr) -> exp.Window | None:
    """The `row_number` that a condition compares with 1."""
    if not (isinstance(node, exp.EQ | exp.LTE) and node.right.is_int and node.right.name == "1"):
        return None
    named = (a.this for a in node.root().find_all(exp.Alias) if a.alias == node.left.name)
    window = next((each for each in [node.left, *named] if isinstance(each, exp.Window)), None)
    return window if window and isinstance(window.this, exp.RowNumber) else None


def _total(node: exp.Expr) -> str:
    if isinstance(node, exp.Min | exp.Max) and isinstance(node.this, exp.Column):
        return f"{_owner(node)} is {_end(node.this, isinstance(node, exp.Max))} of its group"
    if _short(node.this) == _owner(node):
        return f"{_owner(node)} {_TOTALS[node.key]} over all rows of a group"
    if not isinstance(node.this, exp.Case):
        return f"{_owner(node)} {_TOTALS[node.key]} {_short(node.this)}"
    value = node.this.args["ifs"][0].args["true"]
    if value.is_number:
        return f"{_owner(node)} {'counts every' if node.key == 'sum' else 'heeds any'} matching row"
    return f"{_owner(node)} {_TOTALS[node.key]} {_short(value)} of the matching rows"


def _fallback(node: exp.Coalesce) -> str:
    last, columns = node.expressions[-1], list(node.this.find_all(exp.Column))
    result = (
        f"is {_short(last)}"
        if len(_short(last)) < 24
        and not node.expressions[1:]
        and isinstance(node.parent, exp.Alias)
        else "falls back"
    )
    missing = _short(columns[0] if len(columns) == 1 else node.this)
    if missing == _owner(node) or (result != "falls back" and not columns):
        return f"{_owner(node)} {result.replace('is', 'defaults to', 1)}"
    return f"{_owner(node)} {result} when {missing} is null"


def _counted(distinct: exp.Distinct) -> str:
    value = distinct.expressions[0]
    value = value.args["ifs"][0].args["true"] if isinstance(value, exp.Case) else value
    return _short(value) if isinstance(value, exp.Column) else "value"


def _filter(node: exp.Expr) -> str:
    if (window := _numbering(node)) and (order := window.args.get("order")):
        key = order.expressions[0]
        return f"keeps only the row with {_end(key, bool(key.args.get('desc')))}"
    verb, node = ("drops", node.this) if _is_unless(node) else ("keeps only", node)
    if isinstance(node, exp.Coalesce) and node.expressions == [exp.false()]:
        node = node.this
    return f"{verb} rows where {_short(node)}{' is true' if isinstance(node, exp.Column) else ''}"


def _is_unless(node: exp.Expr) -> bool:
    return isinstance(node, exp.Not) and not isinstance(node.this, exp.Is)


def _unit_of(node: exp.Expr) -> str:
    return node.text("unit").lower().removesuffix("s")


def _unit(node: exp.Expr) -> str:
    unit = _unit_of(node)
    if isinstance(node, exp.DateTrunc | exp.TimestampTrunc):
        return f"{_owner(node)} starts from the beginning of the {unit}"
    if isinstance(node, exp.Interval) and node.this.is_string:
        return (
            f"{_owner(node)} uses an offset of {node.name} {unit}{'' if node.name == '1' else 's'}"
        )
    return f"{_owner(node)} counts in {unit}s"


_PROMISES: dict[str, Callable[[Any], str]] = {
    "boundary": _boundary,
    "predicate_removed": _filter,
    "predicate_negated": _filter,
    "and_or_swapped": _connector,
    "join_type": _join_type,
    "join_condition_dropped": _join_condition,
    "case_branch_missing": _branch,
    "ratio_inverted": lambda n: f"{_owner(n)} divides {_short(n.this)} by {_short(n.expression)}",
    "arithmetic": _step,
    "coalesce_dropped": _fallback,
    "window_shifted": lambda n: f"{_owner(n)} reads the right neighbouring rows",
    "window_partition": _partition,
    "window_order": _order,
    "order_reversed": _order,
    "aggregate_swapped": _total,
    "count_distinct_dropped": lambda n: f"{_owner(n)} counts each {_counted(n)} once",
    "distinct_dropped": lambda n: f"{_rows(n)} drops duplicate rows",
    "union_swapped": lambda n: (
        f"{_rows(n)} {'drops' if n.args.get('distinct') else 'keeps'} duplicate rows in its union"
    ),
    "wrong_column": _column,
    "wrong_constant": _constant,
    "date_unit": _unit,
}
