"""Warehouse names, as SQL and dbt need them spelled."""

import re
from dataclasses import dataclass

from sqlglot import Dialect, exp

from dbt_dex.core.warehouse import Warehouse
from dbt_dex.profiler.calls import Sql

# sqlglot lists no reserved words for some dialects. Quoting one too many does no harm.
_RESERVED = {"user", *Dialect.get_or_raise("duckdb").generator_class.RESERVED_KEYWORDS}


def is_writable(name: str) -> bool:
    """dbt renders names as Jinja, and does not escape the ones that it quotes."""
    return name.isprintable() and not re.search(r"""\{[{%#]|["'`\\]""", name)


@dataclass(frozen=True)
class Quoting:
    warehouse: Warehouse
    sql: Sql

    def is_needed(self, name: str) -> bool:
        dialect = Dialect.get_or_raise(self.warehouse.dialect)
        reserved = _RESERVED | dialect.generator_class.RESERVED_KEYWORDS
        if name.lower() in reserved or not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            return True
        bare, quoted = (exp.to_identifier(name, quoted=each) for each in (False, True))
        return dialect.normalize_identifier(bare).name != dialect.normalize_identifier(quoted).name

    def in_sql(self, name: str) -> str:
        return self.sql.quote(name) if self.is_needed(name) else name


def slug(name: str) -> str:
    return re.sub(r"[^a-z0-9_]+", "_", name.lower())
