"""On rows that pass all of the parents' tests, the model's own logic breaks one of its `unique`,
`not_null` or `accepted_values` tests. Merely passing on a parent's untested value is no finding.

Fix: Handle the case in the SQL, or rule it out with a test on the parent.

Given:
    # my.yml
    models:
      - name: my_model
        columns: [{name: size, data_tests: [not_null]}]

Bad:
    select case when amount > 20 then 'large' when amount < 20 then 'small' end as size
    from {{ ref('orders') }}

Good:
    select case when amount > 20 then 'large' else 'small' end as size
    from {{ ref('orders') }}
"""

from collections.abc import Iterator
from functools import partial

from sqlglot import exp

from dbt_dex.core.rules import Rule
from dbt_dex.rules.hazards._review import Hazard, ModelUnderReview
from dbt_dex.semantics.chain import aggregates
from dbt_dex.semantics.column_origins import choices, outputs, query_of, source_of
from dbt_dex.semantics.nulls import absences, filters, operands
from dbt_dex.semantics.terms import is_first, unaliased
from dbt_dex.semantics.values import literal
from dbt_dex.sql.edits import Change
from dbt_dex.sql.parse import conjuncts
from dbt_dex.sql.spelling import joins_of
from dbt_dex.witness.claims import Check
from dbt_dex.witness.invent import Style
from dbt_dex.witness.runner import Output

TEST_CAN_FAIL = Rule(__file__, "warn")
_Cause = tuple[exp.Expr, str, Change]
"""What gives a null, in words, and an edit after which it does not."""


def check(model: ModelUnderReview) -> Iterator[Hazard]:
    knowledge, node = model.knowledge, model.bound.node
    spelling = {name.lower(): name for name in model.query.named_selects}
    for test in knowledge.tests(node):
        name = spelling.get(str(test.arguments.get("column_name")).strip('"`').lower())
        if not name or test.config.get("where"):
            continue
        if test.test_name == "not_null" and name not in model.declared.facts(model.query).not_null:
            yield from _of_nulls(model, name)
        elif test.test_name == "accepted_values" and (accepted := knowledge.accepted(test)):
            yield from _of_values(model, name, accepted)
    for key in model.grains:
        for place, why, checks in _merges(model, model.query, key):
            text = f"The test that {' + '.join(key)} is unique can fail: {why}."
            style = Style(awkward=not isinstance(place, exp.Query | exp.Group | exp.Join))
            subject, column = f"unique {' '.join(key)}", key[0] if len(key) == 1 else None
            checks = [model.repeats(key), *checks]
            yield Hazard(
                TEST_CAN_FAIL, place, subject, text, checks, None, style, column, shown=key
            )


def _of_nulls(model: ModelUnderReview, name: str) -> Iterator[Hazard]:
    def fewer(found: Output, repaired: Output) -> bool:
        return model.values(found, [name]).count((None,)) > model.values(repaired, [name]).count(
            (None,)
        )

    has_null = Check([model.sql], lambda found: (None,) in model.values(found, [name]))
    for value in outputs(model.query, name):
        for place, why, edit in _null_causes(model, value):
            checks = [has_null, Check([model.sql, model.edited(place, edit)], fewer)]
            text = f"Its `not_null` test can fail: {why}."
            yield Hazard(TEST_CAN_FAIL, place, "not_null", text, checks, column=name, shown=[name])


def _null_causes(model: ModelUnderReview, value: exp.Expr) -> Iterator[_Cause]:
    def parts(node: exp.Expr) -> list[exp.Expr]:
        if isinstance(node, exp.Coalesce):
            return node.expressions[-1:]
        return operands(node, aggregates=True) or choices(node)

    joins: dict[int, exp.Join] = {}
    for node in model.origins.walk(value, parts):
        if isinstance(node, exp.Case | exp.If):
            ends = choices(node)
            real = [each for each in ends if not isinstance(each, exp.Null)]
            is_open = not node.args.get("default" if isinstance(node, exp.Case) else "false")
            if real and (is_open or len(real) < len(ends)):
                why = "a CASE has no branch for these rows" if is_open else "a branch gives null"
                yield node, why, partial(_fall_back, real[0])
        elif isinstance(node, exp.Nullif | exp.SafeDivide):
            yield node, f"{model.text(node)} can be null", lambda n: n.replace(n.this)
        elif isinstance(node, exp.Window) and isinstance(node.this, exp.Lag | exp.Lead):
            yield node, f"{model.text(node.this)} finds no row", lambda n: n.replace(n.this.this)
        elif isinstance(node, exp.Filter) and not isinstance(node.this, exp.Count):
            yield (
                node,
                f"no row passes the FILTER of {model.text(node.this)}",
                lambda n: n.replace(n.this),
            )
        elif isinstance(node, exp.Column):
            found = absences(model.origins, node)
            joins |= {id(each): each for each in found if isinstance(each, exp.Join)}
    for join in joins.values():
        why = f"the outer join to {model.name(join.this)} can find no match"
        yield join, why, lambda n: n.args.update(side=None, kind=None)


