"""dbt 2 writes the same version of the manifest as dbt-core, with differences of form."""

import re
from typing import Any

from dbt_dex.project.manifest import SECTIONS

_RECORDS = ("generated_sql_file", "tested_node_unique_id")
_ANALYSIS = ("static_analysis", "schema_origin")
"""Settings of dbt 2's own checks, which change nothing that is built."""
_CONSTRAINT: dict[str, object] = {
    **dict.fromkeys(("name", "expression", "to")),
    **dict.fromkeys(("warn_unenforced", "warn_unsupported"), True),
    "to_columns": [],
}
_WRAPPER = re.compile(
    r"(?s)\s*--EPHEMERAL-SELECT-WRAPPER-START\nselect \* from \(\n(.*?)"
    r"\s*--EPHEMERAL-SELECT-WRAPPER-END\n\)[ \w]*"
)
_WITH = re.compile(r"(?is)((?:\s|--[^\n]*\n|/\*.*?\*/)*+)with\b(\s+recursive\b)?")


def is_dbt_2(manifest: Any) -> bool:
    return str(manifest["metadata"].get("dbt_version")).startswith("2.")


def unwrapped(sql: str) -> str:
    """dbt 2 puts a query in a subquery after its ephemeral parents. dbt-core joins their CTEs."""
    while found := _WRAPPER.search(sql):
        head, body = sql[: found.start()], found[1]
        if own := _WITH.match(body):
            head = head.replace("with", "with recursive", 1) if own[2] else head
            body = f",{own[1]}{body[own.end() :]}"
        sql = f"{head}\n{body}\n{sql[found.end() :]}"
    return sql


def respell(manifest: Any) -> None:
    """Give dbt 2's entries the form that dbt-core's have."""
    usual = {"snowflake_ignore_case": False, **(manifest["metadata"].get("quoting") or {})}
    for raw in (raw for name in SECTIONS for raw in (manifest.get(name) or {}).values()):
        config = raw.get("config") or {}
        depends = raw.get("depends_on") or {}
        depends.pop("nodes_with_ref_location", None)
        depends.get("nodes", []).sort(key=lambda key: not key.startswith("source."))
        for holder, names in ((raw, _RECORDS), (config, _ANALYSIS)):
            for name in names:
                holder.pop(name, None)
        if quoting := config.get("quoting"):  # it repeats the project's on every node
            config["quoting"] = {k: v for k, v in quoting.items() if v != usual.get(k)}
        for holder in (raw, *(raw.get("columns") or {}).values()):
            for each in holder.get("constraints") or []:
                each |= {k: v for k, v in _CONSTRAINT.items() if each.get(k) is None}
        if sql := raw.get("compiled_code"):
            raw["compiled_code"] = unwrapped(sql)
    manifest["macros"] = {
        key: macro
        for key, macro in manifest["macros"].items()
        if not re.match(r"\s*\{%-?\s*snapshot\s", macro["macro_sql"])
    }
    tests = (manifest.get("unit_tests") or {}).values()
    for raw in tests:
        if raw.get("version") is not None:
            raw["unique_id"] = re.sub(r"\.(v[^.]+)$", r"_\1", raw["unique_id"])
    manifest["unit_tests"] = {raw["unique_id"]: raw for raw in tests}
