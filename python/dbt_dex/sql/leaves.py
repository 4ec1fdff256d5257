"""The names and literals of a query, and which of them nobody wrote."""

import re
from collections.abc import Iterator

from sqlglot import exp

from dbt_dex.core.memo import remembered
from dbt_dex.sql.parse import shared_tree

WORD = re.compile(r"\d+\.\d+|\w+")


def leaves(tree: exp.Expr) -> Iterator[exp.Expr]:
    """The nodes that hold text of their own, which is their `name`."""
    return (node for node in tree.walk() if type(node.args.get("this")) is str)


@remembered
def unwritten(sql: str, dialect: str | None, written: str) -> frozenset[str]:
    """A string counts as written only between quotes, and anything else only as a whole word."""
    written = written.lower()
    words = set(WORD.findall(written))

    def is_written(leaf: exp.Expr) -> bool:
        text = leaf.name.lower()
        if text in words and (text.isdigit() or not leaf.is_string):
            return True
        return any(q + text.replace(q, q * 2) + q in written for q in "'\"`")

    found = leaves(shared_tree(sql, dialect))
    return frozenset(leaf.name for leaf in found if leaf.name and not is_written(leaf))
