"""The clauses in which two versions of a query differ, each of which can be applied alone."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from sqlglot import exp

from dbt_dex.sql.parse import conjuncts
from dbt_dex.sql.spelling import columns_from, joins_of, sources_of

Arguments = Mapping[str, object] | None
"""New values for some arguments of a node. None stands for the whole of the other version."""
_FILTERS = {"where": exp.Where, "having": exp.Having, "qualify": exp.Qualify}
_WHOLE = {
    "group": "grouping",
    "distinct": "DISTINCT",
    "limit": "LIMIT",
    "offset": "OFFSET",
    "order": "ordering",
    "windows": "window",
    "laterals": "lateral view",
}


@dataclass(frozen=True)
class Clause:
    """One edit between two versions of a query."""

    kind: str
    """Such as `join type` or `removed filter`."""
    place: exp.Expr
    """The node of the new query that shows it best."""
    _old: exp.Expr
    _new: exp.Expr
    _to_new: Arguments = None
    _to_old: Arguments = None

    def applied(self) -> exp.Expr:
        """The old query with only this edit."""
        return _edited(self._old, self._to_new, self._new)

    def reverted(self) -> exp.Expr:
        """The new query with all edits but this."""
        return _edited(self._new, self._to_old, self._old)


def _edited(holder: exp.Expr, arguments: Arguments, other: exp.Expr) -> exp.Expr:
    """A copy of the whole query around `holder`. `other` is that node in the other version."""
    query = holder.root().copy()
    pairs = zip(holder.root().walk(), query.walk(), strict=True)
    target = next(copy for node, copy in pairs if node is holder)
    if arguments is None:
        body = other.copy()
        body.set("with_", target.args.get("with_"))
        query = body if target is query else target.replace(body).root()
    for name, value in (arguments or {}).items():
        target.set(name, copied(value))
    # An edit may read a CTE that only the other version has.
    theirs = {cte.alias.lower(): cte for cte in getattr(other.root(), "ctes", [])}
    while lacking := _lacking(query, theirs):
        reader, cte = lacking
        ctes = list(getattr(query, "ctes", []))
        at = next((n for n, each in enumerate(ctes) if each is reader), len(ctes))
        if not ctes:
            query.set("with_", exp.With())
        query.args["with_"].set("expressions", [*ctes[:at], cte.copy(), *ctes[at:]])
    return query


def _lacking(query: exp.Expr, theirs: dict[str, exp.CTE]) -> tuple[exp.Expr | None, exp.CTE] | None:
    absent = theirs.keys() - {cte.alias.lower() for cte in query.find_all(exp.CTE)}
    for table in query.find_all(exp.Table):
        if not table.db and table.name.lower() in absent:
            reader = table.find_ancestor(exp.CTE)
            while reader and (outer := reader.find_ancestor(exp.CTE)):
                reader = outer
            return reader, theirs[table.name.lower()]
    return None


def edited_clauses(old: exp.Expr, new: exp.Expr) -> list[Clause]:
    """`old` takes over the new names of CTEs and aliases, since a name alone changes no row."""
    return list(_query(old, new))


def _aligned(old: exp.Expr, new: exp.Expr) -> tuple[exp.Expr, exp.Expr]:
    """Both with their CTEs laid out and named alike, as far as that changes no row."""
    for own, other in ((old, new), (new, old)):
        _inline_imports(own, other)
    if bool(_final(old)) != bool(_final(new)):
        old, new = _unwrapped(old), _unwrapped(new)
    _rename_ctes(old, new)
    return old, new


def _passed_on(query: exp.Expr) -> exp.Table | None:
    """The table of a mere `select * from table`."""
    table = next(iter(sources_of(query)), None) if isinstance(query, exp.Select) else None
    parts = {name for name, value in query.args.items() if value and name != "with_"}
    if parts != {"expressions", "from_"} or query.expressions != [exp.Star()]:
        return None
    if not isinstance(table, exp.Table) or table.alias_column_names:
        return None
    return None if any(map(table.args.get, ("pivots", "sample"))) else table


def _inline_imports(query: exp.Expr, other: exp.Expr) -> None:
    """Take out the import CTEs that the other version lacks, so that the rest can be paired."""
    theirs = {cte.alias.lower(): cte.this for cte in getattr(other, "ctes", [])}
    ctes = list(getattr(query, "ctes", []))
    fresh = [cte.this.named_selects for cte in ctes if cte.alias.lower() not in theirs]
    for cte in ctes:
        name, table = cte.alias.lower(), _passed_on(cte.this)
        namesake = theirs.get(name)
        is_paired = namesake and (namesake.is_star or namesake.named_selects not in fresh)
        is_hidden = sum(each.alias.lower() == name for each in query.find_all(exp.CTE)) > 1
        if table and not (is_paired or is_hidden or cte.alias_column_names):
            for reader in list(query.find_all(exp.Table)):
                if not reader.db and reader.name.lower() == name and reader is not table:
                    _read_instead(reader, table)
            cte.pop()
    if query.args.get("with_") and not query.args["with_"].expressions:
        query.set("with_", None)


def _read_instead(reader: exp.Table, table: exp.Table) -> None:
    """It keeps its name and its line."""
    written = reader.this
    reader.set("alias", reader.args.get("alias") or exp.TableAlias(this=written))
    for name in ("this", "db", "catalog"):
        reader.set(name, copied(table.args.get(name)))
    for part in reader.parts:
        part.meta.update(written.meta)


def _final(query: exp.Expr) -> exp.CTE | None:
    """The last CTE, if the query only passes it on."""
    table, ctes = _passed_on(query), getattr(query, "ctes", [])
    if not (table and ctes) or table.db or query.args["with_"].recursive:
        return None
    last: exp.CTE = ctes[-1]
    is_plain = not last.alias_column_names and not last.this.args.get("with_")
    return last if is_plain and last.alias.lower() == table.name.lower() else None


def _unwrapped(query: exp.Expr) -> exp.Expr:
    if not (final := _final(query)):
        return query
    body: exp.Expr = final.pop().this.pop()
    body.set("with_", query.args["with_"] if query.args["with_"].expressions else None)
    return query.replace(body)


def _rename_ctes(old: exp.Expr, new: exp.Expr) -> None:
    was, now = ({c.alias.lower(): c for c in getattr(q, "ctes", [])} for q in (old, new))
    fresh = [cte for name, cte in now.items() if name not in was]
    gone = [cte for name, cte in was.items() if name not in now]
    for cte in gone:
        same = [each for each in fresh if each.this.named_selects == cte.this.named_selects]
        same.sort(key=lambda each: each.this != cte.this)
        if same:
            fresh = [each for each in fresh if each is not same[0]]
            for table in old.find_all(exp.Table):
                if not table.db and table.name.lower() == cte.alias.lower():
                    table.set("alias", table.args.get("alias") or exp.TableAlias(this=table.this))
                    table.set("this", same[0].args["alias"].this.copy())
            cte.set("alias", same[0].args["alias"].copy())


def _rename_aliases(old: exp.Select, new: exp.Select) -> None:
    pairs = [
        (was, now)
        for was, now in zip(sources_of(old), sources_of(new), strict=False)
        if isinstance(was, exp.Table | exp.Subquery) and type(was) is type(now)
        if was.args.get("alias") != now.args.get("alias") and was.name == now.name
    ]
    readers = [list(columns_from(old, {was.alias_or_name})) for was, _ in pairs]
    for (was, now), columns in zip(pairs, readers, strict=True):
        alias = now.args.get("alias")
        was.set("alias", alias and alias.copy())
        for column in columns:
            column.set("table", (alias or now).this.copy())


def _query(old: exp.Expr, new: exp.Expr) -> Iterator[Clause]:
    if old == new:
        return
    old, new = _aligned(old, new)
    now = {cte.alias.lower(): cte for cte in getattr(new, "ctes", [])}
    for cte in getattr(old, "ctes", []):
        if cte.alias.lower() in now:
            yield from _query(cte.this, now[cte.alias.lower()].this)
    if isinstance(old, exp.Subquery) and isinstance(new, exp.Subquery):
        yield from _query(old.this, new.this)
    elif isinstance(old, exp.Select) and isinstance(new, exp.Select):
        _rename_aliases(old, new)
        yield from _projections(old, new)
        yield from _sources(old, new)
        for name in _FILTERS:
            yield from _conditions(old, new, name)
        for name, kind in _WHOLE.items():
            yield from _swap(kind, old, new, name)
    elif isinstance(old, exp.SetOperation) and type(old) is type(new) and _arms(old) == _arms(new):
        yield from _swap("set operation", old, new, "distinct", "by_name")
        yield from _query(old.this, new.this)
        yield from _query(old.expression, new.expression)
    else:
        yield Clause("query", new, old, new)


def _arms(query: exp.Expr) -> int:
    return _arms(query.this) + 1 if isinstance(query, exp.SetOperation) else 1


def copied(value: object) -> object:
    """A node's argument, fit to be given to another node."""
    if isinstance(value, list):
        return list(map(copied, value))
    return value.copy() if isinstance(value, exp.Expr) else value


