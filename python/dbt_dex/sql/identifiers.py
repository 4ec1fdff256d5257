"""Which names a warehouse reads only in quotes."""

import re

from sqlglot import Dialect, exp

# sqlglot lists no reserved words for some dialects. Quoting one too many does no harm.
_RESERVED = {"user", *Dialect.get_or_raise("duckdb").generator_class.RESERVED_KEYWORDS}


def needs_quotes(name: str, dialect_name: str | None) -> bool:
    dialect = Dialect.get_or_raise(dialect_name)
    reserved = _RESERVED | dialect.generator_class.RESERVED_KEYWORDS
    if name.lower() in reserved or not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        return True
    bare, quoted = (exp.to_identifier(name, quoted=each) for each in (False, True))
    return dialect.normalize_identifier(bare).name != dialect.normalize_identifier(quoted).name
