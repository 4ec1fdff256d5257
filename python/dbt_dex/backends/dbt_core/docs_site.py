"""What `dbt docs generate` would write, but for the catalog."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from dbt.task.docs import DOCS_INDEX_FILE_PATH

from dbt_dex.core.warehouse import DocsSite


def docs_site(manifest: Any, config: Any) -> DocsSite:
    writable = replace(manifest).writable_manifest()
    assets = (Path(config.project_root, name) for name in config.asset_paths)
    return DocsSite(
        index_html=Path(DOCS_INDEX_FILE_PATH).read_text("utf-8"),
        manifest=writable.to_dict(omit_none=False, context={"artifact": True}),
        assets=[folder for folder in assets if folder.is_dir()],
    )
