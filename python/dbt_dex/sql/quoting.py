"""Tell SQL's code from its quotes and comments, many times faster than a tokenizer does.

select 'now()', now() -- late      as written
select        , now()              its `bare_code`
"""

import re
from functools import cache

from sqlglot import Dialect

_UNCLEAR = re.compile(r"""[;'"`$#\\]|--|/\*""")
"""Outside quotes and comments: a second statement, or quoting that engines read differently."""
_UNCLEAR_OPERATOR = re.compile(r"(?i)//|->>\s*[a-z]")
"""On Snowflake, these begin a comment and a second statement."""
_HAS_PLAIN_OPERATORS = ("duckdb", "postgres")


def bare_code(sql: str, dialect: str | None) -> str | None:
    """With spaces in place of quotes and comments. None where only a tokenizer can tell."""
    bare = _quotes_and_comments(dialect).sub(lambda found: " " * len(found[0]), sql)
    if dialect not in _HAS_PLAIN_OPERATORS and _UNCLEAR_OPERATOR.search(bare):
        return None
    return None if _UNCLEAR.search(bare) else bare


@cache
def _quotes_and_comments(dialect: str | None) -> re.Pattern[str]:
    """Only those that end at the same place whether or not a backslash escapes, or comments nest.

    Any other leaves its opening mark behind, and so is unclear.
    """
    tokenizer = Dialect.get_or_raise(dialect).tokenizer_class
    marks = ["'", '"', *(["`"] if "`" in tokenizer.IDENTIFIERS else [])]
    quoted = [
        rf"(?<!{mark})(?!{mark * 3}){mark}[^{mark}]*(?<!\\){mark}"
        if mark * 3 in tokenizer.QUOTES
        else rf"{mark}[^{mark}]*(?<!\\){mark}"
        for mark in marks
    ]
    comments = [r"--[^\n\r]*(?<!\\)(?:\r?\n|\Z)", r"/\*(?:[^*/]|\*(?!/)|/(?!\*))*\*/"]
    return re.compile("|".join(quoted + comments))
