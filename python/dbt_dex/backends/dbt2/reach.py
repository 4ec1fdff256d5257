"""Which macros a template may call, and so what it may read. dbt 2 cannot be watched at work."""

import re
from collections import defaultdict
from collections.abc import Iterable

from dbt_dex.backends.dbt_core.fetched import kind_of_read
from dbt_dex.core.kinds import Entry

_JINJA = re.compile(r"""(?s)\{[{%](?>"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|.)*?(?:[%}]\}|\Z)""")
_QUERIES = {"run_query", "statement", "load_result"}


class Reach:
    """Any word in a Jinja tag is taken for a call of each macro of that name, for any adapter."""

    def __init__(self, macros: Iterable[Entry]) -> None:
        self._named: dict[str, list[str]] = defaultdict(list)
        for macro in macros:
            for name in {macro["name"], macro["name"].split("__", 1)[-1]} - {"is_incremental"}:
                self._named[name].append(macro["macro_sql"])

    def macros(self, template: str) -> list[str]:
        """The text of each."""
        texts = [template]
        for text in texts:
            for word in sorted(set(re.findall(r"\w+", _code(text)))):
                texts += [each for each in self._named.get(word, []) if each not in texts]
        return texts[1:]

    def reads(self, template: str) -> set[str]:
        """Any of `catalog` and `rows`."""
        code = " ".join(map(_code, [template, *self.macros(template)]))
        kinds = set(map(kind_of_read, re.findall(r"\badapter\b(?:\s*\.\s*(\w+)|\s*\[)", code)))
        kinds |= set() if _QUERIES.isdisjoint(re.findall(r"\w+", code)) else {"rows"}
        return {kind for kind in kinds if kind}


def _code(template: str) -> str:
    return " ".join(_JINJA.findall(template))
