"""What a rule of `drift` is given."""

from dataclasses import dataclass

from dbt_dex.core.records import Join, Object
from dbt_dex.core.run import Run
from dbt_dex.measure.drift import BaselineObject, KeyCount


@dataclass(frozen=True)
class ComparedObject:
    """A table or view as it is today, beside its entry in the baseline."""

    run: Run
    today: Object
    old: BaselineObject | None
    """None if the baseline lacks it."""
    new: BaselineObject | None
    """What `accept` would write. None if it could not be profiled."""
    keys: list[KeyCount]
    joins: list[Join]

    @property
    def types(self) -> list[tuple[str, str | None, str | None]]:
        """Each column's name, with its type in the baseline and today."""
        if not self.old or (self.today["error"] and not self.today["columns"]):
            return []
        was, now = self.old["types"], {c["name"]: c["data_type"] for c in self.today["columns"]}
        return [(name, was.get(name), now.get(name)) for name in was | now]
