"""Judge one measured join: a defect, or meant, as its structure or its data shows?"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from sqlglot import exp

from dbt_dex.commands.rows.evidence import Evidence, Unproven
from dbt_dex.core.records import Severity
from dbt_dex.core.rules import Rule
from dbt_dex.measure.rows.probes import Counts
from dbt_dex.measure.rows.proofs import Repeats
from dbt_dex.rules.rows.row_fanout import ROW_FANOUT
from dbt_dex.rules.rows.row_loss import ROW_LOSS
from dbt_dex.semantics.chain import follow, is_not_null
from dbt_dex.semantics.column_origins import definition
from dbt_dex.semantics.joins import JoinSite
from dbt_dex.semantics.row_flow import Total
from dbt_dex.sql.parse import relation_key

USUALLY_SEVERAL = 0.25
"""When fewer matched rows than this find several partners, several is the exception."""
NEARLY_A_LOOKUP = 0.5
"""When rows share their matches and fewer than this find several, the join is a lookup."""
ONE_TO_MANY = "one-to-many join"
RANGE = "range join"


class RowDefect(NamedTuple):
    rule: Rule
    severity: Severity
    rows: int
    what: str
    fix: str | None = None


def plainly_meant(site: JoinSite) -> str | None:
    """Why the SQL alone shows that whatever this join does to the rows is no defect."""
    if site.kind in ("semi", "anti", "positional", "right"):
        return f"{site.kind} join"
    if site.is_recursive_step:
        return "step of a recursion"
    if site.kind == "left" and any(map(_is_null, site.right_filters)) and _tests_its_key(site):
        return "anti join"
    if site.readers.is_unread(site.select):
        return "nothing reads its CTE"
    return None


def multiplies_by_design(site: JoinSite) -> str | None:
    """The kind of join, if it is one that pairs a row with many and not with its own."""
    if site.kind == "cross" or (site.kind == "lateral" and not site.matches):
        return f"{site.kind} join"
    return RANGE if site.is_range and not (site.keys and site.is_interval) else None


class Verdict(NamedTuple):
    defects: list[RowDefect]
    note: str | None
    """Why any other change to the rows is taken as meant, or why the verdict is not complete."""
    complete: bool = True


def judge(site: JoinSite, counts: Counts, evidence: Evidence) -> Verdict:
    if meant := plainly_meant(site):
        return Verdict([], meant)
    case = _Case(site, counts, evidence)
    fanout = _attempt(case.fanout)
    # Of parents joined to their children, an inner join is meant to keep those that have any.
    parents = fanout == RANGE and not counts.sharing
    parents |= isinstance(fanout, str) and fanout.startswith(ONE_TO_MANY)
    loss = None if parents and not site.keeps_unmatched else _attempt(case.loss)
    if not isinstance(fanout, RowDefect):
        fanout = _attempt(case.joined_side_added_up) or fanout
    defects = [each for each in (loss, fanout) if isinstance(each, RowDefect)]
    if gaps := [str(each) for each in (loss, fanout) if isinstance(each, Unproven)]:
        return Verdict(defects, gaps[0], complete=False)
    reasons = dict.fromkeys(each for each in (loss, fanout) if isinstance(each, str))
    return Verdict(defects, "; ".join(reasons) or (None if defects else multiplies_by_design(site)))


def _attempt(question: Callable[[], RowDefect | str | None]) -> RowDefect | str | Unproven | None:
    try:
        return question()
    except Unproven as gap:
        return gap


@dataclass(frozen=True)
class _Case:
    site: JoinSite
    counts: Counts
    evidence: Evidence

    def loss(self) -> RowDefect | str | None:
        site, counts = self.site, self.counts
        if not site.matches:
            missing = counts.rows_in - counts.rows_out
            empty = site.kind == "cross" and not counts.rows_out and not site.conditions
            unfiltered = not site.right_filters and (empty or site.kind == "asof")
            return self._lost(missing) if missing > 0 and unfiltered else None
        lost = counts.unmatched_dropped if site.keeps_unmatched else counts.unmatched
        if not lost:
            return None
        if site.is_range and not site.keys:
            return RANGE
        if site.keeps_unmatched:
            is_aside = site.select not in site.readers.chain
            if all(map(is_not_null, site.right_filters)) and (is_aside or _tests_its_key(site)):
                return "semi join"
            fix = "Move that condition into the ON clause, or let it accept nulls."
            return self._lost(lost, ": a WHERE on the joined side turns it into an inner join", fix)
        return self._inner_loss(lost)

    def _inner_loss(self, lost: int) -> RowDefect | str:
        site = self.site
        only_filters = not site.uses_right_columns
        if only_filters and any(map(_lists_keys, site.right.queries)):
            return "semi join"
        if only_filters and (table := site.right.table):
            query = self.evidence.relations.model_query(table)
            if query and follow(query).filtered:
                return "join to a filtered relation"
        extremes = [each for each in site.conditions if _picks_extreme(site, each)]
        identifying = [
            each
            for each in site.conditions
            if site.links(each)
            and each not in extremes
            and (site.is_interval or not site.is_inequality(each))
        ]
        before = lost
        if site.right.queries or identifying != site.conditions:
            before = min(lost, self.evidence.unfiltered_loss(identifying))
        if not before or (only_filters and before < lost):
            return "de-duplication" if extremes else "join to a filtered relation"
        if self.evidence.is_spine():
            return "date spine"
        return self._lost(before, ", even before the joined side is filtered" * (before < lost))

    def _lost(self, rows: int, why: str = "", fix: str = "") -> RowDefect:
        what = f"drops {rows:,} of {self.counts.rows_in:,} rows that find no match"
        if self.site.keys and self.counts.null_keys is not None:
            what += f", {min(rows, self.counts.null_keys):,} of them with a null key"
        usual = "Use a left join, or load the missing rows. If it is meant, set `expect_row_loss`."
        return RowDefect(ROW_LOSS, "error", rows, what + why, fix or usual)

    def fanout(self) -> RowDefect | str | None:
        site, counts = self.site, self.counts
        if not (counts.multiplied if site.matches else counts.rows_out > counts.rows_in):
            return None
        if defect := self._driving_side_added_up():
            return defect
        if site.flow.pivoted:
            raise Unproven("it repeats rows, and a pivot then reads them")
        path, outputs = site.flow.path, site.flow.outputs
        shown = "*" in outputs or any("left" in origin.sides for origin in outputs.values())
        if not path or (site.flow.merged and not shown) or not self.evidence.in_result(path):
            merged = f"{ONE_TO_MANY} that is aggregated"
            return self._by_design or ("de-duplication" if self._is_lookup else merged)
        sides = {name.lower(): origin.sides for name, origin in outputs.items()}
        for grain in self.evidence.grains:
            driving = all(sides.get(name) == frozenset({"left"}) for name in grain)
            if driving and self.evidence.grain_breaks(grain):
                then = f", and the declared grain {' + '.join(grain)} breaks"
                return self._repeated("error", then)
        if any("right" in sides.get(name, ()) for grain in self.evidence.grains for name in grain):
            return self._by_design or ONE_TO_MANY
        if site.kind == "cross" and any(map(_compares_columns, site.conditions)):
            return self._repeated("warn", ": its ON clause does not tie the two sides together")
        return self._by_design or self._one_to_many() or self._repeated("warn")

    def _driving_side_added_up(self) -> RowDefect | None:
        totals, evidence = self.site.flow.totals, self.evidence
        for total in sorted(totals, key=lambda each: (each.side != "left", _counts(each))):
            if total.side == "left":
                then = f", and {total.name} is then {'counted' if _counts(total) else 'added up'}"
                then += " once for each repeat"
                if _counts(total) and self._by_design:
                    continue
                found = evidence.in_total(total, "left")
                if found.repeated:
                    return self._repeated("warn" if _counts(total) else "error", then)
                across = total.groups and not self._by_design and not _counts(total)
                if across and found.placings > found.rows:
                    return self._repeated("error", f"{then}, in different groups")
            elif not total.side and self._is_lookup and self._anywhere(total):
                return self._repeated("warn", ", and an aggregate then takes in each repeat")
        return None

    def _anywhere(self, total: Total) -> bool:
        return bool(self.evidence.in_total(total, "left", by_group=False).repeated)

    def joined_side_added_up(self) -> RowDefect | None:
        """Where the many side comes first, it is the joined row that is repeated."""
        site, counts = self.site, self.counts
        shared = counts.sharing or (site.kind == "cross" and counts.rows_in > 1)
        if not shared:
            return None
        for total in sorted(site.flow.totals, key=lambda each: isinstance(each.function, exp.Avg)):
            if total.side != "right" or _counts(total):
                continue
            found = self.evidence.in_total(total, "right")
            sums = isinstance(total.function, exp.Sum)
            if found.repeated and not is_price_list(found, sums):
                what = f"repeats rows of {site.alias} that match several driving rows, and"
                what += f" {total.name} is then added up once for each repeat"
                fix = "Aggregate it before the join. If it is meant, set `expect_row_fanout`."
                rows = counts.sharing or counts.rows_in
                return RowDefect(ROW_FANOUT, "error" if sums else "warn", rows, what, fix)
        return None

    def _one_to_many(self) -> str | None:
        """The result is about the joined rows, if it takes what tells them apart."""
        site, outputs = self.site, self.site.flow.outputs
        if self._is_lookup:
            return None
        if site.flow.grouped:
            return f"{ONE_TO_MANY} that is aggregated"
        keys = {column.name for _, key in site.keys for column in key.find_all(exp.Column)}
        taken = {name for origin in outputs.values() for name in origin.copies} - keys
        declared = self.evidence.relations.declared_keys(site.right.table)
        if any(set(key) <= {name.lower() for name in taken | keys} for key in declared):
            return ONE_TO_MANY
        if self.counts.sharing:
            return None
        usual = self._several >= USUALLY_SEVERAL
        onward = any(
            column.table == site.alias
            for join in site.select.args["joins"][site.index + 1 :]
            for column in join.find_all(exp.Column)
        )
        if "*" in outputs or (onward and not taken):
            return ONE_TO_MANY if usual else None
        if taken and (usual or site.kind == "lateral"):
            return ONE_TO_MANY if onward or self.evidence.vary(taken) else None
        if taken and self.evidence.any_unique(taken):
            return ONE_TO_MANY
        return "date spine" if taken and self.evidence.is_spine() else None

    def _repeated(self, severity: Severity, then: str = "") -> RowDefect:
        counts = self.counts
        rows = counts.multiplied or counts.rows_in
        what = f"repeats {rows:,} of {counts.rows_in:,} rows, so that {counts.rows_out:,} leave it"
        if counts.multiplied is None:
            what = f"turns {counts.rows_in:,} rows into {counts.rows_out:,}"
        return RowDefect(ROW_FANOUT, severity, rows, what + then)

    @property
    def _several(self) -> float:
        """The share of matched rows that find several partners."""
        matched = self.counts.rows_in - (self.counts.unmatched or 0)
        return (self.counts.multiplied or 0) / max(matched, 1)

    @cached_property
    def _by_design(self) -> str | None:
        return None if self._is_lookup else multiplies_by_design(self.site)

    @cached_property
    def _is_lookup(self) -> bool:
        """Whether each driving row should find one row: by a key, an interval or the data."""
        site, table = self.site, self.site.right.table
        if site.is_interval:
            several = NEARLY_A_LOOKUP if site.keys else USUALLY_SEVERAL
            if self._several < several and not self.evidence.is_spine():
                return True
        columns = [column for _, key in site.keys for column in key.find_all(exp.Column)]
        origins = [definition(site.select, column) for column in columns]
        names = [value.name for source, value in origins if source is table]
        if table and names and self.evidence.relations.is_key(table, names):
            return True
        return bool(self.counts.sharing) and not site.is_range and self._several < NEARLY_A_LOOKUP


def is_price_list(found: Repeats, sums: bool) -> bool:
    """A few rows, each used in several of many groups, are meant to be repeated."""
    return found.placings > found.rows and (found.groups >= found.rows or not sums)


def _counts(total: Total) -> bool:
    return isinstance(total.function, exp.Count | exp.CountIf)


def _compares_columns(condition: exp.Expr) -> bool:
    equal = isinstance(condition, exp.EQ)
    return equal and all(each.find(exp.Column) for each in condition.iter_expressions())


def _lists_keys(query: exp.Expr) -> bool:
    merges = query.args.get("distinct") or query.args.get("group")
    return bool(merges) and not any(each.find(exp.AggFunc) for each in query.expressions)


def _picks_extreme(site: JoinSite, condition: exp.Expr) -> bool:
    """Whether it sets a column equal to the `min` or `max` of that same column."""
    for left, right in site.keys:
        if left.parent is condition and isinstance(right, exp.Column):
            source, value = definition(site.select, right)
            extreme = value.this if isinstance(value, exp.Filter | exp.Window) else value
            if source and isinstance(extreme, exp.Max | exp.Min):
                return _roots(source, extreme.this) == _roots(site.select, left)
    return False


def _roots(select: exp.Expr, value: exp.Expr) -> set[tuple[object, exp.Expr | str]]:
    found = (definition(select, column) for column in value.find_all(exp.Column))
    return {
        (relation_key(source), root.name)
        if isinstance(source, exp.Table)
        else (id(source), root.name if isinstance(root, exp.Column) else root)
        for source, root in found
    }


def _tests_its_key(site: JoinSite) -> bool:
    keys = {column for _, key in site.keys for column in key.find_all(exp.Column)}
    return all(set(each.find_all(exp.Column)) <= keys for each in site.right_filters)


def _is_null(condition: exp.Expr) -> bool:
    is_test = isinstance(condition, exp.Is) and isinstance(condition.expression, exp.Null)
    return is_test and not condition.args.get("negate")
