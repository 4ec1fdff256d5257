"""Store a check. One that read a part of the project replaces only that part of the last."""

from contextlib import suppress

from dbt_dex.commands.check.results import Check, Visit, load_check, visits
from dbt_dex.commands.check.scope import Coverage
from dbt_dex.core.accepted import acceptance, identity
from dbt_dex.core.errors import DexError
from dbt_dex.core.records import Finding
from dbt_dex.core.store import Store
from dbt_dex.project.manifest import RELATIONS, Project


def record(
    store: Store, project: Project, new: Check, chosen: list[str], coverage: Coverage, narrow: bool
) -> None:
    left_out, read = new["left_out"], set(chosen)
    nodes = [each.id for each in project.of_kind(*RELATIONS) if each.id in read]
    new["checked"] = {
        key: Visit(at=new["checked_at"], stamp=project.stamp(key))
        for key in nodes
        if coverage.is_whole(key) or (not left_out and project.nodes[key].kind == "model")
    }
    raised = set(map(identity, new["findings"]))

    def stands(finding: Finding) -> bool:
        """What `plan` and `diff` found belongs to one change."""
        part = finding.get("part", "")
        if part in ("plan", "diff") or "verdict" in finding or identity(finding) in raised:
            return False
        if finding["node"] in read and (finding["severity"] == "info" or not part):
            return False
        return not coverage.has(acceptance(finding, part))

    with store.locked("check"):
        old = None
        with suppress(DexError):  # a damaged one is replaced, and its part reads "not checked"
            old = load_check(store) if narrow or left_out else None
        if old:
            earlier = {
                key: visit for key, visit in visits(old, project).items() if key in project.nodes
            }
            new["checked"] = earlier | new["checked"]
            new["findings"] += filter(stands, old["findings"])
        store.save(store.path("check"), new)
