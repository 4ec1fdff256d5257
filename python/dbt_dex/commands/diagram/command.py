"""`diagram`: drawn from the stored map alone."""

from dataclasses import replace
from urllib.parse import unquote

from dbt_dex.commands.diagram import FULL
from dbt_dex.commands.services import Services
from dbt_dex.core.errors import DexError
from dbt_dex.core.records import Result
from dbt_dex.core.settings import MAX_ENTITIES
from dbt_dex.measure.stored_map import load_map
from dbt_dex.report.er_diagram import er_diagram
from dbt_dex.report.flowchart import too_large


def run_diagram(services: Services) -> Result:
    run, workspace = services.run, services.workspace
    targets = [unquote(p.parent.name) for p in sorted(workspace.root.glob(".dex/*/map.json"))]
    if not workspace.target and len(targets) == 1:
        workspace = replace(workspace, target=targets[0])
    found = load_map(replace(services.store, workspace=workspace))
    if not found:
        others = f", or pass --target with one of: {', '.join(targets)}" if targets else ""
        raise DexError(f"There is no stored map of this target. Run `dbt-dex map` first{others}.")
    text, notes = er_diagram(found["objects"], found["joins"], run[FULL], run[MAX_ENTITIES])
    notes += [f"{note} Lower `max_entities`." for note in too_large(text, 0)]
    run.notes.extend(notes)
    text = text.rstrip("\n")
    document = "\n".join([text, *(f"%% {note}" for note in notes)])
    return Result({"mermaid": text}, [{"code": text, "language": "mermaid"}], document)
