"""Every call from Python to a macro, with the type of its answer.

The macros hold what must also work with `dbt deps` alone. Each class offers one topic of theirs
to one run, so that a command asks only for the ones that it needs.
"""

import json
import re
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any, cast

from dbt_dex.core.errors import DexError, OverCap, QueryError
from dbt_dex.core.memo import Memo
from dbt_dex.core.progress import progress
from dbt_dex.core.records import Block, Cost, Finding, Flag, Object, real_name
from dbt_dex.core.run import Run
from dbt_dex.core.settings import Settings
from dbt_dex.core.version import __version__
from dbt_dex.core.warehouse import Access, Templating, Traits, Warehouse
from dbt_dex.profiler.host import Macro, Macros
from dbt_dex.project.manifest import Node, Project

_described = Memo[str]()


def open_macros(
    dbt: Templating, connect: Callable[[Callable[[], Traits]], Access | None]
) -> tuple[Macros, Access | None]:
    """The macros, with Python in the place of those that it does better."""
    installed = dbt.context.get("dex", {}).get("_version")
    if installed and installed() != __version__:
        raise DexError(
            f"The dbt package dex is version {installed()} but the Python layer is {__version__}."
            " Bring them together with `dbt deps` and `pip install ./dbt_packages/dex`."
        )

    def attempt(action: Macro, argument: object) -> object:
        with suppress(QueryError, OverCap, *dbt.errors):
            return action(argument)
        return None

    dex = Macros(dbt.context, _progress=progress, _attempt=attempt)
    replaced = vars(dex)
    replaced["_select_nodes" if dbt.select else "_select_state"] = dbt.select or dbt.select_state
    replaced |= {"_warehouse": cache(dex._warehouse), "_listing": cache(dex._listing)}
    replaced |= {name: cache(getattr(dex, name)) for name in ("_singular", "_family")}
    quote = dex._quote
    replaced["_quote"] = lambda name, *more: quote(real_name(name), *more)
    dex.context["adapter"] = _Dispatcher(dbt, dex)
    if session := connect(dex._warehouse):
        warehouse = session.warehouse
        replaced |= {"_query": warehouse.query, "_planned_rows": warehouse.planned_rows}
    return dex, session


class _Dispatcher:
    """dbt's `adapter`, with dispatch that prefers a project's override to our own macro."""

    def __init__(self, dbt: Templating, dex: Macros) -> None:
        self._dbt, self._dex = dbt, dex
        self.dispatch = cache(self._dispatch)

    def __getattr__(self, name: str) -> object:
        return getattr(self._dbt.context["adapter"], name)

    def _dispatch(self, name: str, namespace: str) -> Macro:
        ours = (each for p in self._dbt.prefixes if (each := f"{p}__{name}") in self._dex.defined)
        return self._dbt.override(name) or getattr(self._dex, next(ours))


def new_cost(
    dex: Macros, options: Mapping[str, object], settings: Settings, warehouse: Warehouse | None
) -> Cost:
    cost: Cost = dex._new_ledger(options, settings)
    cost["bytes"] = warehouse.meter(settings["max_bytes"]) if warehouse else None
    return cost


@dataclass(frozen=True)
class _RunMacros:
    """Some of the macros, called for one run."""

    _dex: Macros
    run: Run


@dataclass(frozen=True)
class Sql:
    """Pieces of SQL in the warehouse's own spelling."""

    _dex: Macros

    def quote(self, name: str) -> str:
        return str(self._dex._quote(name))

    def literal(self, text: str) -> str:
        return str(self._dex._literal(text))

    def relation(self, obj: Object) -> str:
        return str(self._dex._relation(obj))

    def fragment(self, trait: str) -> str | None:
        """A template for `str.format`, such as `as_text`, or None if the warehouse has none."""
        return cast(str | None, self._dex._warehouse()[trait])

    def table(self, trait: str) -> Mapping[str, str | None]:
        """Such templates by a pattern, as in `own_texts`."""
        return cast(Mapping[str, str | None], self._dex._warehouse()[trait])

    @property
    def text_type(self) -> str:
        return re.findall(r"as (\w+)", self.fragment("as_text") or "")[0]  # type: ignore[no-any-return]

    def has(self, trait: str) -> bool:
        return bool(self._dex._warehouse()[trait])


