"""The statements that hooks run, and what each of them may alter."""

import re
from itertools import groupby

from dbt_dex.changes.templates import Templates
from dbt_dex.project.manifest import Node

_HARMLESS = re.compile(
    r"(?i)(grant|revoke|analy[sz]e|vacuum|checkpoint|optimize|comment on|begin$|commit$"
    r"|(create( unique)?|drop) index|create schema|alter session set query_tag"
    r"|alter table \S+ (owner to|cluster by|add primary key))\b"
)
_NAMES_ITS_OBJECT = re.compile(
    r"(?i)(?:(?:create|drop|alter)(?: or replace)?(?: temp| temporary| secure| materialized)?"
    r" (?:function|macro|table|view|type|sequence)(?: if(?: not)? exists)?"
    r"|(?:insert|merge) into|delete from|update|truncate(?: table)?) (\S+)"
)
_COMPUTED = "dex_computed"
_BUILDS_SQL = re.compile(r"\b(return|run_query|statement|execute)\s*\(")


def statements(side: Templates, node: Node, texts: list[str], renders: bool = True) -> list[str]:
    """Each without layout or comments. What is not rendered stands as `dex_computed`."""
    found: list[str] = []
    for text in texts:
        rendered = {side.render(node, text, on) if renders else None for on in (False, True)}
        for sql in sorted(_outline(side, node, text) if sql is None else sql for sql in rendered):
            parts = groupby(side.tokens(sql), lambda token: token == ";")
            found += [" ".join(tokens) for is_end, tokens in parts if not is_end]
    return found


def is_rendered(side: Templates, node: Node, texts: list[str]) -> bool:
    return all(side.render(node, text, on) is not None for text in texts for on in (False, True))


def is_harmless(statement: str) -> bool:
    """Whether it is of a kind that changes no row and no query's result."""
    return bool(_HARMLESS.match(statement))


def altered_name(statement: str) -> str | None:
    """The function or table that it makes or writes to. None if it may alter anything."""
    found = _NAMES_ITS_OBJECT.match(statement)
    name = found[1].rpartition(".")[2].strip('"`').lower() if found else _COMPUTED
    return None if _COMPUTED in name else name


def _outline(side: Templates, node: Node, text: str) -> str:
    """The SQL between the tags of a hook and of the macros that it calls."""
    macros = side.macros(text)
    silent = {"log", "print", *(key.split(".", 2)[2] for key in macros)}

    def stand_in(tag: re.Match[str]) -> str:
        called = re.match(r"[\w.]+(?=\s*\()", tag[1])
        if called and called[0].rpartition(".")[2] in silent:
            return ""
        named = node if tag[1] == "this" else side.project.resolve(tag[1])
        return named.id if named else _COMPUTED

    code = re.sub(r"(?s)\{#.*?#\}", "", "\n;".join([text, *macros.values()]))
    sql = re.sub(r"(?s)\{\{-?\s*(.*?)\s*-?\}\}", stand_in, code)
    sql = re.sub(r"(?s)\{%.*?%\}", " ", sql)
    return f"{sql}\n;{_COMPUTED}" if _BUILDS_SQL.search(code) else sql
