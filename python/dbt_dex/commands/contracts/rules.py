"""One function a rule. Its docstring is its entry in docs/rules.md."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from dbt_dex.commands.contracts import constraints
from dbt_dex.commands.contracts.promises import Promise, has_column, is_enforced, promises
from dbt_dex.commands.contracts.reconciled import is_reconciled
from dbt_dex.core.records import Severity
from dbt_dex.core.rules import Rule
from dbt_dex.core.run import Run
from dbt_dex.profiler.calls import Names
from dbt_dex.project.exposures import columns_read, owner
from dbt_dex.project.manifest import RELATIONS, Node
from dbt_dex.semantics.lineage import Lineage


@dataclass(frozen=True)
class Promisor:
    node: Node
    lineage: Lineage
    names: Names
    run: Run

    @cached_property
    def promises(self) -> list[Promise]:
        return promises(self.node, self.lineage) if is_enforced(self.node) else []

    @property
    def readers(self) -> list[Node]:
        return self.lineage.project.children.get(self.node.id, [])

    def having(self, *statuses: str) -> list[Promise]:
        return [each for each in self.promises if each["status"] in statuses]


class Breach(NamedTuple):
    message: str
    column: str | None = None
    fix: str | None = None
    severity: Severity | None = None
    exact: bool = True


Finder = Callable[[Promisor], Iterator[Breach]]
FINDERS: list[tuple[Rule, Finder, tuple[str, ...]]] = []
"""Each rule, with its function and the kinds of node that it applies to."""


def rule(
    severity: Severity, fix: str, kinds: tuple[str, ...] = ("model",)
) -> Callable[[Finder], None]:
    def register(find: Finder) -> None:
        about = " ".join((find.__doc__ or "").split())
        FINDERS.append((Rule(find.__name__, severity, about, fix), find, kinds))

    return register


@rule("error", "Select it, or remove it from the contract in a new version of the model.")
def contract_column_missing(subject: Promisor) -> Iterator[Breach]:
    """An enforced contract promises a column that the SELECT lacks, so the build fails."""
    for each in subject.having("missing"):
        yield Breach("The contract promises it, but the SELECT does not produce it.", each["name"])


@rule("error", "Add it to the contract, or leave it out.")
def contract_column_extra(subject: Promisor) -> Iterator[Breach]:
    """The SELECT produces a column that the enforced contract lacks, so the build fails."""
    for each in subject.having("extra"):
        yield Breach("The SELECT produces it, but the contract does not list it.", each["name"])


@rule("error", "Cast it to the promised type, or correct its `data_type`.")
def contract_type_mismatch(subject: Promisor) -> Iterator[Breach]:
    """A column's promised type is missing or is not the one produced. A warning when only the
    sizes differ, which can round or cut values."""
    for each in subject.having("untyped"):
        yield Breach("The contract gives it no type.", each["name"], "Give it a `data_type`.")
    for each in subject.having("type", "size"):
        source = "the SELECT produces" if each["exact"] else "the catalog has"
        message = f"The contract promises {each['promised']}, but {source} {each['produced']}."
        severity: Severity = "warn" if each["status"] == "size" else "error"
        yield Breach(message, each["name"], severity=severity, exact=each["exact"])


@rule("info", "Run `dbt docs generate` for a catalog, or name each column in SQL.", RELATIONS)
def columns_not_checked(subject: Promisor) -> Iterator[Breach]:
    """The node's columns are unknown, so its contract, its documented columns and the columns that
    exposures read were compared with nothing. The message says why."""
    exposures = (each for each in subject.readers if each.kind == "exposure")
    asked = subject.node.columns or any(columns_read(subject.lineage.project, e) for e in exposures)
    if asked and (reason := subject.lineage.of(subject.node.id).reason):
        yield Breach(f"Its columns are unknown: {reason}.")


@rule("warn", "Set `contract: {enforced: true}` and give each column a `data_type`.")
def missing_contract(subject: Promisor) -> Iterator[Breach]:
    """A model that is public, or that an exposure or another project reads, has no enforced
    contract. Its columns can change with no failure on your side."""
    node = subject.node
    readers = {
        f"the exposure {each.name}" if each.kind == "exposure" else f"the project {each.package}"
        for each in subject.readers
        if each.kind == "exposure" or (each.kind in RELATIONS and each.package != node.package)
    }
    if not is_enforced(node) and (readers or node.access == "public"):
        why = f"is read by {', '.join(sorted(readers))}" if readers else "is public"
        yield Breach(f"It {why}, but has no enforced contract.")


@rule("warn", "Move the contract to the model that consumers read.")
def misplaced_contract(subject: Promisor) -> Iterator[Breach]:
    """A staging model follows its source, and an ephemeral model has no relation to hold to a
    contract."""
    node = subject.node
    if is_enforced(node) and node.materialized == "ephemeral":
        yield Breach("It is ephemeral, so no relation is held to its contract.")
    elif is_enforced(node) and (node.name.startswith("stg_") or "staging" in node.raw["fqn"][1:-1]):
        yield Breach("It is a staging model, which changes with its source.")


@rule("warn", "Check it with a data test, then waive this.")
def unenforced_constraint(subject: Promisor) -> Iterator[Breach]:
    """A declared constraint rejects no row: the model is a view or ephemeral, its contract is not
    enforced, or [the adapter does not enforce it](method.md#constraints)."""
    for column, kind in constraints.declared(subject.node):
        if why := constraints.why_unenforced(subject.node, kind, subject.lineage.project.adapter):
            yield Breach(f"Its {kind} constraint rejects no row: {why}.", column)


@rule("warn", "Add a `reconciles` test, or a singular test that compares it with its source.")
def unreconciled_measure(subject: Promisor) -> Iterator[Breach]:
    """No test compares a contracted measure with another relation, so it can keep its name and
    type and still be wrong."""
    for each in subject.having("match", "size", "type", "unchecked"):
        role = subject.names.role(subject.node.name, each["name"], each["promised"] or "")
        if role == "measure" and not is_reconciled(subject.node, each["name"], subject.lineage):
            yield Breach("No test compares this measure with another relation.", each["name"])


@rule("warn", "Say what one row is.")
def undescribed_public_model(subject: Promisor) -> Iterator[Breach]:
    """A public model has no description."""
    if subject.node.access == "public" and not subject.node.description.strip():
        yield Breach("It is public, but has no description.")


@rule("warn", "Rename or remove its entry.", RELATIONS)
def documented_column_missing(subject: Promisor) -> Iterator[Breach]:
    """YAML documents a column that does not exist."""
    node = subject.node
    for name in () if is_enforced(node) else node.columns:
        fields = subject.lineage.of(node.id).fields
        if fields is not None and not has_column(fields, name):
            yield Breach("It is documented, but does not exist.", name, exact=node.kind != "source")


@rule("warn", "Give its `owner` a name or an email.", ("exposure",))
def unowned_exposure(subject: Promisor) -> Iterator[Breach]:
    """An exposure names nobody to tell before a change."""
    if not (owner(subject.node) or "").strip():
        yield Breach("It has no owner.")


@rule(
    "error", "Restore the column, or change the consumer and its list under `meta`.", ("exposure",)
)
def exposure_column_missing(subject: Promisor) -> Iterator[Breach]:
    """An exposure lists a column that its models do not have."""
    project = subject.lineage.project
    parents = [key for key in subject.node.parents if key in project.nodes]
    for parent, name in columns_read(project, subject.node):
        if parent and parent not in parents:
            message = f"It is listed under {parent}, which the exposure does not depend on."
            yield Breach(message, name, "Correct the name, or add it to `depends_on`.")
            continue
        shapes = [subject.lineage.of(key).fields for key in ([parent] if parent else parents)]
        if not any(fields is None or has_column(fields, name) for fields in shapes):
            holder = project.nodes[parent].name if parent else "what it depends on"
            yield Breach(f"The exposure reads it, but it is not in {holder}.", name)
