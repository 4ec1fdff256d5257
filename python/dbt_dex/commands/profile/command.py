"""`inventory` and `profile`: the macros do the work; Python adds threads, recovery and storage."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy

from dbt_dex import store
from dbt_dex.analysis.ranges import Ranges
from dbt_dex.core.errors import DexError, QueryError
from dbt_dex.core.records import Object, Result
from dbt_dex.core.run import Run, Site, progress
from dbt_dex.explore import stored


def run_inventory(site: Site, run: Run) -> Result:
    objects = site.dex._inventory(run)
    try:
        if known := stored.load(site):
            objects = site.dex._rank(run, objects, stored.degrees(known["joins"]))
    except DexError as error:
        run.notes.append(f"The ranking leaves out joins. {error}")
    return _result(site, run, objects)


def run_profile(site: Site, run: Run) -> Result:
    catalog = site.dex._catalog(run)
    objects = site.dex._inventory(run, catalog)
    profile_all(site, run, objects, Ranges(site, run, catalog, mapped(site, run)))
    return _result(site, run, objects)


def gate(site: Site, run: Run, node_id: str) -> None:
    """The check behind the generic test `dex.no_unreviewed_pii`, which needs no range."""
    objects = site.dex._objects_of(run, node_id)
    for column in objects[0]["columns"]:
        column["range_withheld"] = True
    profile_all(site, run, objects, None)
    site.dex._report_objects(run, objects)


def mapped(site: Site, run: Run) -> list[Object]:
    """The objects of the stored map, whose flags count for what this run does not measure."""
    try:
        known = stored.load(site)
    except DexError as error:
        run.notes.append(f"The PII flags of the stored map were not used. {error}")
        return []
    return known["objects"] if known else []


def profile_all(site: Site, run: Run, objects: list[Object], ranges: Ranges | None) -> None:
    """Profile in place, within the budget. An object that fails gains an `error`, and no count."""
    readable: list[Object] = site.dex._affordable_profiles(run, objects)
    numbers = {obj["id"]: number for number, obj in enumerate(readable, 1)}
    slices: dict[str, list[int | None]] = {}

    def weigh(obj: Object) -> None:
        with _surviving(run, obj):
            slices[obj["id"]] = site.dex._weigh(run, obj)

    def work(obj: Object) -> None:
        place = f"{numbers[obj['id']]} of {len(readable)}"
        progress(f"profiling {obj['schema']}.{obj['name']} ({place})")
        draft = deepcopy(obj)
        with _surviving(run, obj):
            site.dex._profile(run, draft, slices.get(obj["id"]))
            obj.update(draft)

    # Under a cap on bytes, the best objects are finished before any other is sampled.
    capped = run.cost["bytes"] and run.cost["bytes"]["cap"] is not None
    for wave in [[obj] for obj in readable] if capped else [readable]:
        if ranges:
            feeders = ranges.feeders(wave) - slices.keys()
            unread = [obj for obj in readable if obj["id"] in feeders and not obj["profiled_at"]]
            if unread:
                site.warehouse.each(weigh, unread)
            ranges.withhold(wave)
        with site.warehouse.scanning():
            site.warehouse.each(work, [obj for obj in wave if not obj["error"]])


@contextmanager
def _surviving(run: Run, obj: Object) -> Iterator[None]:
    try:
        with run.within_cap(obj["id"]):
            yield
    except QueryError as error:
        obj["error"] = str(error)


def _result(site: Site, run: Run, objects: list[Object]) -> Result:
    site.dex._report_objects(run, objects)
    data = {"objects": objects}
    store.save(site, store.cache_path(site, run.command), data)
    return Result(data, site.dex._object_blocks(run, objects))
