"""Macros that list a parent's columns. In a unit test they find no relation to ask about."""

import re
from collections import Counter
from contextlib import suppress

from sqlglot import exp

from dbt_dex.core.errors import CompileError
from dbt_dex.core.warehouse import Compiler
from dbt_dex.project.manifest import Node
from dbt_dex.sql.parse import NotUnderstood, parse
from dbt_dex.witness.unit_tests import wrapped

_CALL = re.compile(r"(?s)\{\{-?\s*(\w+(?:\.\w+)?)\s*\((.*?)\}\}")


def column_lists(compiler: Compiler, node: Node, dialect: str | None) -> dict[str, str]:
    """The override for each. It holds no logic, so it hides none from the test."""
    if compiler.reads(node.id) != {"catalog"}:
        return {}
    calls, lists = list(_CALL.finditer(node.raw_code)), {}
    counts = Counter(call[1] for call in calls)
    for call in calls:
        # dbt overrides macros only, and stops at a name like `adapter.get_columns_in_relation`.
        is_macro = any(key.endswith(f".{call[1]}") for key in node.macros)
        if is_macro and counts[call[1]] == 1 and re.search(r"\b(ref|source)\s*\(", call[2]):
            with suppress(CompileError, NotUnderstood):
                text = compiler.variant({**node.raw, "raw_code": call[0]}, {})
                if text.strip() in compiler.compile(node.id):
                    lists[call[1]] = _plain(text, dialect)
    return lists


def _plain(text: str, dialect: str | None) -> str:
    query, items = parse(f"select {text}", dialect), []
    for each in query.selects:
        value = each.unalias()
        is_column = isinstance(value, exp.Column)
        if not is_column and not (isinstance(value, exp.Cast) and value.this == exp.null()):
            raise NotUnderstood("it is more than a column")
        item = value if is_column and value.this == each.args.get("alias") else each
        sql = item.sql(dialect, comments=False)
        items.append(re.sub(r"^CAST\(NULL AS .+\) AS ", lambda found: found[0].lower(), sql))
    if query != exp.Select(expressions=[each.copy() for each in query.selects]):
        raise NotUnderstood("it is more than a list")
    return wrapped(items) + "\n"
