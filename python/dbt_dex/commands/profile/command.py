"""`inventory` and `profile`."""

from dbt_dex.commands.warehouse_services import WarehouseServices
from dbt_dex.core.errors import DexError
from dbt_dex.core.records import Object, Result
from dbt_dex.measure.stored_map import degrees, load_map
from dbt_dex.profiler.calls import Profiler
from dbt_dex.results.store import Store


def run_inventory(services: WarehouseServices) -> Result:
    catalog, store = services.catalog, services.store
    objects, known = (
        services.selection.objects(services.value_names.masked(catalog.objects())),
        None,
    )
    try:
        known = load_map(store)
    except DexError as error:
        catalog.run.notes.append(f"The ranking leaves out joins. {error}")
    return _result(
        services.profiler, store, catalog.rank(objects, known and degrees(known["joins"]))
    )


def run_profile(services: WarehouseServices) -> Result:
    catalog, survey = services.catalog, services.survey
    listed = services.value_names.masked(catalog.objects())
    objects = catalog.rank(services.selection.objects(listed))
    survey.profile(objects, listed)
    return _result(survey.profiler, services.store, objects)


def gate(services: WarehouseServices, node_id: str) -> None:
    """The check behind the generic test `dex.no_unreviewed_pii`, which needs no range."""
    catalog, survey = services.catalog, services.survey
    listed = (
        each for each in services.value_names.masked(catalog.objects()) if node_id in each["nodes"]
    )
    obj = next(listed, None) or catalog.of_node(node_id)  # which says what is missing
    for column in obj["columns"]:
        column["range_withheld"] = True
    survey.profile([obj], [], [])
    survey.profiler.report([obj])


def _result(profiler: Profiler, store: Store, objects: list[Object]) -> Result:
    profiler.report(objects)
    store.save(store.path(profiler.run.command), {"objects": objects})
    return Result({"objects": objects}, profiler.blocks(objects))
