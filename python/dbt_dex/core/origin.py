"""Where this copy of dbt-dex came from."""

import json
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path


def source_url() -> str:
    """The repository or folder that pip installed it from."""
    with suppress(PackageNotFoundError):
        if recorded := distribution("dbt-dex").read_text("direct_url.json"):
            return str(json.loads(recorded)["url"])
    return Path(__file__).parents[3].as_uri()
