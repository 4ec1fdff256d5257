"""What a model's SQL says of the values that its inputs should have, for rows to get through."""

import re
from collections import defaultdict
from collections.abc import Callable

from sqlglot import exp

from dbt_dex.semantics.bound import BoundModel
from dbt_dex.semantics.column_origins import Root, choices, outputs
from dbt_dex.semantics.values import literal

JSON_PARTS = (exp.JSONExtract, exp.JSONExtractScalar, exp.JSONBExtract, exp.JSONBExtractScalar)


class Hints:
    """How a model uses each column of its parents."""

    def __init__(
        self, bound: BoundModel, family: Callable[[str], str], *others: BoundModel
    ) -> None:
        """`others` are further versions of the model, over the same slots."""
        self._family = family
        self.literals: dict[Root, list[str]] = defaultdict(list)
        """What each is compared with, as often as it is."""
        self.limits: dict[Root, list[str]] = defaultdict(list)
        """The numbers that something computed of each is compared with."""
        self.passing: dict[Root, list[str | None]] = defaultdict(list)
        """The values that get a row through a WHERE. None stands for null."""
        self.meeting: list[list[Root]] = []
        """Groups of columns that are set equal."""
        self.deciding: set[Root] = set()
        """Those that join, filter, group or order."""
        self.used: set[Root] = set()
        """Those that are more than passed on."""
        self.null_tested: set[Root] = set()
        self.cast_to: dict[Root, str] = {}
        self.paths: dict[Root, dict[tuple[str, ...], list[str]]] = defaultdict(dict)
        shown: list[Root] = []
        for version in (bound, *others):
            self._origins, query = version.origins, version.query
            for node in query.walk():
                self._read(node)
            values = (value for name in query.named_selects for value in outputs(query, name))
            shown += [root for value in values for root in self._origins.copies(value)]
        self.shown = list(dict.fromkeys(shown))

    def _read(self, node: exp.Expr) -> None:
        origins = self._origins
        if isinstance(node, exp.Column):
            holder = node.parent.parent if isinstance(node.parent, exp.Alias) else node.parent
            if not isinstance(holder, exp.Select):
                self.used.update(roots := origins.roots(node))
                clauses = (exp.Where, exp.Join, exp.Group, exp.Order, exp.Having, exp.Qualify)
                if node.arg_key == "partition_by" or not isinstance(
                    node.find_ancestor(*clauses, exp.Select), exp.Select
                ):
                    self.deciding.update(roots)
        elif isinstance(node, exp.Where):
            self._filtered(node.this, True)
        elif isinstance(node, exp.Is) and isinstance(node.expression, exp.Null):
            self.null_tested.update(origins.copies(node.this))
        elif isinstance(node, exp.Predicate | exp.Nullif):
            self._compared(node, [*node.iter_expressions()])
        elif isinstance(node, exp.Case) and node.this:
            self._compared(node, [node.this, *(each.this for each in node.args["ifs"])])
        elif isinstance(node, exp.Cast):
            family = self._family(node.to.sql())
            self.cast_to |= {
                root: family for root in origins.copies(node.this) if family != "string"
            }
            self._at_path(node.this, family, [])
        elif isinstance(node, JSON_PARTS):
            self._at_path(node, "", [])

    def _filtered(self, test: exp.Expr, holds: bool) -> None:
        texts: list[str | None] = []
        if isinstance(test, exp.Connector | exp.Paren | exp.Not):
            for part in test.iter_expressions():
                self._filtered(part, holds != isinstance(test, exp.Not))
        elif isinstance(test, exp.Column | exp.Coalesce):
            texts = [str(holds).lower()]
        elif isinstance(test, exp.Is | exp.EQ) and isinstance(test.expression, exp.Boolean):
            texts = [str(holds == test.expression.this).lower()]
        elif isinstance(test, exp.Is) and holds and not test.args.get("negate"):
            texts = [None]
        elif isinstance(test, exp.EQ | exp.In) and holds:
            texts = list(filter(None, map(_constant, test.iter_expressions())))
        value = test if isinstance(test, exp.Column) else test.this
        for root in self._origins.copies(value) if texts else ():
            self.passing[root] += texts

    def _compared(self, test: exp.Expr, parts: list[exp.Expr]) -> None:
        texts = [text for part in parts if (text := _constant(part)) is not None]
        if isinstance(test, exp.Like | exp.ILike):
            texts = [re.sub(r"%", " ", text).strip() for text in texts]
        sides = [part for part in parts if _constant(part) is None]
        copies = [self._origins.copies(side) for side in sides]
        if isinstance(test, exp.EQ | exp.NullSafeEQ | exp.NEQ | exp.In) and len(sides) > 1:
            self.meeting.append([root for each in copies for root in each])
            # The other side may be made of constants.
            nodes = (node for side in sides for node in self._origins.walk(side, choices))
            texts += [node.name for node in nodes if node.is_string]
        for side, roots in zip(sides, copies, strict=True) if texts else ():
            if not self._at_path(side, "", texts):
                for root in roots or self._origins.roots(side):
                    is_limit = not roots and all(text.lstrip("-")[:1].isdigit() for text in texts)
                    (self.limits if is_limit else self.literals)[root] += texts

    def _at_path(self, value: exp.Expr, family: str, texts: list[str]) -> bool:
        """Note what a value that is taken out of JSON should be."""
        found = [n for n in self._origins.walk(value, choices) if isinstance(n, JSON_PARTS)]
        for node in found:
            keys = node.expression.find_all(exp.JSONPathKey, exp.Literal, bfs=False)
            samples = {"boolean": ["true", "false"], "date": ["2024-01-02"]}
            samples |= {"timestamp": ["2024-01-02 09:00:00"], "": [], "string": []}
            if path := tuple(str(key.this) for key in keys):
                for root in self._origins.copies(node.this):
                    known = self.paths[root].setdefault(path, [])
                    known += texts or samples.get(family, ["30", "90", "600"])
        return bool(found)


def _constant(node: exp.Expr) -> str | None:
    while isinstance(node, exp.Cast | exp.Paren | exp.Lower | exp.Upper):
        node = node.this
    return literal(node)
