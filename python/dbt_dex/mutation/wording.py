"""What a test protects, in the words of the model's inputs and result."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from sqlglot import exp

from dbt_dex.core.phrases import is_id, spoken
from dbt_dex.mutation.behaviours import (
    Kind,
    deciding,
    is_first,
    item_of,
    join_of,
    pick_of,
    total_of,
    window_of,
)
from dbt_dex.mutation.naming import short
from dbt_dex.mutation.reads import Reads
from dbt_dex.mutation.speech import Speech, end, listed
from dbt_dex.mutation.variant import Defect
from dbt_dex.semantics.column_origins import branches
from dbt_dex.sql.parse import INLINED, conjuncts

_PLURAL = {"is": "are", "has": "have"}


@dataclass
class Sentence:
    """One test's behaviour as a sentence, without its full stop."""

    reads: Reads
    kind: Kind
    defects: list[Defect]
    """Those of that behaviour which the test kills."""
    columns: list[str]
    """Where they show. Empty if they change which rows there are."""
    expected: Sequence[Mapping[str, object]]
    varying: Collection[str]
    """The columns, given or expected, that have several values in the test."""
    is_one_sided: bool
    """Whether no row passes the condition that it is about."""
    is_brief: bool = False
    """Whether long lists are summed up, as a name needs."""

    def __str__(self) -> str:
        return str(getattr(self, f"_{self.kind}")())

    @cached_property
    def _speech(self) -> Speech:
        return Speech(self.reads)

    @property
    def _node(self) -> exp.Expr:
        return self.defects[0].node

    def _of(self, *operators: str) -> list[exp.Expr]:
        return [each.node for each in self.defects if each.operator.name in operators]

    def _says(self, verb: str, rest: str) -> str:
        """With the columns as its subject."""
        names = self._subject
        if not names:
            return f"the filter {verb} {rest}"
        subject = listed([f"`{name}`" for name in names])
        if names[5:]:
            subject = f"`{names[0]}`, `{names[1]}` and {len(names) - 2} more columns"
        if self.is_brief and names[1:] and len(subject) > 50:
            words = [name.split("_") for name in names]
            ends = (w[n] for n in (-1, 0) for w in words[:1] if all(v[n] == w[n] for v in words))
            shared = next((each for each in ends if len(each) > 2), None)
            subject = f"{shared} columns" if shared else f"`{names[0]}` and related columns"
        return f"{subject} {_PLURAL.get(verb, verb[:-1]) if names[1:] else verb} {rest}"

    @cached_property
    def _direct(self) -> list[str]:
        """The columns that hold the very values with the defects, not something made of them."""
        shown = {name for each in self.defects for name in self.reads.shows(each.node)}
        return [name for name in map(str.lower, self.columns) if name in shown]

    @property
    def _subject(self) -> list[str]:
        return self._direct or [name.lower() for name in self.columns]

    def _inputs(self, nodes: Iterable[exp.Expr]) -> str:
        own = {name.lower() for name in self.columns}
        columns = [column for node in nodes for column in node.find_all(exp.Column, bfs=False)]
        names = []
        for column in columns:
            name = self.reads.name(column)
            roots = sorted(root[1].lower() for root in self.reads.read(column))
            names += [name] if name and name not in own else roots
        names = list(dict.fromkeys(names))
        names = [name for name in names if not is_id(name)] or names
        most = 2 if self.is_brief else 5
        if not names:
            return "its inputs"
        return listed([f"`{name}`" for name in names[:most]])

    def _per(self, keys: Iterable[exp.Expr]) -> str:
        """Only the keys that the test has several values of, since it claims no more."""
        named = (each for each in keys if self._varies(each))
        said = list(dict.fromkeys(filter(None, map(self._speech.value, named))))
        ids = [each for each in said if is_id(each)]
        said = (ids or said)[:1] if self.is_brief else list(dict.fromkeys([*ids, *said]))[:3]
        return f" per {listed(said)}" if said else ""

    def _varies(self, node: exp.Expr) -> bool:
        names = [
            *map(self.reads.name, node.find_all(exp.Column)),
            *(n for _, n in self.reads.read(node)),
        ]
        return any(name and name.lower() in self.varying for name in names)

    def _groups(self, node: exp.Expr) -> str:
        select = node.parent_select
        group = select and select.args.get("group")
        if not select or not group:
            return ""
        keys = [each.unalias() for each in select.selects if not each.find(exp.AggFunc)]
        return self._per(keys)

    def _joined(self, join: exp.Join) -> str:
        own = join.this.name if isinstance(join.this, exp.Table) else ""
        own = next((each.name for each in self.reads.bound.parents.get(own, [])), own)
        name = self.reads.parent(join) or (join.alias if len(join.alias) > 3 else own) or "match"
        return f"`{short(name.removeprefix(INLINED))}`"

    def _unmatched(self) -> str:
        joins = [each.node for each in self.defects if isinstance(each.node, exp.Join)]
        names = list(dict.fromkeys(map(self._joined, joins)))
        what = f"no {listed(names, 'or')}"
        if self.is_brief and names[2:]:
            what = "nothing to join"
        if self.columns:
            return self._says("includes" if joins[0].side else "ignores", f"rows with {what}")
        return f"{'keeps' if joins[0].side else 'leaves out'} rows with {what}"

    def _match(self) -> str:
        join = self._node.find_ancestor(exp.Join)
        assert join
        joined, dropped = self._joined(join), self._of("join_condition_dropped")
        everyone = [self._joined(j) for each in self.defects if (j := join_of(each.node))]
        if len(names := list(dict.fromkeys(everyone))) > 1:
            return f"joins {listed(names)} on the matching key"
        keys = [each for each in dropped if not isinstance(each, exp.Predicate | exp.Connector)]
        for each in (each for each in dropped if isinstance(each, exp.EQ)):
            if all(side.find(exp.Column) for side in (each.left, each.right)):
                keys.append(each.left)
        keys = [exp.column(each) if isinstance(each, exp.Identifier) else each for each in keys]
        others = [each for each in dropped if each not in keys and each.this not in keys]
        if not dropped and (edge := self._edge(f"{joined} is joined", f"{joined} is not joined")):
            return edge
        same = list(filter(None, map(self._speech.value, keys)))
        how = self._where(others or ([] if same else self._conjuncts(join.args.get("on"))))
        parts = list(filter(None, [f"with the same {listed(same)}" if same else None, how]))
        how = " and ".join(parts[-1:] if self.is_brief else parts)
        how = how or f"that fit by {self._inputs(each.node for each in self.defects)}"
        if self.columns:
            return self._says("uses", f"only {joined} rows {how}")
        return f"joins only {joined} rows {how}"

    def _conjuncts(self, clause: exp.Expr | None) -> list[exp.Expr]:
        """Those that hold a defect."""
        own = {id(each.node) for each in self.defects}
        found = [c for c in conjuncts(clause) if any(id(node) in own for node in c.walk())]
        return found or conjuncts(clause)

    def _where(self, conditions: list[exp.Expr], holds: bool = True) -> str | None:
        said = [self._speech.condition(each, holds) for each in conditions]
        text = (" and " if holds else " or ").join(filter(None, said))
        is_fit = said and all(said) and len(text) < (70 if self.is_brief else 160)
        return f"where {text}" if is_fit else None

    def _edge(self, holding: str, failing: str) -> str | None:
        """If it is about a boundary."""
        for node in self._of("boundary")[:1]:
            limit = node.args["high"] if isinstance(node, exp.Between) else node.expression
            sides = [self._speech.value(each) for each in (node.this, limit)]
            outcome = failing if isinstance(node, exp.GT | exp.LT) else holding
            if all(sides) and not node.find_ancestor(exp.Not, exp.Or, exp.Case):
                return f"{outcome} when {sides[0]} equals {sides[1]}"
        return None

    def _filter(self) -> str:
        clause = self._node.find_ancestor(exp.Where, exp.Having, exp.Qualify)
        removed = self._of("predicate_removed")
        if not removed and (edge := self._edge("a row is kept", "a row is left out")):
            return edge
        conditions = removed or self._conjuncts(clause and clause.this)
        parent = self.reads.only_parent(conditions)
        rows = f"`{short(parent)}` rows" if parent else "rows"
        is_unless = self.is_one_sided or all(isinstance(c, exp.Not | exp.NEQ) for c in conditions)
        if removed and is_unless and (where := self._where(conditions, False)):
            rows += f" {where}"
            return self._says("ignores", rows) if self.columns else f"leaves out {rows}"
        where = self._where(conditions) or f"that qualify by {self._inputs(conditions)}"
        rows = f"{'only ' if removed or self._of('and_or_swapped') else ''}{rows} {where}"
        return (
            self._says("uses", rows) if self.columns else f"{'uses' if parent else 'keeps'} {rows}"
        )

    def _first(self, order: exp.Expr | None, is_last: bool = False) -> str:
        key = order.expressions[0] if order else None
        if not key or not (said := self._speech.value(key)):
            return "the first row" + (f" by {self._inputs([key])}" if key else "")
        return f"the row with {end(key, bool(key.args.get('desc')) != is_last)} {said}"

    def _pick(self) -> str:
        pick = pick_of(self._node)
        assert pick
        order = pick.args.get("order") if isinstance(pick, exp.Window) else pick
        row = self._first(order) if self._of("window_order", "order_reversed") else "one row"
        apart = list(filter(None, map(self._speech.value, self._of("window_partition"))))
        if row == "one row" and apart and not self._of("predicate_removed"):
            return f"keeps a row for each {listed(apart)}"
        row += self._per(pick.args.get("partition_by") or [])
        return self._says("comes", f"from {row}") if self.columns else f"keeps {row}"

    def _duplicates(self) -> str:
        node = self._node
        if isinstance(node, exp.Union) and not node.args.get("distinct"):
            return self._says("counts", "equal rows each") if self.columns else "keeps equal rows"
        return self._says("counts", "equal rows once") if self.columns else "drops duplicate rows"

    def _default(self) -> str:
        value = self._speech.value(self._node.expressions[-1]) or "a fixed value"
        if self._direct:
            return self._says("defaults", f"to {value}")
        return self._says(
            "takes", f"a missing {self._inputs(each.node for each in self.defects)} as {value}"
        )

    def _totals(self) -> list[exp.Expr]:
        found = {id(each): each for d in self.defects if (each := total_of(d.node))}
        return list(found.values())

    def _total(self) -> str:
        totals, per = self._totals(), self._groups(self._node)
        verb = "is" if self._direct else "uses"
        if not totals[1:] and (said := self._speech.value(totals[0])):
            return self._says(verb, said + per)
        if verb == "uses":
            return self._says(verb, f"{self._inputs(totals)} of all rows{per}")
        is_sum = all(isinstance(each, exp.Sum | exp.Count) for each in totals)
        return self._says("adds", f"up{per}") if is_sum else self._says("is", f"aggregated{per}")

    def _split(self) -> str:
        totals = self._totals()
        tests = [each.this for total in totals for each in total.find_all(exp.If, exp.Where)]
        results = [each.args["true"] for total in totals for each in total.find_all(exp.If)]
        amounts = [each for each in results if each.find(exp.Column)]
        verb, what = "counts", "rows"
        if not self._direct or any(each.find(exp.Min, exp.Max, exp.Avg) for each in totals):
            verb = "uses"
        elif any(each.find_ancestor(exp.Sum) for each in amounts):
            verb, what = "adds", f"up {'rows' if totals[1:] else self._inputs(amounts)}"
        elif not totals[1:] and totals[0].find(exp.Distinct):
            what = f"each distinct {self._inputs(amounts)} once"
        if len(set(tests)) == 1 and (where := self._where(tests[:1])):
            return self._says(verb, f"{what} {where}")
        return self._says(verb, f"{what} according to {self._inputs(tests)}")

    def _window(self) -> str:
        node = self._node
        window = window_of(node)
        assert window
        order, per = window.args.get("order"), self._per(window.args.get("partition_by") or [])
        call = window.this.this if isinstance(window.this, exp.IgnoreNulls) else window.this
        key = order.expressions[0] if order else None
        by = f" by {said}" if key and (said := self._speech.value(key)) else ""
        by = "" if (self.is_brief and per) or not self._of("window_order") else by
        is_direct = self._direct and item_of(node).unalias() is window
        verb, value = "is" if is_direct else "uses", call.this and self._speech.value(call.this)
        value = None if self._subject[1:] else value
        if isinstance(call, exp.Lag | exp.Lead):
            is_next = isinstance(call, exp.Lead) != bool(key and key.args.get("desc"))
            which = f"the {'next' if is_next else 'previous'} {value or 'row'}{by}{per}"
            return self._says(verb if value else "uses", which)
        if isinstance(call, exp.FirstValue | exp.LastValue):
            row = self._first(order, isinstance(call, exp.LastValue))
            return self._says("comes", f"from {row}{per}")
        if isinstance(call, exp.RowNumber | exp.Rank | exp.DenseRank):
            if not self._of("window_order"):
                return self._says("starts" if self._direct else "counts", f"again{per}")
            if self._direct and is_first(window):
                return self._says("marks", self._first(order) + per)
            rank = f"rows{per}" + (f", from {self._first(order)}" if by else "")
            return (
                self._says("numbers", rank)
                if is_direct
                else self._says("follows", f"the order of rows{by}{per}")
            )
        if isinstance(call, exp.Sum) and order:
            if not is_direct:
                return self._says("depends", f"on the earlier rows{by}{per}")
            return self._says(verb, f"a running total{f' of {value}' if value else ''}{per}")
        if not self._subject[1:] and (said := self._speech.value(call)):
            return self._says(verb, said + per)
        return self._says("is", f"computed{per or ' over all rows'}")

    def _value(self) -> str:
        items = [item_of(each.node) for each in self.defects]
        value = items[0].unalias().unnest()
        if not self._direct:
            return self._indirect(items)
        if self._subject[1:]:  # they are computed alike, so the first stands for all
            first, *others = self._subject
            own = [each for each in self.defects if first in self.reads.shows(each.node)]
            rest = (
                listed([f"`{n}`" for n in others])
                if not others[4:]
                else f"{len(others)} more columns"
            )
            one = replace(self, defects=own, columns=[first])
            return str(one) if self.is_brief else f"{one}, and likewise {rest}"
        cells = (v for row in self.expected for k, v in row.items() if k.lower() in self._subject)
        outcomes = list(dict.fromkeys(map(spoken, cells)))
        if plain := self._one_value(value, outcomes):
            return plain
        if isinstance(value, exp.Case):
            tests = list(filter(None, (deciding(each.node) for each in self.defects)))
            tests = tests or [each.this for item in items for each in item.find_all(exp.If)]
            inputs = self._inputs([*filter(None, [value.this]), *tests])
            is_label = not any(each.find(exp.Column) for each in branches(value))
            if is_label and not outcomes[3:]:
                return self._says("is", f"{listed(outcomes, 'or')} depending on {inputs}")
            return self._says("depends", f"on {inputs}")
        if isinstance(value, exp.Coalesce) and all(
            isinstance(d.node, exp.Coalesce) for d in self.defects
        ):
            parent = self.reads.only_parent(value.expressions)
            return self._says(
                "falls", f"back to `{short(parent)}`" if parent else "back when it is null"
            )
        return self._says("is", f"computed from {self._inputs(items)}")

    def _indirect(self, items: list[exp.Expr]) -> str:
        """Of values that the columns are made of, and that the result does not show."""
        value = items[0].unalias().unnest()
        tests = list(dict.fromkeys(filter(None, (deciding(each.node) for each in self.defects))))
        if len(tests) == 1 and (whether := self._speech.condition(tests[0])):
            return self._says("depends", f"on whether {whether}")
        if len(set(map(id, items))) == 1 and (said := self._speech.value(value)):
            return self._says("uses", said)
        return self._says("is", f"computed from {self._inputs(items)}")

    def _one_value(self, value: exp.Expr, outcomes: list[str]) -> str | None:
        speech, edges = self._speech, self._of("boundary")
        if edges and not edges[1:] and len(outcomes) == 1 and not isinstance(edges[0], exp.Between):
            sides = [speech.value(each) for each in (edges[0].this, edges[0].expression)]
            if all(sides):
                return self._says("is", f"{outcomes[0]} when {sides[0]} equals {sides[1]}")
        if isinstance(value, exp.Case):
            branches = [each for each in self._of("case_branch_missing") if each.parent is value]
            places = {
                id(d.node if isinstance(d.node, exp.If) else d.node.find_ancestor(exp.If))
                for d in self.defects
            }
            if len(branches) == len(places) == 1 and isinstance(branch := branches[0], exp.If):
                test = value.this.eq(branch.this) if value.this else branch.this
                if (when := speech.condition(test)) and (then := speech.value(branch.args["true"])):
                    return self._says("is", f"{then} when {when}")
            return None
        if isinstance(value, exp.Predicate | exp.Connector | exp.Not):
            return (when := speech.condition(value)) and self._says("is", f"true only when {when}")
        if isinstance(value, exp.Coalesce) and self._of("coalesce_dropped"):
            first, other = speech.value(value.this), speech.value(value.expressions[0])
            other = other if len(value.expressions) == 1 else None
            other = None if other == first else other
            return first and other and self._says("is", f"{other} when {first} is null")
        cut = value.find(exp.DateTrunc, exp.TimestampTrunc)
        if cut and speech.value(cut.this) == f"`{self._subject[0]}`":
            return self._says("is", f"truncated to the {cut.text('unit').lower()}")
        return (said := speech.value(value)) and self._says("is", said)
