"""The keys and joins that a project declares, from each place where dbt lets it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from dbt_dex.project.manifest import Node, Project


@dataclass(frozen=True)
class DeclaredJoin:
    """`child` and `parent` are unique ids, or else the names of relations."""

    child: str
    columns: list[str]
    parent: str
    parent_columns: list[str]
    source: str
    partial: bool = False
    """Whether the declaration covers only some rows."""


def declared_grains(project: Project) -> dict[str, list[list[str]]]:
    """Each node's declared keys, the most deliberate first."""
    grains = tested_grains(project)
    for node in project.of_kind("model"):
        names = column_names(node.config.get("unique_key"))
        # With these strategies the key names a slice of rows to replace, not one row.
        sliced = node.config.get("incremental_strategy") in ("insert_overwrite", "microbatch")
        if names and not sliced and names not in grains.setdefault(node.id, []):
            grains[node.id].append(names)
    return grains


def tested_grains(project: Project, only: Node | None = None) -> dict[str, list[list[str]]]:
    """The keys that a constraint, an entity or a test declares, for all nodes or at least one."""
    grains: dict[str, list[list[str]]] = defaultdict(list)

    def declare(node: str, columns: Any) -> None:
        names = column_names(columns)
        if names and names not in grains[node]:
            grains[node].append(names)

    for node in [only] if only else project.of_kind("model"):
        for kind in ("primary_key", "unique"):
            for columns, _ in _constraints(node, kind):
                declare(node.id, columns)
    for node_id, entity, column in _entities(project):
        if entity["type"] == "primary":
            declare(node_id, column)
    for test in project.children[only.id] if only else project.of_kind("test"):
        given = _first(test, "combination_of_columns", "columns", "column_name")
        unique = test.test_name in ("unique", "unique_combination_of_columns", "grain")
        if unique and not test.config.get("where") and (subject := project.subject(test)):
            declare(subject.id, given)
    return dict(grains)


def _first(test: Node, *names: str) -> Any:
    return next(filter(None, map(test.arguments.get, names)), None)


def column_names(given: Any) -> list[str]:
    """A name, a comma-separated string or a list, as unquoted names."""
    names = given.split(",") if isinstance(given, str) else given or []
    return [str(name).strip().strip('"`') for name in names]


def declared_joins(project: Project) -> list[DeclaredJoin]:
    return [*_relationships(project), *_foreign_keys(project), *_shared_entities(project)]


def _relationships(project: Project) -> Iterator[DeclaredJoin]:
    for test in project.of_kind("test"):
        if test.test_name in ("relationships", "relationships_where", "join_integrity"):
            arguments, child = test.arguments, project.subject(test)
            parent = project.resolve(str(arguments.get("to")), test.parents)
            partial = test.config.get("where") or _first(test, "from_condition", "tolerance")
            yield DeclaredJoin(
                child.id if child else test.id,
                column_names(_first(test, "columns", "column_name")),
                parent.id if parent else str(arguments.get("to")),
                column_names(_first(test, "field", "to_columns", "columns", "column_name")),
                "relationships test",
                partial=bool(partial),
            )


def _foreign_keys(project: Project) -> Iterator[DeclaredJoin]:
    for node in project.of_kind("model"):
        for columns, constraint in _constraints(node, "foreign_key"):
            to, to_columns = constraint.get("to") or "", constraint.get("to_columns")
            if not to and (old := re.fullmatch(r"(.+)\((.+)\)\s*", constraint["expression"] or "")):
                to, to_columns = old[1].strip(), old[2]
            parent = project.resolve(to)
            names = column_names(to_columns) or columns
            yield DeclaredJoin(node.id, columns, parent.id if parent else to, names, "foreign key")


def _shared_entities(project: Project) -> Iterator[DeclaredJoin]:
    entities, owners = list(_entities(project)), defaultdict(list)
    for node, entity, column in entities:
        if entity["type"] in ("primary", "unique"):
            owners[entity["name"]].append((entity["type"] != "primary", node, column))
    for node, entity, column in entities:
        if entity["type"] != "primary" and owners[entity["name"]]:
            _, parent, key = min(owners[entity["name"]])
            if (parent, key) != (node, column):
                yield DeclaredJoin(node, [column], parent, [key], "semantic model")


def _constraints(node: Node, kind: str) -> Iterator[tuple[list[str], Mapping[str, Any]]]:
    for constraint in node.constraints:
        if constraint["type"] == kind:
            yield column_names(constraint["columns"]), constraint
    for name, column in node.columns.items():
        for constraint in column.get("constraints") or []:
            if constraint["type"] == kind:
                yield [name], constraint


def _entities(project: Project) -> Iterator[tuple[str, Mapping[str, Any], str]]:
    for model in project.of_kind("semantic_model"):
        for entity in model.raw["entities"] if model.parents else []:
            yield model.parents[0], entity, entity.get("expr") or entity["name"]