class Names(_RunMacros):
    """What names and types say, with no query."""

    @cached_property
    def words(self) -> Callable[[str], list[str]]:
        return cache(self._dex._words)

    @cached_property
    def entity(self) -> Callable[[str], list[str]]:
        """The singular words of a table's name, without its layer."""
        return cache(self._dex._entity)

    def singular(self, word: str) -> str:
        return str(self._dex._singular(word))

    @cached_property
    def family(self) -> Callable[[str], str]:
        return cache(self._dex._family)

    def role(self, table: str, name: str, data_type: str) -> str:
        return str(self._dex._role(self.words(name), self.family(data_type), self.entity(table)))

    def is_tagged(self, nodes: list[str], column: str) -> bool:
        """Whether the owner of any of these nodes has tagged the column as PII."""
        return bool(self._dex._is_tagged_pii(nodes, column))

    @cached_property
    def _patterns(self) -> object:
        return self._dex._pii_patterns(self.run.settings)

    def flag(self, table: str, name: str, data_type: str) -> Flag | None:
        """The PII flag that a column earns by its name, before any waiver."""
        column = {"name": name, "data_type": data_type, "family": self.family(data_type)}
        column["role"] = self.role(table, name, data_type)
        found = self._dex._pii_by_name(column, self.words(name), self.entity(table), self._patterns)
        return cast(Flag, {**found, "waived": None}) if found else None


class Waivers(_RunMacros):
    """The findings that the project has excused, each with a reason."""

    def read(self, project: Project) -> None:
        """Take the waivers from the settings and from this project's `meta`."""
        self._dex.context["graph"] = project.manifest
        self.run.waivers[:] = self._dex._waivers(self.run.settings)

    def reason(self, rule: str, node: str, column: str | None) -> str | None:
        if not self.run.waivers:
            return None
        return cast(str | None, self._dex._waived(self.run, rule, node, column))

    def pii_reason(self, node: str, column: str | None) -> str | None:
        """Why the PII flag of this column is waived, if it is."""
        return self.reason("pii", node, column)

    def applied(self, finding: Finding) -> Finding:
        rule, node, column = finding["rule"], finding["node"], finding["column"]
        return {**finding, "waived": finding["waived"] or self.reason(rule, node, column)}

    def note_strays(self) -> None:
        self._dex._note_stray_waivers(self.run)


class Budget(_RunMacros):
    """Work is priced in cells: rows times columns read."""

    @property
    def is_limited(self) -> bool:
        return bool(self._dex._is_limited(self.run))

    def cells(self, obj: Object, columns: int | None = None) -> int:
        """The price of reading so many of an object's columns once, or else all."""
        count = obj["column_count"] if columns is None else columns
        return int(self._dex._cells(self.run, obj, count))

    def afford(self, what: str, cells: int) -> bool:
        """Whether a piece of work may run. Ask for the most valuable work first."""
        return bool(self._dex._afford(self.run, what, cells))

    def spare(self, what: str, cells: int) -> bool:
        """The same for work that a result can do without. If it does not fit, a note says so."""
        cost = self.run.cost
        if not self.is_limited or cost["spent"] + cells <= (cost["budget"] or 0):
            return self.afford(what, cells)
        self.run.notes.append(f"Left out for the budget: {what}.")
        return False

    def affordable_profiles(self, objects: list[Object]) -> list[Object]:
        return list(self._dex._affordable_profiles(self.run, objects))

    def require_whole(self) -> None:
        self._dex._require_whole(self.run)

    def report(self, stated: Mapping[str, object]) -> dict[str, Any]:
        """`data.cost`. `stated` are the options that a command which goes on must repeat."""
        return dict(self._dex._cost_report(self.run, stated))


