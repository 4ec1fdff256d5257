"""The objects that others may join to, as far as declarations and names tell before a profile."""

from dbt_dex.core.records import Object
from dbt_dex.measure.joins import declared
from dbt_dex.measure.joins.infer import KEY_ROLES
from dbt_dex.profiler.calls import Names
from dbt_dex.project.manifest import Project


def likely_parents(
    project: Project, names: Names, children: list[Object], listed: list[Object]
) -> list[Object]:
    chosen = {obj["id"] for obj in children}
    if not (others := [obj for obj in listed if obj["id"] not in chosen]):
        return []
    stated = declared.candidates(project, names.run.aside(), listed, chosen)
    parents = {each.edge.parent for each in stated if each.edge.child in chosen}
    keys = [c["name"] for obj in children for c in obj["columns"] if c["role"] in KEY_ROLES]
    spellings = {"".join(map(names.singular, names.words(name))) for name in keys}
    return [
        obj
        for obj in others
        if obj["id"] in parents
        or any("".join(names.entity(obj["name"])) in spelling for spelling in spellings)
    ]
