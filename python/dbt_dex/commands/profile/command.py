"""`inventory` and `profile`."""

from dbt_dex.commands.warehouse_services import WarehouseServices
from dbt_dex.core.errors import DexError
from dbt_dex.core.records import Object, Result
from dbt_dex.measure.stored_map import degrees, load_map


def run_inventory(services: WarehouseServices) -> Result:
    catalog, joined = services.catalog, None
    objects = services.selection.objects(services.value_names.masked(catalog.objects()))
    try:
        if known := load_map(services.store):
            joined = degrees(known["joins"])
    except DexError as error:
        services.run.notes.append(f"The ranking leaves out joins. {error}")
    return _result(services, catalog.rank(objects, joined))


def run_profile(services: WarehouseServices) -> Result:
    listed = services.value_names.masked(services.catalog.objects())
    objects = services.catalog.rank(services.selection.objects(listed))
    services.survey.profile(objects, listed)
    return _result(services, objects)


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


def _result(services: WarehouseServices, objects: list[Object]) -> Result:
    services.profiler.report(objects)
    services.store.save(services.store.path(services.run.command), {"objects": objects})
    return Result({"objects": objects}, services.profiler.blocks(objects))
