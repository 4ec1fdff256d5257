"""Settings: dbt variables under `dex` or prefixed with `dex_`, and keys of a node's `meta.dex`."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic

from dbt_dex.core.kinds import ENTRIES, MAPPING, Entry, Kind, Value, refuse_unknown
from dbt_dex.core.phrases import did_you_mean
from dbt_dex.core.registry import Registry

SETTINGS: Registry["Setting[object]"] = Registry()
META: Registry["Meta[object]"] = Registry()


@dataclass(frozen=True)
class Setting(Generic[Value]):
    """Read as `run[SETTING]`. The declaration is also its row in docs/settings.md."""

    name: str
    kind: Kind[Value]
    default: Value
    help: str

    def __post_init__(self) -> None:
        SETTINGS.add(self.name, self)


@dataclass(frozen=True)
class Meta(Generic[Value]):
    """A key under `meta.dex`, at the top level of a node or under its `config`."""

    name: str
    kind: Kind[Value]
    help: str

    def __post_init__(self) -> None:
        META.add(self.name, self)

    def of(self, node: Entry) -> Value | None:
        holders = (node.get("config") or {}, node)
        stated: Entry = next(filter(None, ((h.get("meta") or {}).get("dex") for h in holders)), {})
        given, where = stated.get(self.name), f"`{self.name}` in `meta.dex` of {node['unique_id']}"
        return None if given is None else self.kind.read(given, where)


WAIVERS = Meta("waivers", ENTRIES, "[Waivers](#waivers) on this node or column.")


class Settings(dict[str, Any]):
    """The values by name, as macros read them. One that is not set has its default."""

    def __missing__(self, name: str) -> object:
        return SETTINGS[name].default


def read_settings(scopes: Iterable[Mapping[Any, Any]], render: Callable[[str], str]) -> Settings:
    """`scopes` are `vars` mappings, weakest first."""
    given: dict[str, object] = {}
    for scope in scopes:
        given |= MAPPING.read(scope.get("dex") or {}, "The variable `dex`")
        prefixed = {str(k)[4:]: v for k, v in scope.items() if str(k).startswith("dex_")}
        # A project may have `dex_` variables of its own, so only a near miss is refused.
        given |= {
            n: v for n, v in prefixed.items() if n in SETTINGS or did_you_mean(n, SETTINGS, 0.8)
        }
    refuse_unknown(given, SETTINGS, "dex setting")
    settings = Settings()
    for name, value in given.items():
        if value is not None:  # dbt leaves the Jinja in a variable unrendered until it is read
            value = render(value) if isinstance(value, str) and "{{" in value else value
            settings[name] = SETTINGS[name].kind.read(value, f"The setting `{name}`")
    return settings
