"""`lineage`: the project's column-level lineage, or that of one column."""

from dbt_dex.commands.lineage import COLUMN, DIRECTION, LANGUAGE, QUERY
from dbt_dex.commands.lineage.tables import ends, refs, tables
from dbt_dex.commands.services import Services
from dbt_dex.core.errors import DexError
from dbt_dex.core.phrases import did_you_mean
from dbt_dex.core.records import Block, Result
from dbt_dex.core.run import Run
from dbt_dex.measure.stored_map import load_map
from dbt_dex.project.manifest import RELATIONS, Node
from dbt_dex.report.dbml import dbml
from dbt_dex.report.flowchart import column_flowchart, table_flowchart, too_large
from dbt_dex.report.graph import LineageGraph
from dbt_dex.semantics.columns.shape import Origin
from dbt_dex.semantics.edges import Arrow, edges_into, follow
from dbt_dex.semantics.lineage import BuiltLineage, Lineage


def run_lineage(services: Services) -> Result:
    run, compiled = services.run, services.compiled
    project, stored, column = (
        services.redactor.redacted(compiled.project),
        load_map(services.store),
        run[COLUMN],
    )
    resolver = BuiltLineage(project, compiled.workspace.root)
    nodes = [project.nodes[node.id] for node in services.selection.nodes(*RELATIONS, "exposure")]
    edges = [edge for node in nodes for edge in edges_into(node, resolver)]
    wanted = [Origin(node.id, None) for node in nodes]
    if column:
        wanted = [_find(column, resolver, edges)]
        edges = follow(edges, wanted[0], run[DIRECTION])

    pii = services.pii_tracer.trace(project, stored)
    drawn = tables(wanted + ends(edges), resolver, pii, not column, run[QUERY])
    graph = LineageGraph(drawn, edges, refs(stored, drawn))
    flowchart = column_flowchart if column else table_flowchart
    texts = {"dbml": dbml(graph), "mermaid": flowchart(graph)}

    near = [node for node in nodes if node.id in drawn or drawn.keys() & node.parents]
    _note_unknown(run, near, resolver)
    if not stored:
        run.notes.append("There is no stored map, so no Refs, and PII is flagged by name alone.")
    arrows = len(edges) if column else len({(edge.source, edge.target) for edge in edges})
    run.notes.extend(f"{n} Narrow it with `select`." for n in too_large(texts["mermaid"], arrows))

    shown = {(key, name.lower()) for key, table in drawn.items() for name in table.columns}
    data = {
        **texts,
        "edges": [edge._asdict() for edge in edges],
        "pii": {
            "columns": [flag for key, flag in sorted(pii.columns.items()) if key in shown],
            "exposures": {key: flags for key, flags in pii.exposures.items() if key in drawn},
        },
    }
    language = run[LANGUAGE]
    comment = "//" if language == "dbml" else "%%"
    remarks = [f"{comment} {' '.join(note.split())}" for note in run.notes]
    blocks: list[Block] = [{"code": texts[language], "language": language}]
    return Result(data, blocks, "\n".join([texts[language], *remarks]))


def _find(text: str, resolver: Lineage, edges: list[Arrow]) -> Origin:
    """The column that `model.column` names. The model may be any tail of its unique id."""
    model, _, name = text.lower().rpartition(".")
    relations = resolver.project.of_kind(*RELATIONS)
    if not model or not name:
        raise DexError(f"`column` is written model.column, not `{text}`.")
    found = [node for node in relations if f".{node.id.lower()}".endswith(f".{model}")]
    found = [node for node in found if node.kind != "source"] or found
    found = found or [
        node
        for node in relations
        if node.name.lower() == model and node.version == node.latest_version
    ]
    if not found:
        raise _misspelled("There is no model", model, [node.name for node in relations])
    if len(found) > 1:
        raise DexError(f"`{model}` is ambiguous. Write one of: {', '.join(n.id for n in found)}.")

    node, resolved = found[0], resolver.of(found[0].id)
    read = [e.source_column for e in edges if e.source == node.id and e.source_column]
    names = [each.name for each in resolved.fields] if resolved.fields else [*read, *node.columns]
    if spelled := next((each for each in names if each.lower() == name), None):
        return Origin(node.id, spelled)
    if resolved.reason:
        raise DexError(
            f"The columns of {node.name} are unknown: {resolved.reason}. Run `dbt docs generate`"
            " for a catalog, or follow a column of a model downstream."
        )
    raise _misspelled(f"{node.name} has no column", name, names)


def _misspelled(what: str, name: str, valid: list[str]) -> DexError:
    return DexError(f"{what} `{name}`.{did_you_mean(name, valid) or ' Check the spelling.'}")


def _note_unknown(run: Run, nodes: list[Node], resolver: Lineage) -> None:
    for node in (each for each in nodes if each.kind in ("model", "snapshot")):
        if resolver.of(node.id).pivot:
            run.notes.append(
                f"The columns that the pivot in {node.name} takes from the data are not followed."
                " Run `dbt docs generate` for a catalog that names them."
            )
        elif reason := resolver.of(node.id).reason:
            run.notes.append(f"No column or PII flag is followed into {node.name}: {reason}.")
