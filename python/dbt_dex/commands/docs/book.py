"""Gather the stored results, under today's waivers, into one page for each selected node."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from dbt_dex.analysis.edges import edges_into
from dbt_dex.analysis.lineage import BuiltLineage
from dbt_dex.analysis.pii import PiiTracer
from dbt_dex.analysis.positions import source_text
from dbt_dex.analysis.stored_map import load_map
from dbt_dex.commands.check.results import Check
from dbt_dex.commands.docs import sentences
from dbt_dex.commands.mutate.results import basis, report_survivor
from dbt_dex.core.command import SELECT
from dbt_dex.core.phrases import percent, plural, short_name, some
from dbt_dex.core.records import Finding
from dbt_dex.core.run import Run
from dbt_dex.core.store import Store
from dbt_dex.profiler.calls import Waivers
from dbt_dex.project.manifest import RELATIONS, Node, Project
from dbt_dex.report.pages import Book, ColumnFacts, Page, level, levels

_ORDER = ("error", "warn", "info", "waived")


class Gatherer:
    def __init__(
        self, parsed: Project, project: Project, check: Check, store: Store, tracer: PiiTracer
    ) -> None:
        self.project, self.check, self.root = project, check, store.workspace.root
        found = load_map(store)
        self.objects = {obj["id"]: obj for obj in (found["objects"] if found else [])}
        self.by_node = {node: obj for obj in self.objects.values() for node in obj["nodes"]}
        joins = found["joins"] if found else []
        self.joins = [j for j in joins if {j["child"], j["parent"]} <= self.objects.keys()]
        self.rows, mutated = (store.models(name, parsed.nodes) for name in ("rows", "mutate"))
        self.mutated = {k: m for k, m in mutated.items() if m.get("basis") == basis(parsed, k)}
        self.outdated = mutated.keys() - self.mutated.keys()
        self.lineage = BuiltLineage(project, self.root)
        self.pii = tracer.trace(project, found)
        self.names = {key: short_name(key) for key in project.nodes} | {
            key: short_name(obj["node"] or key) for key, obj in self.objects.items()
        }

    def book(self, run: Run, waivers: Waivers, nodes: list[Node]) -> Book:
        findings = self._findings(run, waivers, {node.id for node in nodes})
        by_node = defaultdict(list)
        for finding in findings:
            for node in self._sharing(finding["node"]):
                by_node[node].append(finding)
        pages = {n.id: self._page(self.project.nodes[n.id], by_node[n.id]) for n in nodes}
        readers = sorted(self.project.of_kind(*RELATIONS, "exposure"), key=lambda node: node.id)
        return Book(
            project=self.project.manifest["metadata"]["project_name"],
            checked_at=self.check["checked_at"],
            health=self._health(list(pages.values()), findings),
            pages=pages,
            findings=findings,
            exposures={
                self.names[key]: [
                    f"{self.names[flag['node']]}.{flag['column']} ({flag['category']})"
                    for flag in flags
                ]
                for key, flags in sorted(self.pii.exposures.items())
            },
            objects=self.objects,
            joins=self.joins,
            edges=[edge for node in readers for edge in edges_into(node, self.lineage)],
            names=self.names,
            notes=self._notes(nodes),
        )

    def _findings(self, run: Run, waivers: Waivers, chosen: set[str]) -> list[Finding]:
        """Survivors come from the mutation results, which outlast any one check."""
        kept = [f for f in self.check["findings"] if f["rule"] != "surviving_mutant"]
        for node in self.mutated:
            for mutant in self._survivors(node):
                report_survivor(replace(run, findings=kept), node, mutant)
        # What cannot have a page, such as an unmanaged table, shows unless `select` is given.
        findings = [
            waivers.applied({**f, "waived": None})
            for f in kept
            if chosen.intersection(self._sharing(f["node"]))
            or not (run[SELECT] or f["node"].partition(".")[0] in RELATIONS)
        ]
        self.names |= {f["node"]: short_name(f["node"]) for f in findings}
        return sorted(findings, key=lambda f: (_ORDER.index(level(f)), f["rule"], f["node"]))

    def _sharing(self, node: str) -> list[str]:
        """A seed and a source can name one table, and what is wrong with it concerns both."""
        return self.by_node[node]["nodes"] if node in self.by_node else [node]

    def _survivors(self, node: str) -> list[dict[str, Any]]:
        mutants = self.mutated.get(node, {}).get("mutants", [])
        return [mutant for mutant in mutants if mutant["status"] == "survived"]

    def _page(self, node: Node, findings: list[Finding]) -> Page:
        obj, mutated = self.by_node.get(node.id), self.mutated.get(node.id)
        joins = [j for j in self.joins if obj and obj["id"] in (j["child"], j["parent"])]
        sections = [sentences.grain(obj)]
        sections += [sentences.joins(joins, self.names)] if obj else []
        if node.kind == "model":
            sections += [sentences.row_flow(self.rows.get(node.id)), sentences.strength(mutated)]
        return Page(
            id=node.id,
            name=self.names[node.id],
            kind=node.materialized,
            path=node.path,
            description=node.raw.get("description") or "",
            sections=sections,
            columns=self._columns(node),
            findings=findings,
            object_id=obj["id"] if obj else None,
            score=percent(mutated["score"]) if mutated and mutated["score"] is not None else None,
            sql=source_text(self.root, node) if node.raw.get("raw_code") else "",
            survivors=self._survivors(node.id),
        )

    def _columns(self, node: Node) -> dict[str, ColumnFacts]:
        obj = self.by_node.get(node.id)
        measured = {column["name"]: column for column in (obj["columns"] if obj else [])}
        types = self.project.catalog.get(node.id) or {
            field.name: "" for field in self.lineage.of(node.id).fields or ()
        }
        columns = {}
        for name, kind in types.items():
            flag = self.pii.columns.get((node.id, name.lower()))
            sentence = sentences.column(obj, measured.get(name), flag)
            columns[name] = ColumnFacts(kind, sentence, bool(flag and not flag["waived"]))
        return columns

    def _health(self, pages: list[Page], findings: list[Finding]) -> list[str]:
        count = levels(findings)
        objects = [self.by_node[page.id] for page in pages if page.id in self.by_node]
        profiled = [obj for obj in objects if obj["profiled_at"]]
        proven = sum(bool(obj["grain"]) and obj["grain_source"] != "declared" for obj in profiled)
        mutated = [self.mutated[page.id] for page in pages if page.score]
        statuses = [mutant["status"] for model in mutated for mutant in model["mutants"]]
        killed, survived = statuses.count("killed"), statuses.count("survived")
        return [
            f"{plural(count['error'], 'error')}, {plural(count['warn'], 'warning')},"
            f" {count['info']:,} for information and {count['waived']:,} waived.",
            f"{len(profiled):,} of {plural(len(pages), 'relation')} profiled,"
            f" {proven:,} with a proven grain.",
            f"Tests catch {killed:,} of {plural(killed + survived, 'planted defect')}"
            f" ({percent(killed / (killed + survived))})"
            f" in {plural(len(mutated), 'model')}. Each is a small bug put into a copy of the SQL."
            if mutated
            else "Test strength is not measured. Run dbt-dex mutate.",
        ]

    def _notes(self, nodes: list[Node]) -> list[str]:
        notes = [
            f"No column lineage into {self.names[node.id]}: {reason}."
            for node in nodes
            if node.kind in ("model", "snapshot") and (reason := self.lineage.of(node.id).reason)
        ]
        for option, terms in self.check.get("scope", {}).items():
            notes.append(
                f"The last check ran with {option}: {' '.join(terms)}. What it passed over has no"
                " findings here."
            )
        if left_out := self.check.get("left_out"):
            notes.append(f"The last check left out for cost: {some(left_out)}.")
        if outdated := [self.names[node.id] for node in nodes if node.id in self.outdated]:
            notes.append(
                "Test strength is not shown where the SQL or the tests have changed since it was"
                f" measured: {some(outdated)}. Run dbt-dex mutate again."
            )
        times = [model["measured_at"] for model in self.rows.values()]
        times += [obj["profiled_at"] or "" for obj in self.objects.values()]
        if max(times, default="") > self.check["checked_at"]:
            notes.append("Some measurements are newer than the findings. Run dbt-dex check again.")
        return notes
