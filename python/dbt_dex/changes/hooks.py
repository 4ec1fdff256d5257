"""SQL that runs beside a node's own: hooks, headers, and statements that Jinja sends itself."""

import re
from collections.abc import Iterator

from dbt_dex.changes.edits import RECOMPILED, Edits
from dbt_dex.changes.inputs import spoken
from dbt_dex.changes.templates import Templates, essence
from dbt_dex.core.memo import remembered
from dbt_dex.project.manifest import Node
from dbt_dex.project.variables import names_read

HOOKS = ("pre-hook", "post-hook", "sql_header")
UNKNOWN_VALUE = "whose value the baseline does not hold"
_READS_NODE = re.compile(r"\b(model|config)\s*(\.\w|\[)")
_PROPERTIES = ("meta", "tags", "description", "columns")
_SENDS = re.compile(r"\brun_query\b|\bstatement\s*\(|\badapter\.execute\b")
_WRITES = re.compile(
    r"(?i)\b(delete\s+from|insert\s+into|merge\s+into|truncate|update\s.+\sset|grant|revoke"
    r"|(drop|alter|create|replace)\s+(table|view|schema))\b"
    r"|\badapter\.(drop|truncate|rename)_"
)


def hooks(node: Node) -> dict[str, list[str]]:
    """The Jinja of each kind of hook that the node has."""
    if node.kind == "operation":
        return {"run hook": [node.raw_code]}
    given = {key: node.config.get(key) for key in HOOKS}
    lists = {k: v if isinstance(v, list) else [v] for k, v in given.items() if v}
    return {
        k: [str(h.get("sql") if isinstance(h, dict) else h) for h in v] for k, v in lists.items()
    }


def hook_text(side: Templates, node: Node, texts: list[str]) -> str:
    """What the hooks render to, or else all the Jinja that they may use."""
    return " ".join(side.render(node, text, True) or side.with_macros(text) for text in texts)


def changed_hooks(edits: Edits, node: Node) -> Iterator[tuple[str, str]]:
    """Each kind of hook that differs, and how."""
    old = edits.old.get(node.id)
    was, now = hooks(old) if old else {}, hooks(node)
    for key in dict.fromkeys([*now, *was]):
        if not old or key not in was or key not in now:
            yield key, "is new" if key in now else "is removed"
        elif _transactions(old, key) != _transactions(node, key):
            yield key, "is changed"
        elif how := _difference(edits, old, node, was[key], now[key]):
            yield key, how


def writes_anew(edits: Edits, node: Node) -> bool:
    """Whether Jinja that may itself send a statement that writes is new or changed."""
    if node.kind not in ("model", "snapshot", "test") or not (now := _writers(edits.now, node)):
        return False
    old, changed = edits.old.get(node.id), edits.inputs(node.package, edits.now.code(node))
    return not old or bool(changed) or now != _writers(edits.was, old)


def changed_properties(old: Node, node: Node, code: str) -> list[str]:
    """What describes the node and changed, if this Jinja may read it."""
    readable = _PROPERTIES if _READS_NODE.search(code) else ()
    return [name for name in readable if old.raw.get(name) != node.raw.get(name)]


def _transactions(node: Node, key: str) -> list[bool]:
    given = node.config.get(key)
    listed = given if isinstance(given, list) else []
    return [not isinstance(h, dict) or h.get("transaction") is not False for h in listed]


def _difference(edits: Edits, old: Node, node: Node, was: list[str], now: list[str]) -> str | None:
    earlier, later = "\n".join(was), "\n".join(now)
    code = edits.now.with_macros(later)
    inputs = edits.inputs(node.package, code)
    if inputs:
        return f"reads {spoken(inputs)}, which changed"
    if inputs is None:
        was_sql = old.compiled_code
        sql = node.compiled_code or edits.now.render(node, later, False)
        if node.kind != "operation" or was_sql is None or sql is None:
            is_same = edits.was.essences(earlier) == edits.now.essences(later) and was == now
            unknown = f"reads {spoken(names_read(code))}, {UNKNOWN_VALUE}"
            return unknown if is_same else "is changed"
        if edits.was.tokens(was_sql) != edits.now.tokens(sql):
            return RECOMPILED
    renders = _renders(edits.was, old, was), _renders(edits.now, node, now)
    if None not in renders and renders[0] == renders[1]:
        return None
    if [*map(essence, was)] != [*map(essence, now)]:
        return "is changed"
    before, after = edits.was.essences(earlier), edits.now.essences(later)
    if edited := sorted({key.split(".")[2] for key, _ in before.items() ^ after.items()}):
        return f"calls {', '.join(edited)}, which changed"
    if read := changed_properties(old, node, code):
        return f"may read the node's {', '.join(read)}, which changed"
    return None if None in renders or old.id != node.id else "renders differently"


def _renders(side: Templates, node: Node, texts: list[str]) -> list[list[str]] | None:
    rendered = [side.render(node, text, on) for text in texts for on in (False, True)]
    return None if None in rendered else [side.tokens(sql or "") for sql in rendered]


def _writers(side: Templates, node: Node) -> set[tuple[str, ...]]:
    """All the node's Jinja, if some of it writes."""
    code = node.raw_code
    texts = [code, *side.macros(code).values()]
    return set(map(essence, texts)) if _may_write("\n".join(texts)) else set()


@remembered
def _may_write(jinja: str) -> bool:
    bare = re.sub(r"(?s)\{#.*?#\}|--[^\n]*|/\*.*?\*/", "", jinja)
    found = _WRITES.search(bare)
    return bool(found and (_SENDS.search(bare) or found[0].startswith("adapter")))
