"""Rewrite each way to spell joins as one: a SELECT whose joins each add one source, in order."""

from collections.abc import Callable, Iterator

from sqlglot import Dialect, exp

from dbt_dex.sql.parse import conjuncts, own_nodes, parse, qualified

MIRRORED = "dex_mirrored"
"""Marks a left join that was written as a right join."""


def plain_joins(
    sql: str, dialect: str | None, columns_of: Callable[[str], list[str] | None]
) -> exp.Query:
    """A qualified query that gives the same rows as `sql`, and has as many joins."""
    query = parse(sql, dialect)
    while isinstance(query, exp.Subquery) and query.is_wrapper:
        query = query.this.pop()
    pending = list(query.find_all(exp.Select))
    for select in pending:
        _flatten(select)
        _bind_before_commas(select)
        # sqlglot cannot tell which columns USING means where a side is itself a join.
        if any(map(_by_names, select.find_all(exp.Join))):
            pending += _enclose_nested(select, whole=True)
    query = qualified(query, dialect, columns_of)
    pending = list(query.find_all(exp.Select))
    for select in pending:
        if joins_of(select):
            _enclose_arrays(select, dialect)
        pending += _enclose_nested(select)
        pending += _mirror(select)
        _connect(select)
    return query


def joins_of(node: exp.Expr) -> list[exp.Join]:
    return list(node.args.get("joins") or [])


def sources_of(select: exp.Expr) -> list[exp.Expr]:
    start = select.args.get("from_")
    return [item.this for item in [start, *joins_of(select)]] if start else []


def columns_from(node: exp.Expr, aliases: set[str]) -> Iterator[exp.Column]:
    """The columns under `node` that belong to these sources, and not to nearer namesakes."""
    pending = [(node, aliases)]
    while pending:
        each, visible = pending.pop()
        if isinstance(each, exp.Column) and each.table in visible:
            yield each
        if each is not node and isinstance(each, exp.Select):
            visible = visible - {source.alias_or_name for source in sources_of(each)}
        pending += [(child, visible) for child in each.iter_expressions(reverse=True) if visible]


def is_lateral(source: exp.Expr, before: set[str]) -> bool:
    return isinstance(source, exp.Lateral) or any(columns_from(source, before))


def nameless(select: exp.Expr, dialect: str | None) -> list[exp.Expr]:
    """The sources whose alias is sqlglot's own: BigQuery names an UNNEST's element, and not it."""
    only_columns = Dialect.get_or_raise(dialect).UNNEST_COLUMN_ONLY
    return [each for each in sources_of(select) if only_columns and isinstance(each, exp.Unnest)]


def _enclose_arrays(select: exp.Select, dialect: str | None) -> None:
    """Make a derived table of each such source that can stand alone."""
    aliases = {source.alias_or_name for source in sources_of(select)}
    for array in nameless(select, dialect):
        outer = any(isinstance(node, exp.Column) for node in own_nodes(array))
        if array.alias_column_names and not outer and not is_lateral(array, aliases):
            names = [*array.alias_column_names, *filter(None, [array.text("offset")])]
            inner = exp.select(*(exp.column(name, quoted=True) for name in names))
            array.replace(named(inner, array.alias))
            inner.set("from_", exp.From(this=array))


def named(query: exp.Expr, alias: str) -> exp.Subquery:
    return exp.Subquery(this=query, alias=exp.TableAlias(this=exp.to_identifier(alias, True)))


def enclose_first(select: exp.Expr, count: int) -> exp.Select:
    """Make the FROM and the first `count` joins one derived table, and return its query."""
    start, joins = select.args["from_"], joins_of(select)
    select.set("joins", joins[count:])
    return _enclose(select, start, start.this, joins[:count])


def _enclose(
    select: exp.Expr, holder: exp.Expr, first: exp.Expr, joins: list[exp.Join], whole: bool = False
) -> exp.Select:
    """With `whole`, unqualified columns are passed on too."""
    holder.set("this", None)
    columns = [exp.Star()] if whole else []
    inner = exp.Select(from_=exp.From(this=first), joins=joins, expressions=columns)
    aliases = [source.alias_or_name for source in sources_of(inner)]
    alias, names = "_".join(aliases), dict[tuple[str, str], str]()
    for column in list(columns_from(select, set(aliases))):
        key = column.table, column.name
        if key not in names:
            taken = whole or column.name in names.values()
            names[key] = name = f"{column.table}__{column.name}" if taken else column.name
            value = column.copy()
            inner.append("expressions", value if value.is_star else value.as_(name, quoted=True))
        if not column.is_star:
            if column.parent is select and column.arg_key == "expressions":
                output = column.this.copy()
                column.replace(exp.Alias(alias=output)).set("this", column)
            column.set("this", exp.to_identifier(names[key], True))
        column.set("table", exp.to_identifier(alias, True))
    if not inner.expressions:
        inner.append("expressions", exp.Literal.number(1).as_("dex_one"))
    holder.set("this", named(inner, alias))
    return inner


