"""Relations that are left behind, moved, built over or closed to other projects."""

from collections.abc import Iterator

from dbt_dex.changes.edits import BUILT, Edits, relation
from dbt_dex.commands.plan.change import Impact, is_cumulative
from dbt_dex.commands.plan.risk import Found, Risk, Risks, search
from dbt_dex.project.manifest import Node, Project
from dbt_dex.project.relations import node_key
from dbt_dex.rules.plan.access_change import ACCESS_CHANGE
from dbt_dex.rules.plan.model_removed import MODEL_REMOVED
from dbt_dex.rules.plan.relation_change import RELATION_CHANGE
from dbt_dex.rules.plan.relation_orphaned import RELATION_ORPHANED


@search
def orphans(impact: Impact) -> Iterator[Found]:
    built = {None, *map(relation, impact.edits.after.of_kind(*BUILT))}
    for old in (old for old in impact.edits.before.of_kind(*BUILT) if relation(old) not in built):
        name = old.relation_name
        if old.id not in impact.edits.after.nodes:
            text = f"It is removed, disabled or renamed. Nothing builds {name} any more."
            yield MODEL_REMOVED, Risk("destructive", text), [old.id]
            continue
        text = f"It no longer builds {name}, which stays behind and goes stale for whoever reads"
        text += " it." + " The new relation starts without its history." * is_cumulative(old)
        yield RELATION_ORPHANED, Risk("review", text), [old.id]


@search
def moves(impact: Impact) -> Iterator[Found]:
    for key, old in impact.edits.old.items():
        node = impact.edits.after.nodes[key]
        yield from ((RELATION_CHANGE, r, [key]) for r in _relation_risks(impact.edits, old, node))
        yield from ((ACCESS_CHANGE, r, [key]) for r in _access_risks(old, node))


def _relation_risks(edits: Edits, old: Node, node: Node) -> Risks:
    if not (old.relation_name and node.relation_name):
        return
    if node.kind != "source" and relation(old) != relation(node):
        return  # `relation_orphaned` says so
    was, now = old.relation_name, node.relation_name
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
        yield Risk("review", f"{text}.", RELATION_ORPHANED.fix)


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


@search
def overwritten_sources(impact: Impact) -> Iterator[Found]:
    edits = impact.edits
    sources = {node_key(node): node for node in edits.before.of_kind("source")}
    for node in edits.before.of_kind(*BUILT):
        sources.pop(node_key(node), None)
    for node in edits.after.of_kind(*BUILT):
        if source := sources.get(node_key(node)):
            text = f"It is now built over the table of {source.id}."
            yield RELATION_CHANGE, Risk("destructive", text, "Give it another name."), [node.id]


def _access_risks(old: Node, node: Node) -> Risks:
    if old.access == "public":
        if node.access != "public":
            text = "It is no longer public, so other projects cannot `ref` it."
            yield Risk("review", text, "Check that no other project reads it.")
        elif str(old.latest_version) != str(node.latest_version):
            text = "Its latest version changes, and with it what other projects read."
            yield Risk("review", text, "Check the readers in other projects.")