def _swap(kind: str, old: exp.Expr, new: exp.Expr, *names: str) -> Iterator[Clause]:
    was, now = ({name: node.args.get(name) for name in names} for node in (old, new))
    if any((was[name] or None) != (now[name] or None) for name in names):
        place = now[names[0]]
        yield Clause(kind, place if isinstance(place, exp.Expr) else new, old, new, now, was)


def _spliced(node: exp.Expr, name: str, start: int, end: int, *items: exp.Expr) -> Arguments:
    """With `items` for a slice of one of a node's lists."""
    listed = node.args.get(name) or []
    return {name: [*listed[:start], *items, *listed[end:]]}


def _projections(old: exp.Select, new: exp.Select) -> Iterator[Clause]:
    def places(select: exp.Select) -> dict[object, int]:
        names = [each.alias_or_name.lower() for each in select.selects]
        # In a later arm of a union, only the position counts.
        by_name = select.arg_key != "expression"
        return {n if by_name and names.count(n) == 1 else at: at for at, n in enumerate(names)}

    was = places(old)
    for name, at in places(new).items():
        before, after = old.selects[was.get(name, 0)], new.selects[at]
        if name in was and before.unalias() != after.unalias():
            to_new = _spliced(old, "expressions", was[name], was[name] + 1, after)
            to_old = _spliced(new, "expressions", at, at + 1, before)
            yield Clause("expression", after, old, new, to_new, to_old)


