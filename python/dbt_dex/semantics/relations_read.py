"""The tables that a query reads from outside itself."""

from sqlglot import exp

from dbt_dex.semantics.bound import GENERATORS
from dbt_dex.semantics.column_origins import cte_of
from dbt_dex.sql.parse import relation_key


def relations_read(query: exp.Query) -> set[object]:
    """The key of each. None stands for a table function, which may read a file."""
    tables = (each for each in query.find_all(exp.Table) if not isinstance(each.this, GENERATORS))
    return {relation_key(each) if each.name else None for each in tables if not cte_of(each)}
