"""Risks that do not follow a node's columns: relations, hooks, macros and unlisted differences."""

from collections.abc import Iterator

from dbt_dex.commands.plan import storage_rules
from dbt_dex.commands.plan.change import Change, is_cumulative
from dbt_dex.commands.plan.differences import unlisted
from dbt_dex.commands.plan.edits import BUILT, Edits, relation
from dbt_dex.commands.plan.hooks import hook_risks, hook_text, hooks
from dbt_dex.commands.plan.inputs import spoken
from dbt_dex.commands.plan.risk import Found, Risk, Risks, mentioned
from dbt_dex.commands.plan.templates import is_builtin
from dbt_dex.project.manifest import Node, Project
from dbt_dex.project.relations import node_key

_MACHINERY = ("materialization_", "get_incremental_", "snapshot_")


def project_risks(edits: Edits, changes: list[Change]) -> Iterator[Found]:
    built = {relation(node) for node in edits.after.of_kind(*BUILT)}
    for old in edits.before.of_kind(*BUILT):
        if relation(old) and relation(old) not in built:
            yield *storage_rules.orphaned(old, edits.after.nodes.get(old.id)), [old.id]
    checks = {
        "relation_change": _relation_risks,
        "access_change": _access_risks,
        "broken_config": hook_risks,
    }
    for node in edits.after.nodes.values():
        for name, check in checks.items():
            yield from ((name, risk, [node.id]) for risk in check(edits, node))
    yield from _overwritten_sources(edits)
    yield from _hook_readers(edits, changes)
    yield from _machinery(edits)
    yield from _unrecognised(edits)


def _unrecognised(edits: Edits) -> Iterator[Found]:
    for key, paths in unlisted(edits):
        old, node = edits.old.get(key), edits.after.nodes.get(key)
        if old and node and is_cumulative(old) and is_cumulative(node):
            judged = {f"config.{name}" for name in storage_rules.HISTORY_SETTINGS}
            paths = [path for path in paths if path not in judged]
        if paths:
            text = f"It differs in a way that is not proven harmless: {', '.join(paths)}."
            yield "unrecognised_change", Risk("review", text, "Review it yourself."), [key]


def _relation_risks(edits: Edits, node: Node) -> Risks:
    old = edits.old.get(node.id)
    if not old or not (old.raw.get("relation_name") and node.raw.get("relation_name")):
        return
    if node.kind != "source" and relation(old) != relation(node):
        return  # `relation_orphaned` says so
    was, now = old.raw["relation_name"], node.raw["relation_name"]
    places = ("database", "schema")
    moved = [key for key in places if old.raw.get(key) != node.raw.get(key)]
    explained = all(_follows_target(edits, old, node, key) for key in moved)
    same_name = all(old.raw.get(key) == node.raw.get(key) for key in ("alias", "identifier"))
    quotes = [[part[:1] in '"`[' for part in name.split(".")] for name in (was, now)]
    if explained and same_name and (was == now or (moved and quotes[0] == quotes[1])):
        return
    text = f"Its relation goes from {was} to {now}"
    if node.kind == "source":
        yield Risk("review", f"{text}.", "Check that it exists, and holds the same data.")
    elif was != now and was.lower() == now.lower():
        text += ". dbt refuses a relation that differs from a stored one only in case."
        yield Risk("breaking", text, "Keep the spelling, or drop the old relation first.")
    else:
        yield Risk("review", f"{text}.", "Move its readers, then drop the old relation.")


def _follows_target(edits: Edits, old: Node, node: Node, key: str) -> bool:
    if node.kind != "source":
        return not edits.same_target
    was, now = (each.raw.get(f"unrendered_{key}") for each in (old, node))
    if was or now:
        reads = edits.inputs(node.package, str(now))
        return was == now and "target." in str(now) and not edits.same_target and reads == set()
    sides = ((edits.before, old), (edits.after, node))
    return key == "database" and all(n.raw[key] in _default_databases(p) for p, n in sides)


def _default_databases(project: Project) -> set[str]:
    return {n.raw["database"] for n in project.of_kind(*BUILT) if not n.config.get("database")}


def _overwritten_sources(edits: Edits) -> Iterator[Found]:
    sources = {node_key(node): node for node in edits.before.of_kind("source")}
    for node in edits.before.of_kind(*BUILT):
        sources.pop(node_key(node), None)
    for node in edits.after.of_kind(*BUILT):
        if source := sources.get(node_key(node)):
            text = f"It is now built over the table of {source.id}."
            yield "relation_change", Risk("destructive", text, "Give it another name."), [node.id]


def _access_risks(edits: Edits, node: Node) -> Risks:
    old = edits.old.get(node.id)
    if old and old.raw.get("access") == "public":
        if node.raw.get("access") != "public":
            text = "It is no longer public, so other projects cannot `ref` it."
            yield Risk("review", text, "Check that no other project reads it.")
        elif str(old.raw.get("latest_version")) != str(node.raw.get("latest_version")):
            text = "Its latest version changes, and with it what other projects read."
            yield Risk("review", text, "Check the readers in other projects.")


def _hook_readers(edits: Edits, changes: list[Change]) -> Iterator[Found]:
    """A hook can read any relation, with or without `ref`."""
    losers = [change for change in changes if change.stored.dropped]
    for node in edits.after.nodes.values() if losers else ():
        for key, texts in hooks(node).items():
            sql = hook_text(edits.now, node, texts)
            for loser in (each for each in losers if each.node is not node):
                if mentioned(
                    [loser.node.name, loser.node.raw.get("alias") or loser.node.name], sql
                ):
                    for name in mentioned([each.name for each in loser.stored.dropped], sql):
                        text = (
                            f"Its `{key}` names {loser.node.name} and this column, which is gone."
                        )
                        risk = Risk("review", text, "Keep the column, or change the hook.", name)
                        yield "broken_config", risk, [*loser.chain(name), node.id]


def _machinery(edits: Edits) -> Iterator[Found]:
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
            yield "dbt_macro_change", Risk("review", text, "Try a build on a copy."), [key]
