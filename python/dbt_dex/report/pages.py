"""What the docs site and the HTML report say. Every string is plain text until it is rendered."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dbt_dex.analysis.edges import Arrow
from dbt_dex.core.records import Finding, Join, Object

REPORT = "dex_report.html"


class Section(NamedTuple):
    title: str
    lines: list[str]
    measured_at: str | None = None


class ColumnFacts(NamedTuple):
    type: str
    sentence: str
    pii: bool


@dataclass(frozen=True)
class Page:
    """A model, seed, snapshot or source."""

    id: str
    name: str
    kind: str
    path: str
    description: str
    sections: list[Section]
    columns: dict[str, ColumnFacts]
    findings: list[Finding]
    object_id: str | None = None
    score: str | None = None
    """The share of mutants that its tests kill."""
    sql: str = ""
    survivors: list[dict[str, Any]] = field(default_factory=list)

    @property
    def levels(self) -> Counter[str]:
        return levels(self.findings)


@dataclass(frozen=True)
class Book:
    project: str
    checked_at: str
    health: list[str]
    pages: dict[str, Page]
    findings: list[Finding]
    exposures: dict[str, list[str]]
    """The PII columns that each exposure reads."""
    objects: dict[str, Object]
    joins: list[Join]
    edges: list[Arrow]
    names: dict[str, str]
    """The short name of every node and object."""
    notes: list[str]

    @property
    def worst(self) -> list[Page]:
        """The pages with an open error or warning, the worst first."""
        faulty = (p for p in self.pages.values() if p.levels["error"] or p.levels["warn"])
        return sorted(faulty, key=lambda p: (-p.levels["error"], -p.levels["warn"], p.name))


def level(finding: Finding) -> str:
    return "waived" if finding["waived"] else finding["severity"]


def levels(findings: list[Finding]) -> Counter[str]:
    return Counter(map(level, findings))


def when(time: str) -> str:
    return f"{time[:10]} {time[11:16]} UTC"