def _unwrap(source: exp.Expr) -> tuple[exp.Expr, list[exp.Join]]:
    """Take `((a join b) join c)` apart into `a` and its joins."""
    joins: list[exp.Join] = []
    while True:
        joins = joins_of(source) + joins
        source.set("joins", None)
        bare = isinstance(source, exp.Subquery) and source.is_wrapper
        if not bare or isinstance(source.this, exp.Select | exp.SetOperation | exp.Pivot):
            return source, joins
        source = source.this


def _flatten(select: exp.Select) -> None:
    if start := select.args.get("from_"):
        first, joins = _unwrap(start.this)
        start.set("this", first)
        select.set("joins", joins + joins_of(select))


def _is_comma(join: exp.Join) -> bool:
    return not any(join.args.get(part) for part in ("kind", "side", "method", "on", "using"))


def _by_names(join: exp.Join) -> bool:
    return join.method == "NATURAL" or bool(join.args.get("using"))


def _bind_before_commas(select: exp.Select) -> None:
    """`a, b right join c` is `a, (b right join c)`. After other joins the grouping is moot."""
    groups: list[list[exp.Join]] = [[]]
    for join in joins_of(select):
        if _is_comma(join):
            groups.append([])
        groups[-1].append(join)
    joins = groups[0]
    for comma, *rest in groups[1:]:
        if any(j.side in ("RIGHT", "FULL") or _by_names(j) for j in rest):
            comma.this.set("joins", rest)
            comma.set("this", exp.Subquery(this=comma.this))
            rest = []
        joins += [comma, *rest]
    select.set("joins", joins)


def _enclose_nested(select: exp.Select, whole: bool = False) -> Iterator[exp.Select]:
    for join in joins_of(select):
        first, joins = _unwrap(join.this)
        join.set("this", first)
        if joins:
            yield _enclose(select, join, first, joins, whole)


def _mirror(select: exp.Select) -> Iterator[exp.Select]:
    """A right join is driven by the side that it keeps."""
    rights = [n for n, join in enumerate(joins_of(select)) if join.side == "RIGHT"]
    if not rights or any(isinstance(each, exp.Star) for each in select.expressions):
        return
    if rights[-1]:
        yield enclose_first(select, rights[-1])
    start, join = select.args["from_"], joins_of(select)[0]
    kept, other = join.this, start.this
    start.set("this", kept)
    join.set("this", other)
    join.set("side", "LEFT")
    join.meta[MIRRORED] = True


def _connect(select: exp.Select) -> None:
    """Order inner joins so that a source comes after one that it has a condition with."""
    joins, sources = joins_of(select), sources_of(select)
    aliases = [source.alias_or_name for source in sources]

    def reads(condition: exp.Expr) -> set[str]:
        return {column.table for column in columns_from(condition, set(aliases))}

    def movable(n: int) -> bool:
        plain = joins[n].kind in ("", "INNER", "CROSS") and not (joins[n].side or joins[n].method)
        return plain and not is_lateral(joins[n].this, set(aliases[: n + 1]))

    for n in range(len(joins)):
        end = next((m for m in range(n, len(joins)) if not movable(m)), len(joins))
        run, before = joins[n:end], set(aliases[: n + 1])
        pool = [each for join in run for each in conjuncts(join.args.get("on"))]
        links = [reads(each) for each in pool + conjuncts(select.args.get("where"))]
        linked = (
            m
            for m in range(n, end)
            if any(link & before and link - before == {aliases[m + 1]} for link in links)
        )
        if (first := next(linked, n)) == n:
            continue
        joins.insert(n, joins.pop(first))
        aliases.insert(n + 1, aliases.pop(first + 1))
        for m in range(n, end):
            ready = [each for each in pool if reads(each) <= set(aliases[: m + 2])]
            pool = [each for each in pool if each not in ready]
            joins[m].set("on", exp.and_(*ready) if ready else None)
            joins[m].set("kind", None if ready else "CROSS")
    select.set("joins", joins)
