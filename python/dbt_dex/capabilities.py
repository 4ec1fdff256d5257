"""The capabilities by name, so that one command can be built from others."""

import pkgutil
from dataclasses import replace
from typing import Any

from dbt_dex.records import Result
from dbt_dex.run import Run, Site

# Imported on use, so that a command pays only for what it needs.
CAPABILITIES = {
    "inventory": "dbt_dex.explore.profile:inventory",
    "profile": "dbt_dex.explore.profile:profile",
    "map": "dbt_dex.explore.map:map_warehouse",
    "drift": "dbt_dex.explore.drift:drift",
    "diagram": "dbt_dex.explore.diagram:diagram",
    "rows": "dbt_dex.rows.command:rows",
    "mutate": "dbt_dex.mutate.command:mutate",
    "plan": "dbt_dex.plan.command:plan",
    "snapshot": "dbt_dex.plan.baseline:snapshot",
    "lineage": "dbt_dex.lineage.command:lineage",
    "contracts": "dbt_dex.contracts.command:contracts",
    "check": "dbt_dex.check:check",
    "docs": "dbt_dex.docs.command:docs",
    "scaffold": "dbt_dex.scaffold.command:scaffold",
}


def perform(site: Site, run: Run) -> Result:
    result: Result = pkgutil.resolve_name(CAPABILITIES[run.command])(site, run)
    return result


def delegate(site: Site, run: Run, command: str, **options: Any) -> Result:
    """Run another command as part of this one. They share options, findings, notes and budget."""
    table = site.dex._option_table(command)
    given = {name: value for name, value in (run.options | options).items() if name in table}
    return perform(site, replace(run, command=command, options=site.dex._options(command, given)))
