"""What `check` stores, for other commands to show."""

from typing import NotRequired

from typing_extensions import TypedDict

from dbt_dex.core.records import Finding
from dbt_dex.core.store import Store, load


class Check(TypedDict):
    checked_at: str
    findings: list[Finding]
    scope: NotRequired[dict[str, list[str]]]
    """The selectors that narrowed it."""
    left_out: NotRequired[list[str]]
    """What its budget did not reach."""


def load_check(store: Store) -> Check | None:
    return load(store.path("check"), Check, "Delete it and run `dbt-dex check` again.")
