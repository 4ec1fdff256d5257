"""Warehouse names, as SQL and dbt need them spelled."""

import re

from sqlglot import Dialect, exp

from dbt_dex.core.run import Site

# sqlglot lists no reserved words for some dialects. Quoting one too many does no harm.
_RESERVED = {"user", *Dialect.get_or_raise("duckdb").generator_class.RESERVED_KEYWORDS}


def is_writable(name: str) -> bool:
    """dbt renders names as Jinja, and does not escape the ones that it quotes."""
    return name.isprintable() and not re.search(r"""\{[{%#]|["'`\\]""", name)


def needs_quotes(site: Site, name: str) -> bool:
    dialect = Dialect.get_or_raise(site.warehouse.dialect)
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        return True
    if name.lower() in _RESERVED or name.lower() in dialect.generator_class.RESERVED_KEYWORDS:
        return True
    bare, quoted = (exp.to_identifier(name, quoted=each) for each in (False, True))
    return dialect.normalize_identifier(bare).name != dialect.normalize_identifier(quoted).name


def in_sql(site: Site, name: str) -> str:
    return str(site.dex._quote(name)) if needs_quotes(site, name) else name


def slug(name: str) -> str:
    return re.sub(r"[^a-z0-9_]+", "_", name.lower())
