"""dbt 2 writes the same version of the manifest as dbt-core, with differences of form."""

import re
from typing import Any

from dbt_dex.project.manifest import SECTIONS

_RECORDS = ("generated_sql_file", "tested_node_unique_id")
_ANALYSIS = ("static_analysis", "schema_origin")
"""Settings of dbt 2's own checks, which change nothing that is built."""


def is_dbt_2(manifest: Any) -> bool:
    return str(manifest["metadata"].get("dbt_version")).startswith("2.")


def respell(manifest: Any) -> None:
    """Give dbt 2's entries the form that dbt-core's have."""
    usual = {"snowflake_ignore_case": False, **(manifest["metadata"].get("quoting") or {})}
    for raw in (raw for name in SECTIONS for raw in (manifest.get(name) or {}).values()):
        config = raw.get("config") or {}
        (raw.get("depends_on") or {}).pop("nodes_with_ref_location", None)
        for holder, names in ((raw, _RECORDS), (config, _ANALYSIS)):
            for name in names:
                holder.pop(name, None)
        if quoting := config.get("quoting"):  # it repeats the project's on every node
            config["quoting"] = {k: v for k, v in quoting.items() if v != usual.get(k)}
    tests = (manifest.get("unit_tests") or {}).values()
    for raw in tests:
        if raw.get("version") is not None:
            raw["unique_id"] = re.sub(r"\.(v[^.]+)$", r"_\1", raw["unique_id"])
    manifest["unit_tests"] = {raw["unique_id"]: raw for raw in tests}
