"""The results of `replay`, as a table."""

from collections.abc import Sequence

from dbt_dex.core.phrases import short_name
from dbt_dex.core.records import Block
from dbt_dex.results.comparisons import ModelReplay


def replay_table(models: Sequence[ModelReplay]) -> list[Block]:
    """A row for each replayed model, and a column for each scenario."""
    rows = [
        [short_name(model["node"])]
        + [each["severity"] or ("same" if each["status"] == "same" else "-") for each in played]
        for model in models
        if model["status"] != "not_compared" and (played := model["scenarios"])
    ]
    names = max(([each["name"] for each in m["scenarios"]] for m in models), key=len, default=[])
    return [{"table": [["model", *names], *rows]}] if rows else []
