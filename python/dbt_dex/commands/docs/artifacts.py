"""The site's manifest.json and catalog.json."""

import json
import re
from typing import Any

from dbt_dex.core.records import Object
from dbt_dex.project.manifest import Project
from dbt_dex.report.pages import Book, Page
from dbt_dex.report.site_text import overview_text, page_text

_OF_ONE_RUN = ("invocation_id", "invocation_started_at", "run_started_at", "user_id")
_SEARCHED = ("name", "source_name", "column_name", "label", "description", "tags")
_RULE = "\n\n---\n\n"


def manifest_json(manifest: dict[str, Any], compiled: Project, book: Book) -> str:
    """Patch `manifest` in place, and take out all that differs from one parse to the next."""
    metadata = manifest["metadata"]
    metadata |= {key: None for key in _OF_ONE_RUN if key in metadata}
    metadata |= {"generated_at": book.checked_at, "send_anonymous_usage_stats": False}
    for key, entry in (manifest["nodes"] | manifest["sources"]).items():
        if key in compiled.nodes and (code := compiled.nodes[key].raw.get("compiled_code")):
            entry |= {"compiled": True, "compiled_code": code}
        if key in book.pages:
            _describe(entry, book, book.pages[key])

    # The site shows the last overview that is not dbt's own, so the project's is the only one kept.
    docs, own = manifest["docs"], f"doc.{book.project}.__overview__"
    authored = [key for key, doc in docs.items() if doc["name"] == "__overview__"]
    authored = sorted(set(authored) - {"doc.dbt.__overview__"}, key=lambda key: (key == own, key))
    texts = [docs.pop(key)["block_contents"] for key in authored][-1:]
    docs[own] = docs["doc.dbt.__overview__"] | {
        "unique_id": own,
        "package_name": book.project,
        "block_contents": _RULE.join([*texts, overview_text(book)]),
    }
    return json.dumps(_settled(manifest), default=str)


def _describe(entry: dict[str, Any], book: Book, page: Page) -> None:
    entry["description"] = _RULE.join(filter(None, [entry["description"], page_text(book, page)]))
    documented = {name.lower().strip('"'): column for name, column in entry["columns"].items()}
    for name, facts in page.columns.items():
        if facts.sentence:
            column = documented.get(name.lower()) or entry["columns"].setdefault(
                name, {"name": name, "description": "", "meta": {}, "tags": [], "constraints": []}
            )
            column["description"] = f"{column['description']}\n\n{facts.sentence}".strip()


def _settled(value: Any, name: str = "") -> Any:
    """Keys in order, but for columns, whose order means something, and no parse times."""
    if isinstance(value, str) and name in _SEARCHED:
        return _tagless(value)
    if isinstance(value, list):
        return [_settled(each, name) for each in value]
    if not isinstance(value, dict):
        return value
    if "unique_id" in value and "created_at" in value:
        value = value | {"created_at": 0}
    if name == "columns":
        return {_tagless(str(key)): _settled(column) for key, column in value.items()}
    return {key: _settled(value[key], key) for key in sorted(value, key=str)}


def _tagless(text: str) -> str:
    """dbt's search pane takes names and descriptions for HTML. A zero-width space stops a tag."""
    text = re.sub(r"<(https?://[^\s<>]+)>", r"\1", text)
    return re.sub(r"<(?=[A-Za-z/!?])", "<\u200b", text)


def catalog_json(objects: list[Object], metadata: dict[str, Any]) -> str:
    groups: dict[str, dict[str, Any]] = {"nodes": {}, "sources": {}}
    for obj in objects:
        columns = {
            c["name"]: {"name": c["name"], "type": c["data_type"], "index": n, "comment": None}
            for n, c in enumerate(obj["columns"], 1)
        }
        about = {"database": obj["database"], "schema": obj["schema"], "name": obj["name"]}
        for node in obj["nodes"]:
            groups["sources" if node.startswith("source.") else "nodes"][node] = {
                "unique_id": node,
                "metadata": about | {"type": obj["kind"], "comment": None, "owner": None},
                "columns": columns,
                "stats": {},
            }
    header = {
        "dbt_schema_version": "https://schemas.getdbt.com/dbt/catalog/v1.json",
        "dbt_version": metadata["dbt_version"],
        "generated_at": metadata["generated_at"],
        "env": {},
    }
    return json.dumps(_settled({"metadata": header, **groups, "errors": None}))
