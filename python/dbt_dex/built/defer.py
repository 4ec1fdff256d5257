"""`--defer`: read from the state's relations what this target has not built."""

from collections.abc import Container
from dataclasses import dataclass, replace

from dbt_dex.core.errors import DexError
from dbt_dex.core.phrases import plural
from dbt_dex.core.warehouse import Compiler
from dbt_dex.core.workspace import Workspace
from dbt_dex.profiler.calls import Catalog
from dbt_dex.project.artifacts import load_project
from dbt_dex.project.manifest import DEFERRED, Project


@dataclass
class Deferral:
    """Points the project and its compiler at the relations that dbt would defer to."""

    project: Project
    workspace: Workspace
    catalog: Catalog
    compiler: Compiler | None

    def apply(self, selected: Container[str] | None) -> None:
        """What is selected is never deferred. With no selection, only what is built is kept."""
        if not (self.compiler and (asked := self.workspace.defer)):
            return
        if not asked.state:
            raise DexError("`--defer` needs `--state`, the folder of the manifest to defer to.")
        folder = asked.state if asked.state.exists() else self.workspace.root / asked.state
        state = load_project(folder, "Point `--state` at a dbt run's artifacts.", compiled=False)
        entries = self.project.manifest["nodes"]
        for raw in entries.values():
            raw |= raw.pop(DEFERRED, {}).get("own", {})
        here = replace(self.catalog, run=self.catalog.run.aside(schemas=[])).bare()
        built = {node for obj in here for node in obj["nodes"]}
        favoured = asked.favor_state and selected is not None
        places = {
            old.id: {name: old.raw[name] for name in ("database", "schema", "alias")}
            | {"relation_name": old.relation_name}
            for old in state.of_kind("model", "seed", "snapshot")
            if old.relation_name
            and entries.get(old.id, {}).get("relation_name")
            and old.id not in (selected or ())
            and (favoured or old.id not in built)
        }
        self.compiler.defer(places)
        for key, place in places.items():
            own = {"relation_name": entries[key]["relation_name"]}
            entries[key] |= {
                DEFERRED: place | {"own": own},
                "relation_name": place["relation_name"],
            }
        notes = self.catalog.run.notes
        notes[:] = [note for note in notes if not note.startswith("Deferred ")]
        notes.append(f"Deferred {plural(len(places), 'relation')} to the manifest in {folder}.")