def _fall_back(fallback: exp.Expr, node: exp.Expr) -> None:
    node.replace(exp.Coalesce(this=node.copy(), expressions=[fallback.copy()]))


def _of_values(model: ModelUnderReview, name: str, accepted: list[str]) -> Iterator[Hazard]:
    values, allowed = outputs(model.query, name), set(map(_canonical, accepted))
    possible = set(map(_canonical, model.knowledge.possible(model.bound, values)[0]))
    if not (strays := possible - allowed):
        return

    def shows(found: Output) -> bool:
        return any(_canonical(value) in strays for (value,) in model.values(found, [name]))

    nodes = (node for value in values for node in model.origins.walk(value, choices))
    place = next((node for node in nodes if _canonical(literal(node)) in strays), values[0])
    listed = ", ".join(f"`{each}`" for each in sorted(strays)[:3])
    text = f"Its `accepted_values` test can fail: the SQL can give {listed}."
    checks = [Check([model.sql], shows)]
    yield Hazard(TEST_CAN_FAIL, place, "accepted_values", text, checks, column=name, shown=[name])


def _canonical(value: object) -> str:
    text = str(value)
    try:
        return f"{float(text):.12g}"
    except ValueError:
        return text.lower() if text in ("True", "False") else text


def _merges(
    model: ModelUnderReview, query: exp.Expr, key: list[str]
) -> Iterator[tuple[exp.Expr, str, list[Check]]]:
    """Follow a key down to where the SQL itself lets two rows share it."""
    if model.presumed.facts(query).is_key(key):
        return
    duplicates = partial(model.has_duplicates, query, key)
    if isinstance(query, exp.Union):
        names = dict(zip(query.left.named_selects, query.right.named_selects, strict=False))
        sides = [(query.left.unnest(), key), (query.right.unnest(), [names.get(n, n) for n in key])]
        apart = [model.has_duplicates(side, names, wanted=False) for side, names in sides]
        yield query, "two branches of a UNION can give the same key", [duplicates(), *apart]
        for side, own in sides:
            yield from _merges(model, side, own)
    if not isinstance(query, exp.Select):
        return
    values = [value for name in key for value in outputs(query, name)]
    columns = [column for value in values for column in value.find_all(exp.Column)]
    distinct = query.args.get("distinct")
    if aggregates(query) and query.args.get("group"):
        yield query.args["group"], "it groups by more than that", [duplicates()]
    elif distinct and not distinct.args.get("on"):
        yield distinct, "DISTINCT keeps rows that differ in another column", [duplicates()]
    elif tie := _tie(model, query):
        yield tie, "rows that tie are all kept", [duplicates()]
    elif model.joined(query).tells_apart(columns):
        merging = next((value for value in values if not isinstance(value, exp.Column)), query)
        yield merging, f"{model.text(merging)} can give two rows one value", [duplicates()]
    elif len({column.table for column in columns}) == 1 and (
        inner := query_of(source_of(columns[0]))
    ):
        yield from _merges(model, inner, list(dict.fromkeys(column.name for column in columns)))


def _tie(model: ModelUnderReview, select: exp.Select) -> exp.Expr | None:
    """A filter on `rank() = 1`, or a join to the `max` of a column."""
    for condition in [*filters(select), *conjuncts(select.args.get("qualify"))]:
        held = is_first(condition)
        for each in model.origins.renamed(unaliased(select, held)) if held else ():
            if isinstance(each, exp.Window) and isinstance(each.this, exp.Rank | exp.DenseRank):
                return each
        sides = condition.iter_expressions() if isinstance(condition, exp.EQ) else ()
        for each in (found for side in sides for found in model.origins.renamed(side)):
            if each.find(exp.Max, exp.Min):
                return next(
                    (j for j in joins_of(select) if j is condition.find_ancestor(exp.Join)),
                    condition,
                )
    return None
