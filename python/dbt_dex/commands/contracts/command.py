"""`contracts`: what YAML promises, against what the SQL does."""

from collections import Counter

from dbt_dex.analysis.lineage import Lineage
from dbt_dex.commands.contracts import constraints
from dbt_dex.commands.contracts.promises import Promise, is_enforced
from dbt_dex.commands.contracts.rules import RULES, Subject
from dbt_dex.core.phrases import some
from dbt_dex.core.records import Block, Result
from dbt_dex.core.run import Run, Site, selected
from dbt_dex.project.compiled import compiled_project
from dbt_dex.project.exposures import columns_read, owner
from dbt_dex.project.manifest import RELATIONS, Node, Project


def run_contracts(site: Site, run: Run) -> Result:
    project = compiled_project(site)
    lineage = Lineage(project, site.root)
    subjects = [Subject(node, lineage, site.dex) for node in _chosen(site, run, project)]
    for subject in subjects:
        for rule in (rule for rule, kinds in RULES if subject.node.kind in kinds):
            for severity, message, fix, column, exact in rule(subject):
                run.report(rule.__name__, severity, subject.node.id, message, fix, column, exact)

    contracted = [each for each in subjects if is_enforced(each.node)]
    exposures = [each.node for each in subjects if each.node.kind == "exposure"]
    _note_gaps(site, run, project, contracted, exposures)
    kinds = Counter(each.node.kind for each in subjects)
    summary = (
        f"Models: {kinds['model']}. Contracts: {len(contracted)}. Exposures: {len(exposures)}."
    )
    blocks: list[Block] = [{"text": summary}]
    for each in contracted:
        if len(each.having("match")) < len(each.promises):
            blocks += [{"heading": each.node.id.split(".", 2)[2]}, _table(each.promises)]
    data = {
        "models": [
            {"node": each.node.id, "name": each.node.name, "columns": each.promises}
            for each in contracted
        ],
        "exposures": [
            {
                "node": node.id,
                "owner": owner(node),
                "columns": [{"node": p, "name": name} for p, name in columns_read(project, node)],
            }
            for node in exposures
        ],
    }
    return Result(data, blocks)


def _chosen(site: Site, run: Run, project: Project) -> list[Node]:
    """The selected nodes. Selecting a model also selects the exposures that read it."""
    ids = {node.id for node in selected(site, run, *RELATIONS, "exposure")}
    if not run.options["exclude"]:
        ids |= {e.id for e in project.of_kind("exposure") if ids.intersection(e.parents)}
    return [project.nodes[key] for key in sorted(ids)]


def _note_gaps(
    site: Site, run: Run, project: Project, contracted: list[Subject], exposures: list[Node]
) -> None:
    unchecked = [f"{s.node.name}.{p['name']}" for s in contracted for p in s.having("unchecked")]
    if unchecked:
        run.notes.append(
            f"Types not checked, since neither a cast nor a catalog fixes them ({len(unchecked)}):"
            f" {some(unchecked)}."
        )
    if silent := [node.name for node in exposures if not columns_read(project, node)]:
        run.notes.append(f"Exposures that list no columns under `meta`: {some(silent)}.")
    constrained = any(any(constraints.declared(each.node)) for each in contracted)
    if constrained and project.adapter not in constraints.ENFORCED:
        run.notes.append(f"Constraints not checked: what {project.adapter} enforces is unknown.")


def _table(promises: list[Promise]) -> Block:
    rows = [[p["name"], p["promised"] or "-", p["produced"] or "-", p["status"]] for p in promises]
    return {"table": [["column", "promised", "produced", "status"], *rows]}
