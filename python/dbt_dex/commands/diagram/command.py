"""`diagram`: drawn from the stored map alone."""

from dataclasses import replace
from urllib.parse import unquote

from dbt_dex.analysis.stored_map import load
from dbt_dex.core.errors import DexError
from dbt_dex.core.records import Result
from dbt_dex.core.run import Run, Site
from dbt_dex.report.er_diagram import er_diagram


def run_diagram(site: Site, run: Run) -> Result:
    targets = [unquote(path.parent.name) for path in sorted(site.root.glob(".dex/*/map.json"))]
    found = load(
        replace(site, target=targets[0]) if not site.target and len(targets) == 1 else site
    )
    if not found:
        others = f", or pass --target with one of: {', '.join(targets)}" if targets else ""
        raise DexError(f"There is no stored map of this target. Run `dbt-dex map` first{others}.")
    cap = run.settings["max_entities"]
    text, notes = er_diagram(found["objects"], found["joins"], run.options["full"], cap)
    run.notes.extend(notes)
    text = text.rstrip("\n")
    document = "\n".join([text, *(f"%% {note}" for note in notes)])
    return Result({"mermaid": text}, [{"code": text, "language": "mermaid"}], document)