@dataclass(frozen=True)
class Selection(_RunMacros):
    """What `select` and `exclude` leave."""

    _project: Project

    def among(self, candidates: Mapping[str, list[str]]) -> list[str]:
        """`candidates` maps each id to the further names that it goes by."""
        chosen, reach = self._dex._selected(self.run, candidates), self.run.reach
        return [key for key in chosen if reach is None or key in reach]

    def term(self, term: str) -> list[str]:
        """The nodes of one term in dbt's syntax, whatever the options say."""
        return list(self._dex._select_nodes(term))

    def nodes(self, *kinds: str) -> list[Node]:
        nodes = {node.id: node for node in self._project.of_kind(*kinds) if node.package != "dex"}
        return [nodes[key] for key in self.among({key: [nodes[key].name] for key in sorted(nodes)})]

    def objects(self, objects: list[Object]) -> list[Object]:
        chosen, reach = self._dex._select_objects(self.run, objects), self.run.reach
        return [obj for obj in chosen if reach is None or reach.intersection(obj["nodes"])]


class Catalog(_RunMacros):
    """The objects of the schemas in scope, as listed and before anything is measured."""

    def objects(self) -> list[Object]:
        """What names and types say is worked out once for each object that is listed alike."""
        dex, run = self._dex, self.run
        patterns, objects, graph = (
            dex._pii_patterns(run.settings),
            self.bare(),
            dex.context["graph"],
        )
        nodes = ChainMap(graph.get("nodes", {}), graph.get("sources", {}))
        rules = repr([dict(run.settings), run.waivers])

        def describe(obj: Object) -> str:
            dex._describe_columns(run, obj, patterns)
            return json.dumps(obj)

        def described(obj: Object) -> str:
            declared = [nodes.get(key, {}).get("columns") for key in obj["nodes"]]
            return _described.get((rules, repr([obj, declared])), partial(describe, obj))

        return [json.loads(described(obj)) for obj in objects]

    def bare(self) -> list[Object]:
        """The same, with only a name and a type for each column."""
        return list(self._dex._bare_catalog(self.run))

    def of_node(self, node_id: str) -> Object:
        return cast(Object, self._dex._objects_of(self.run, node_id)[0])

    def covering(self, objects: Iterable[Mapping[str, Any]]) -> set[str]:
        """The ids of those objects whose schema this run lists."""
        scope = self._dex._scope(self.run, self._dex._managed_relations())
        scope = {db: s for db, s in scope.items() if self._dex._listing_or_none(db, s) is not None}
        listed = {(str(db).lower(), schema) for db, schemas in scope.items() for schema in schemas}
        places = ((o["id"], (str(o["database"]).lower(), o["schema"].lower())) for o in objects)
        return {key for key, place in places if place in listed}

    def rank(self, objects: list[Object], joins: Mapping[str, int] | None = None) -> list[Object]:
        """Score objects and sort them, best first. `joins` counts each one's joins."""
        return list(self._dex._rank(self.run, objects, joins or {}))


class Profiler(_RunMacros):
    """Measures objects, and reports what follows."""

    def weigh(self, obj: Object) -> list[int | None]:
        """Flag columns by the shape of their values. Gives the sizes of the slices read."""
        return list(self._dex._weigh(self.run, obj))

    def withhold_copies(self, obj: Object, catalog: list[Object]) -> None:
        """Mark the columns of a table that no node names, where they look like a flagged one."""
        self._dex._withhold_copies(self.run, obj, catalog)

    def profile(self, obj: Object, slices: list[int | None] | None) -> None:
        self._dex._profile(self.run, obj, slices)

    def report(self, objects: list[Object]) -> None:
        """Add the findings that follow from objects as they stand, measured or only listed."""
        self._dex._report_objects(self.run, objects)

    def blocks(self, objects: list[Object]) -> list[Block]:
        return list(self._dex._object_blocks(self.run, objects))
