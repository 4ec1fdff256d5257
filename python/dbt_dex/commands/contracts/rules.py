"""One function a rule. docs/rules.md says why each matters."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from dbt_dex.analysis.lineage import Lineage
from dbt_dex.commands.contracts import constraints
from dbt_dex.commands.contracts.promises import Promise, has_column, is_enforced, promises
from dbt_dex.commands.contracts.reconciled import is_reconciled
from dbt_dex.core.records import Severity
from dbt_dex.profiler.host import Macros
from dbt_dex.project.exposures import columns_read, owner
from dbt_dex.project.manifest import RELATIONS, Node


@dataclass(frozen=True)
class Subject:
    node: Node
    lineage: Lineage
    dex: Macros

    @cached_property
    def promises(self) -> list[Promise]:
        return promises(self.node, self.lineage) if is_enforced(self.node) else []

    @property
    def readers(self) -> list[Node]:
        return self.lineage.project.children.get(self.node.id, [])

    def having(self, *statuses: str) -> list[Promise]:
        return [each for each in self.promises if each["status"] in statuses]


class Breach(NamedTuple):
    severity: Severity
    message: str
    fix: str
    column: str | None = None
    exact: bool = True


Rule = Callable[[Subject], Iterator[Breach]]
RULES: list[tuple[Rule, tuple[str, ...]]] = []
"""Each rule, named as its function is, with the kinds of node that it applies to."""


def rule(*kinds: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.append((function, kinds))
        return function

    return register


@rule("model")
def contract_column_missing(subject: Subject) -> Iterator[Breach]:
    for each in subject.having("missing"):
        message = "The contract promises it, but the SELECT does not produce it."
        fix = "Select it, or remove it from the contract in a new version of the model."
        yield Breach("error", message, fix, each["name"])


@rule("model")
def contract_column_extra(subject: Subject) -> Iterator[Breach]:
    for each in subject.having("extra"):
        message = "The SELECT produces it, but the contract does not list it."
        yield Breach("error", message, "Add it to the contract, or leave it out.", each["name"])


@rule("model")
def contract_type_mismatch(subject: Subject) -> Iterator[Breach]:
    for each in subject.having("untyped"):
        message = "The contract gives it no type."
        yield Breach("error", message, "Give it a `data_type`.", each["name"])
    for each in subject.having("type", "size"):
        source = "the SELECT produces" if each["exact"] else "the catalog has"
        yield Breach(
            "warn" if each["status"] == "size" else "error",
            f"The contract promises {each['promised']}, but {source} {each['produced']}.",
            "Cast it to the promised type, or correct its `data_type`.",
            each["name"],
            each["exact"],
        )


@rule(*RELATIONS)
def columns_not_checked(subject: Subject) -> Iterator[Breach]:
    exposures = (each for each in subject.readers if each.kind == "exposure")
    if subject.node.columns or any(columns_read(subject.lineage.project, e) for e in exposures):
        reason = subject.lineage.of(subject.node.id).reason
        if reason:
            fix = "Run `dbt docs generate` for a catalog, or name each column in SQL."
            yield Breach("info", f"Its columns are unknown: {reason}.", fix)


@rule("model")
def missing_contract(subject: Subject) -> Iterator[Breach]:
    node = subject.node
    readers = {f"the exposure {e.name}" for e in subject.readers if e.kind == "exposure"}
    readers |= {
        f"the project {each.package}"
        for each in subject.readers
        if each.kind in RELATIONS and each.package != node.package
    }
    if not is_enforced(node) and (readers or node.raw.get("access") == "public"):
        why = f"is read by {', '.join(sorted(readers))}" if readers else "is public"
        fix = "Set `contract: {enforced: true}` and give each column a `data_type`."
        yield Breach("warn", f"It {why}, but has no enforced contract.", fix)


@rule("model")
def misplaced_contract(subject: Subject) -> Iterator[Breach]:
    node, fix = subject.node, "Move the contract to the model that consumers read."
    staging = node.name.startswith("stg_") or "staging" in node.raw["fqn"][1:-1]
    if is_enforced(node) and node.materialized == "ephemeral":
        yield Breach("warn", "It is ephemeral, so no relation is held to its contract.", fix)
    elif is_enforced(node) and staging:
        yield Breach("warn", "It is a staging model, which changes with its source.", fix)


@rule("model")
def unenforced_constraint(subject: Subject) -> Iterator[Breach]:
    for column, kind in constraints.declared(subject.node):
        if why := constraints.why_unenforced(subject.node, kind, subject.lineage.project.adapter):
            fix = "Check it with a data test, then waive this."
            yield Breach("warn", f"Its {kind} constraint rejects no row: {why}.", fix, column)


@rule("model")
def unreconciled_measure(subject: Subject) -> Iterator[Breach]:
    dex, node = subject.dex, subject.node
    for each in subject.having("match", "size", "type", "unchecked"):
        name = each["name"]
        role = dex._role(dex._words(name), dex._family(each["promised"]), dex._entity(node.name))
        if role == "measure" and not is_reconciled(node, name, subject.lineage):
            fix = "Add a `reconciles` test, or a singular test that compares it with its source."
            yield Breach("warn", "No test compares this measure with another relation.", fix, name)


@rule("model")
def undescribed_public_model(subject: Subject) -> Iterator[Breach]:
    raw = subject.node.raw
    if raw.get("access") == "public" and not raw["description"].strip():
        yield Breach("warn", "It is public, but has no description.", "Say what one row is.")


@rule(*RELATIONS)
def documented_column_missing(subject: Subject) -> Iterator[Breach]:
    node = subject.node
    for name in () if is_enforced(node) else node.columns:
        fields = subject.lineage.of(node.id).fields
        if fields is not None and not has_column(fields, name):
            message, fix = "It is documented, but does not exist.", "Rename or remove its entry."
            yield Breach("warn", message, fix, name, exact=node.kind != "source")


@rule("exposure")
def unowned_exposure(subject: Subject) -> Iterator[Breach]:
    if not (owner(subject.node) or "").strip():
        yield Breach("warn", "It has no owner.", "Give its `owner` a name or an email.")


@rule("exposure")
def exposure_column_missing(subject: Subject) -> Iterator[Breach]:
    project = subject.lineage.project
    parents = [key for key in subject.node.parents if key in project.nodes]
    for parent, name in columns_read(project, subject.node):
        if parent and parent not in parents:
            message = f"It is listed under {parent}, which the exposure does not depend on."
            yield Breach("error", message, "Correct the name, or add it to `depends_on`.", name)
            continue
        shapes = [subject.lineage.of(key).fields for key in ([parent] if parent else parents)]
        if not any(fields is None or has_column(fields, name) for fields in shapes):
            holder = project.nodes[parent].name if parent else "what it depends on"
            fix = "Restore the column, or change the consumer and its list under `meta`."
            yield Breach("error", f"The exposure reads it, but it is not in {holder}.", fix, name)
