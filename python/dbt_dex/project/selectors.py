"""The named selectors of selectors.yml, resolved term by term."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import yaml

from dbt_dex.core.errors import DexError
from dbt_dex.core.kinds import refuse_unknown
from dbt_dex.core.workspace import Workspace


@dataclass
class NamedSelectors:
    """The project's selectors.yml."""

    workspace: Workspace
    select: Callable[[str], list[str]]
    """The nodes of one term in dbt's syntax."""

    def nodes(self, name: str) -> set[str]:
        path = self.workspace.root / "selectors.yml"
        try:
            entries = yaml.safe_load(path.read_bytes())["selectors"]
            definitions = {entry["name"]: entry["definition"] for entry in entries}
            refuse_unknown([name], definitions, "selector")
            return self._resolve(definitions[name])
        except (OSError, yaml.YAMLError, LookupError, TypeError, ValueError, RecursionError):
            raise DexError(
                f"`selector` needs a valid {path}. `dbt ls --selector {name}` says what is wrong."
            ) from None

    def _resolve(self, given: Any) -> set[str]:
        if not isinstance(given, dict):
            terms = self.workspace.render(given).split()
            return {node for term in terms for node in self.select(term)}
        for word, combine in (("union", set.union), ("intersection", set.intersection)):
            if word in given:
                taken = [
                    p for p in given[word] if not (isinstance(p, dict) and [*p] == ["exclude"])
                ]
                left_out = [x for p in given[word] if p not in taken for x in p["exclude"]]
                return self._without(combine(*map(self._resolve, taken)), left_out)
        if "method" not in given:
            [(method, value)] = given.items()
            given = {"method": method, "value": value}
        found = self.nodes(given["value"]) if given["method"] == "selector" else None
        return self._without(
            self._resolve(_term(given)) if found is None else found, given.get("exclude")
        )

    def _without(self, nodes: set[str], definitions: list[Any] | None) -> set[str]:
        return nodes.difference(*map(self._resolve, definitions or []))


def _term(given: dict[str, Any]) -> str:
    up = f"{given.get('parents_depth', '')}+" if given.get("parents") else ""
    down = f"+{given.get('children_depth', '')}" if given.get("children") else ""
    at = "@" if given.get("childrens_parents") else ""
    return f"{at}{up}{given['method']}:{given['value']}{down}"
