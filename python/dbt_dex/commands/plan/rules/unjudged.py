"""Differences whose effect no other rule can tell."""

from collections.abc import Iterator
from contextlib import suppress

from sqlglot import exp

from dbt_dex.changes.differences import unlisted
from dbt_dex.changes.edits import BUILT, Edits
from dbt_dex.changes.hooks import UNKNOWN_VALUE
from dbt_dex.changes.inputs import spoken
from dbt_dex.changes.settings import strategy
from dbt_dex.changes.templates import is_builtin
from dbt_dex.commands.plan.change import Change, Impact, is_cumulative
from dbt_dex.commands.plan.risk import Found, Risk, Risks, rule, search
from dbt_dex.commands.plan.rules.storage import HISTORY_SETTINGS
from dbt_dex.project.variables import names_read
from dbt_dex.rules.plan.dbt_macro_change import DBT_MACRO_CHANGE
from dbt_dex.rules.plan.unrecognised_change import UNRECOGNISED_CHANGE
from dbt_dex.rules.plan.unseen_variable import UNSEEN_VARIABLE
from dbt_dex.sql.parse import NotUnderstood

_MACHINERY = ("materialization_", "get_incremental_", "snapshot_")


@search
def unrecognised(impact: Impact) -> Iterator[Found]:
    edits = impact.edits
    for key, paths in unlisted(edits):
        old, node = edits.old.get(key), edits.after.nodes.get(key)
        if old and node and is_cumulative(old) and is_cumulative(node):
            judged = {f"config.{name}" for name in HISTORY_SETTINGS}
            paths = [path for path in paths if path not in judged]
        if paths:
            text = f"It differs in a way that is not proven harmless: {', '.join(paths)}."
            yield UNRECOGNISED_CHANGE, Risk("review", text), [key]


@rule("warn", "Check its spelling, and that the warehouse has it.")
def unknown_function(change: Change, impact: Impact) -> Risks:
    """Review. Edited SQL calls a function that is not known to exist, and that nothing in the
    baseline calls."""
    if not change.edit or change.node.kind not in ("model", "snapshot", "test"):
        return
    names: set[str] = set()
    for sql in impact.sql(impact.after, change.node):
        with suppress(NotUnderstood):  # `unknown_columns` says so
            names |= {call.name.lower() for call in impact.after.tree(sql).find_all(exp.Anonymous)}
    for name in sorted(names - impact.functions if names else ()):
        yield Risk("review", f"It calls `{name}`, which is not known to exist.")


@search
def unseen_variables(impact: Impact) -> Iterator[Found]:
    for node in impact.edits.after.of_kind("model"):
        if names := impact.edits.hidden_variables(node):
            text = f"It reads {spoken(names)}, {UNKNOWN_VALUE}."
            yield UNSEEN_VARIABLE, Risk("review", text), [node.id]


@search
def machinery(impact: Impact) -> Iterator[Found]:
    edits = impact.edits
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
        if key in edits.macros or called or inputs:
            what = spoken(inputs) if inputs else ", ".join(sorted(called - {key})) or "the edit"
            text = f"dbt itself calls this macro, so {what} can change how any model is built."
            yield DBT_MACRO_CHANGE, Risk("review", text), [key]
        elif inputs is None and (_is_used(edits, key) or not edits.same_target):
            names = spoken(names_read(edits.now.with_macros(sql)))
            text = f"dbt stores models with this macro, and it reads {names}, {UNKNOWN_VALUE}."
            yield UNSEEN_VARIABLE, Risk("review", text), [key]


def _is_used(edits: Edits, macro: str) -> bool:
    """Whether it takes part in storing a node. One that only names a node shows in the name."""
    nodes = edits.after.of_kind(*BUILT)
    return any(macro in edits.now.machinery_macros(n.materialized, strategy(n)) for n in nodes)
