"""What `check` stores, for other commands to show."""

from typing import NotRequired

from typing_extensions import TypedDict

from dbt_dex.core.records import Finding
from dbt_dex.core.store import Model, Store, load
from dbt_dex.project.manifest import Project


class Visit(TypedDict):
    at: str
    stamp: str


class Check(TypedDict):
    checked_at: str
    findings: list[Finding]
    scope: NotRequired[dict[str, list[str]]]
    """The selectors that narrowed it."""
    left_out: NotRequired[list[str]]
    """What its budget did not reach."""
    checked: NotRequired[dict[str, Visit]]
    """Each node that this check or an earlier one has read. Release 0.1.0 did not store it."""


def visits(check: Check, project: Project) -> dict[str, Visit]:
    """Release 0.1.0 stored no versions, nor what a narrowed check had reached."""
    if "checked" in check:
        return check["checked"]
    is_whole = not (check.get("scope") or check.get("left_out"))
    nodes = project.nodes if is_whole else {each["node"] for each in check["findings"]}
    return {key: Visit(at=check["checked_at"], stamp="") for key in nodes}


def is_measured(record: Model) -> bool:
    """Whether a model's result from `rows`, `hazards` or `replay` leaves nothing out."""
    is_skipped = record["status"] in ("unbuilt", "not_checked")
    is_skipped |= record["status"] == "not_compared" and "scenarios" in record
    return not is_skipped and all(join["measured"] for join in record.get("joins", []))


def load_check(store: Store) -> Check | None:
    return load(store.path("check"), Check, "Delete it and run `dbt-dex check` again.")
