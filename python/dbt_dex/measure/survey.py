"""Profile objects: the macros do the work, and Python adds threads, recovery and lineage."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass

from dbt_dex.core.errors import DexError, QueryError
from dbt_dex.core.progress import progress
from dbt_dex.core.records import Object
from dbt_dex.core.run import Run
from dbt_dex.core.warehouse import Warehouse
from dbt_dex.measure.leftovers import Leftovers
from dbt_dex.measure.ranges import Ranges, Spot, spot_name
from dbt_dex.measure.stored_map import load_map
from dbt_dex.profiler.calls import Budget, Profiler
from dbt_dex.results.store import Store


@dataclass
class Survey:
    """Profiles many objects at once, and withholds the ranges that PII may reach."""

    run: Run
    warehouse: Warehouse
    budget: Budget
    profiler: Profiler
    ranges: Ranges
    store: Store
    leftovers: Leftovers

    def profile(
        self, objects: list[Object], catalog: list[Object], earlier: list[Object] | None = None
    ) -> None:
        """Profile in place, within the budget. One that fails gains an `error`, and no count."""
        earlier = self._mapped() if earlier is None else earlier
        self.ranges.start(catalog, earlier)
        readable = self.budget.affordable_profiles(objects)
        self.leftovers.price(objects, catalog)
        self._is_leftover: dict[Spot, bool] = {}
        unsampled = _unsampled_texts(catalog, readable, earlier)
        numbers = {obj["id"]: number for number, obj in enumerate(readable, 1)}
        slices: dict[str, list[int | None]] = {}

        def weigh(obj: Object) -> None:
            with self._surviving(obj):
                slices[obj["id"]] = self.profiler.weigh(obj)

        def work(obj: Object) -> None:
            place = f"{numbers[obj['id']]} of {len(readable)}"
            progress(
                f"profiling {obj['schema']}.{obj['name']} ({place})",
                numbers[obj["id"]],
                len(readable),
            )
            draft = deepcopy(obj)
            with self._surviving(obj):
                self.profiler.withhold_copies(draft, catalog)
                self.profiler.profile(draft, slices.get(obj["id"]))
                obj.update(draft)

        # Under a cap on bytes, the best objects are finished before any other is sampled.
        metered = self.run.cost["bytes"]
        try:
            for wave in (
                [[o] for o in readable] if metered and metered["cap"] is not None else [readable]
            ):
                feeders = self.ranges.feeders(wave) - slices.keys()
                if unread := [o for o in readable if o["id"] in feeders and not o["profiled_at"]]:
                    self.warehouse.each(weigh, unread)
                self.ranges.withhold(wave, unsampled)
                self.ranges.withhold(wave, self._leftovers_under(wave))
                with self.warehouse.scanning():
                    self.warehouse.each(work, [obj for obj in wave if not obj["error"]])
        except KeyboardInterrupt:  # what is known so far is shown
            self.profiler.report([obj for obj in objects if obj["profiled_at"]])
            raise

    def _leftovers_under(self, objects: list[Object]) -> set[Spot]:
        known = self._is_leftover

        def look(item: tuple[Object, set[str]]) -> None:
            obj, names = item
            names = {name for name in names if (obj["id"], name) not in known}
            found = self.leftovers.among(obj, names)
            known.update({(obj["id"], name): name in found for name in names})

        if built := [
            item for item in self.ranges.drawn_on(objects) if self.leftovers.builder(item[0])
        ]:
            self.warehouse.each(look, built)
        return {spot for spot, is_leftover in known.items() if is_leftover}

    def _mapped(self) -> list[Object]:
        try:
            known = load_map(self.store)
        except DexError as error:
            self.run.notes.append(f"The PII flags of the stored map were not used. {error}")
            return []
        return known["objects"] if known else []

    @contextmanager
    def _surviving(self, obj: Object) -> Iterator[None]:
        try:
            with self.run.within_cap(obj["id"]):
                yield
        except QueryError as error:
            obj["error"] = str(error)


def _unsampled_texts(catalog: list[Object], read: list[Object], earlier: list[Object]) -> set[Spot]:
    """Text columns whose values nobody has looked at. A cast of one may be a national id."""
    sampled = {obj["id"] for obj in read}
    counted = {
        (o["id"], c["name"])
        for o in earlier
        if o["profiled_at"]
        for c in o["columns"]
        if c["non_null_count"] is not None
    }
    return {
        (obj["id"], spot_name(column))
        for obj in catalog
        if obj["id"] not in sampled
        for column in obj["columns"]
        if column["family"] in ("string", "enum") and (obj["id"], column["name"]) not in counted
    }
