"""Which macros a piece of Jinja may call. A manifest records only some of those calls."""

import re
from collections import defaultdict
from collections.abc import Mapping

from dbt_dex.core.memo import remembered

_TAG = re.compile(r"""(?s)\{[{%](?>"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|.)*?(?:[%}]\}|\Z)""")


@remembered
def tags(text: str) -> str:
    """The Jinja in a text, without the SQL around it."""
    return " ".join(_TAG.findall(text))


@remembered
def words(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", tags(text)))


class MacroCalls:
    """Takes any word in a Jinja tag for a call of each macro of that name, for any adapter."""

    def __init__(self, macros: Mapping[str, str]) -> None:
        """`macros` are texts by unique id."""
        self._named: dict[str, dict[str, str]] = defaultdict(dict)
        for key, sql in macros.items():
            name = key.split(".", 2)[2]
            for each in {name, name.partition("__")[2] or name}:
                self._named[each][key] = sql

    def of(self, text: str) -> dict[str, str]:
        """Each macro that this Jinja may call, however deeply."""
        found: dict[str, str] = {}
        for each in (texts := [text]):
            for name in sorted(words(each) & self._named.keys()):
                fresh = {key: sql for key, sql in self._named[name].items() if key not in found}
                found |= fresh
                texts += fresh.values()
        return found
