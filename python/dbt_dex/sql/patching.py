"""Edit SQL by its tokens, so that all the rest stays the author's text."""

import re
from collections.abc import Mapping
from datetime import datetime
from functools import lru_cache

import sqlglot
from sqlglot import exp
from sqlglot.tokenizer_core import Token, TokenType

from dbt_dex.sql.parse import INLINED, NotUnderstood, unmarked
from dbt_dex.sql.renamed import keeping_names

Patch = tuple[int, int, str]
_CLOCK = re.compile(
    r"(?i)(?<![\w.])(?:(?:(?:get_)?current|transaction|statement)_timestamp\b(?:\s*\(\s*\d*\s*\))?"
    r"|now\s*\(\s*\)|(?P<local>localtimestamp\b(?:\s*\(\s*\d*\s*\))?|(?:get|sys)date\s*\(\s*\)))"
)
_DAY = re.compile(r"(?i)(?<![\w.])(?:current_date\b(?:\s*\(\s*\))?|today\s*\(\s*\))")
_CLOCKS = (exp.CurrentDate, exp.CurrentTimestamp, exp.CurrentDatetime, exp.Localtimestamp)


def patched(sql: str, patches: list[Patch]) -> str:
    for start, end, text in sorted(patches, reverse=True):
        sql = sql[:start] + text + sql[end:]
    return sql


@lru_cache(64)
def _tokens(sql: str, dialect: str | None) -> list[Token]:
    try:
        return sqlglot.tokenize(unmarked(sql, dialect), dialect)
    except sqlglot.errors.SqlglotError:
        raise NotUnderstood("its compiled SQL does not parse") from None


def _outside_text(pattern: re.Pattern[str], sql: str, dialect: str | None) -> list[re.Match[str]]:
    """The matches that begin a token, and so stand in no string or comment."""
    if not (found := list(pattern.finditer(sql))):
        return []
    starts = {token.start for token in _tokens(sql, dialect)}
    return [match for match in found if match.start() in starts]


def without_inlined(sql: str, dialect: str | None) -> str:
    """A model's own SQL: without the CTEs that dbt adds for ephemeral parents, or a last `;`."""
    tokens = _tokens(sql, dialect)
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


def with_stand_ins(sql: str, stand_ins: Mapping[str, str], dialect: str | None) -> str:
    """`stand_ins` maps a relation, as `ref` spells it, to a plain name that takes its place."""
    if not stand_ins:
        return sql
    names = "|".join(map(re.escape, sorted(stand_ins, key=len, reverse=True)))
    found = _outside_text(re.compile(rf"(?:{names})(?![\w$])"), sql, dialect)
    sql = patched(sql, [(each.start(), each.end(), stand_ins[each[0]]) for each in found])
    return keeping_names(sql, {stand_ins[each[0]]: each[0] for each in found}, dialect)


def is_clock(node: exp.Expr) -> bool:
    named = isinstance(node, exp.Anonymous) and f"{node.name}()"
    return isinstance(node, _CLOCKS) or bool(named and (_CLOCK.match(named) or _DAY.match(named)))


def reads_clock(sql: str, dialect: str | None) -> bool:
    return any(_outside_text(pattern, sql, dialect) for pattern in (_CLOCK, _DAY))


def with_clock(sql: str, moment: datetime, dialect: str | None, dates: bool = False) -> str:
    """The SQL as if every reading of the warehouse's clock gave this moment."""
    if dates:
        day = exp.cast(exp.Literal.string(str(moment.date())), "date").sql(dialect)
        sql = patched(sql, [(*m.span(), day) for m in _outside_text(_DAY, sql, dialect)])
    instant = exp.cast(exp.Literal.string(moment.isoformat(" ", "seconds")), "timestamptz")
    forms = [each.sql(dialect) for each in (instant, exp.Cast(this=instant, to=_TIMESTAMP))]
    found = _outside_text(_CLOCK, sql, dialect)
    return patched(sql, [(m.start(), m.end(), forms[bool(m["local"])]) for m in found])


def with_time(sql: str, text: str, dialect: str | None) -> str:
    """With `text` for each reading of the time of day."""
    return patched(sql, [(*each.span(), text) for each in _outside_text(_CLOCK, sql, dialect)])


_TIMESTAMP = exp.DataType.build("timestamp")
