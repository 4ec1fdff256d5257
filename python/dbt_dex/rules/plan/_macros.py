"""The project's macros that dbt itself calls."""

from collections.abc import Iterator

from dbt_dex.changes.edits import Edits
from dbt_dex.changes.inputs import spoken
from dbt_dex.changes.templates import is_builtin

_MACHINERY = ("materialization_", "get_incremental_", "snapshot_")


def macros_that_dbt_calls(edits: Edits) -> Iterator[tuple[str, str, str | None, bool]]:
    """Each one's id and text, what changed it, and whether it reads a value that is unknown."""
    macros = {**edits.before.manifest["macros"], **edits.after.manifest["macros"]}
    builtin = {key for key in macros if is_builtin(edits.after, key)}
    own = {key.split(".")[2].rpartition("__")[2] for key in builtin if ".dex." not in key}
    root = edits.after.manifest["metadata"].get("project_name") or ""
    for key in sorted(macros.keys() - builtin):
        name, sql = key.split(".")[2], macros[key]["macro_sql"]
        if not name.startswith(_MACHINERY) and name.rpartition("__")[2] not in own:
            continue
        # A package's macro of the same name as one of dbt's is called only where a model asks.
        global_ = key.split(".")[1] == root or name.startswith(_MACHINERY)
        called = edits.macros & edits.now.macros(sql).keys() if global_ else set()
        inputs = global_ and edits.inputs(root, edits.now.with_macros(sql))
        cause = None
        if key in edits.macros or called or inputs:
            cause = spoken(inputs) if inputs else ", ".join(sorted(called - {key})) or "the edit"
        yield key, sql, cause, inputs is None
