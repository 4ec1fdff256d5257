"""Review. Project files changed after the manifest was written, so the plan is not of today's code.

Fix: Run `dbt compile`, then plan again.

Before:
    select order_id from {{ ref('orders') }}
Bad:
    -- my_model.sql (not built)
    select order_id, amount from {{ ref('orders') }}
Good:
    select order_id, amount from {{ ref('orders') }}
"""

from pathlib import Path

from dbt_dex.core.phrases import some
from dbt_dex.core.rules import Rule
from dbt_dex.project.files import newer_files
from dbt_dex.project.manifest import Project
from dbt_dex.rules.plan._risk import ChainedRisks, Risk

STALE_MANIFEST = Rule(__file__, "warn")


def check_files(project: Project, root: Path, manifest: Path) -> ChainedRisks:
    """For a manifest that was read from disk, and not compiled in this run."""
    if newer := newer_files(project, root, manifest):
        yield Risk("review", f"The manifest is older than {some(newer, 3)}."), ["manifest.json"]
