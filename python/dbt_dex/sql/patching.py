"""Edit SQL by its tokens, so that all the rest stays the author's text."""

import re
from collections.abc import Mapping
from functools import partial

import sqlglot
from sqlglot import exp
from sqlglot.tokenizer_core import Token, TokenType

from dbt_dex.core.memo import remembered
from dbt_dex.sql.parse import INLINED, NotUnderstood, shared_tree, unmarked

Patch = tuple[int, int, str]


def patched(sql: str, patches: list[Patch]) -> str:
    for start, end, text in sorted(patches, reverse=True):
        sql = sql[:start] + text + sql[end:]
    return sql


@partial(remembered, most=64)
def tokens_of(sql: str, dialect: str | None) -> list[Token]:
    try:
        return sqlglot.tokenize(unmarked(sql, dialect), dialect)
    except sqlglot.errors.SqlglotError:
        raise NotUnderstood("its compiled SQL does not parse") from None


def code_matches(pattern: re.Pattern[str], sql: str, dialect: str | None) -> list[re.Match[str]]:
    """The matches that begin a token, and so stand in no string or comment."""
    if not (found := list(pattern.finditer(sql))):
        return []
    starts = {token.start for token in tokens_of(sql, dialect)}
    return [match for match in found if match.start() in starts]


@partial(remembered, most=4096)
def without_inlined(sql: str, dialect: str | None) -> str:
    """A model's own SQL: without the CTEs that dbt adds for ephemeral parents, or a last `;`."""
    tokens = tokens_of(sql, dialect)
    kinds = [token.token_type for token in tokens]
    if kinds and kinds[-1] == TokenType.SEMICOLON:
        sql = sql[: tokens[-1].start]
    first = place = 1 + (kinds[1:2] == [TokenType.RECURSIVE])
    while kinds[:1] == [TokenType.WITH] and tokens[place].text.lower().startswith(INLINED):
        place, depth = place + 3, 1
        while depth and place < len(kinds) - 1:
            depth += (kinds[place] == TokenType.L_PAREN) - (kinds[place] == TokenType.R_PAREN)
            place += 1
        if kinds[place] != TokenType.COMMA:
            return sql[tokens[place - 1].end + 1 :]
        place += 1
    return sql if place == first else sql[: tokens[first].start] + sql[tokens[place - 1].end + 1 :]


def with_inlined_blank(sql: str, dialect: str | None) -> str:
    """The same, moved so that all after the first `with` stands at the offsets that it had."""
    last = tokens_of(sql, dialect)[-1:]
    end = last[0].start if last and last[0].token_type == TokenType.SEMICOLON else len(sql)
    return without_inlined(sql, dialect).rjust(end)


def with_stand_ins(sql: str, stand_ins: Mapping[str, str], dialect: str | None) -> str:
    """`stand_ins` maps a relation, as `ref` spells it, to the name that takes its place."""
    return _stood_in(sql, tuple(stand_ins.items()), dialect) if stand_ins else sql


@partial(remembered, most=4096)
def _stood_in(sql: str, pairs: tuple[tuple[str, str], ...], dialect: str | None) -> str:
    stand_ins = dict(pairs)
    names = "|".join(map(re.escape, sorted(stand_ins, key=len, reverse=True)))
    found = code_matches(re.compile(rf"(?:{names})(?![\w$])"), sql, dialect)
    sql = patched(sql, [(each.start(), each.end(), stand_ins[each[0]]) for each in found])
    return keeping_names(sql, {stand_ins[each[0]]: each[0] for each in found}, dialect)


def keeping_names(sql: str, originals: Mapping[str, str], dialect: str | None) -> str:
    """Let `orders.id` still work. `originals` maps each stand-in to the relation it replaced."""
    try:
        query = shared_tree(sql, dialect)
    except NotUnderstood:
        return sql
    unaliased = [table for table in query.find_all(exp.Table) if not table.alias]
    columns = list(query.find_all(exp.Column))
    patches: list[Patch] = []
    for replacement, relation in originals.items():
        stand_in = exp.to_table(replacement, dialect=dialect).name.lower()
        original = exp.to_table(relation, dialect=dialect)
        name, alias = original.name.lower(), original.this.sql(dialect)
        tables = [t for t in unaliased if t.name.lower() == stand_in]
        # With no qualifier, a column of the table's name may be its whole row.
        readers = (c for t in tables for c in (t.parent_select or query).find_all(exp.Column))
        if not any((c.table or c.name).lower() == name for c in readers):
            continue
        ends = (table.this.meta["end"] + 1 for table in tables)
        patches += [(end, end, f" as {alias}") for end in ends]
        for column in columns:
            qualifier = column.db.lower(), column.table.lower()
            if qualifier[1] == stand_in or qualifier == (original.db.lower(), name):
                start, end = column.parts[0].meta["start"], column.args["table"].meta["end"]
                patches.append((start, end + 1, alias))
    return patched(sql, patches)