def _source(old: exp.Expr, new: exp.Expr) -> Iterator[Clause]:
    if isinstance(old.this, exp.Subquery) and isinstance(new.this, exp.Subquery):
        yield from _query(old.this.this, new.this.this)
    else:
        yield from _swap("source", old, new, "this")


def _sources(old: exp.Select, new: exp.Select) -> Iterator[Clause]:
    if old.args.get("from_") and new.args.get("from_"):
        yield from _source(old.args["from_"], new.args["from_"])
    else:
        yield from _swap("source", old, new, "from_")
    was, now = ({j.this.alias_or_name.lower(): j for j in joins_of(s)} for s in (old, new))
    for name, join in now.items():
        if name in was:
            if _type(was[name]) != _type(join):
                yield from _swap("join type", was[name], join, "side", "kind", "method")
            yield from _swap("join condition", was[name], join, "on", "using")
            yield from _source(was[name], join)
        else:
            at = join.index or 0
            edits = _spliced(old, "joins", at, at, join), _spliced(new, "joins", at, at + 1)
            yield Clause("added join", join, old, new, *edits)
    for join in (join for name, join in was.items() if name not in now):
        at = join.index or 0
        edits = _spliced(old, "joins", at, at + 1), _spliced(new, "joins", at, at, join)
        yield Clause("removed join", new.args.get("from_") or new, old, new, *edits)


def _type(join: exp.Join) -> tuple[str, ...]:
    return join.side, join.method, "" if join.kind in ("INNER", "OUTER") else join.kind


def _conditions(old: exp.Select, new: exp.Select, name: str) -> Iterator[Clause]:
    was, now = conjuncts(old.args.get(name)), conjuncts(new.args.get(name))

    def traded(tests: list[exp.Expr], out: exp.Expr | None, into: exp.Expr | None) -> Arguments:
        kept = [test for test in [*tests, into] if test and test != out]
        return {name: _FILTERS[name](this=exp.and_(*kept)) if kept else None}

    gone, fresh = [c for c in was if c not in now], [c for c in now if c not in was]
    for after in fresh:
        columns = set(after.find_all(exp.Column))
        alike = (
            c for c in gone if len(gone) == len(fresh) or columns & set(c.find_all(exp.Column))
        )
        before = next(alike, None)
        gone = [each for each in gone if each is not before]
        kind = "filter" if before else "added filter"
        yield Clause(kind, after, old, new, traded(was, before, after), traded(now, after, before))
    for before in gone:
        place = new.args.get(name) or [new, *sources_of(new)][-1]
        edits = traded(was, before, None), traded(now, None, before)
        yield Clause("removed filter", place, old, new, *edits)
