"""Declarations by name. Each stands beside the code that uses it, and registers itself."""

import pkgutil
from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module
from typing import TypeVar

Declared = TypeVar("Declared")


class Registry(Mapping[str, Declared]):
    """A command imports only its own code. The rest is imported when a name is not found."""

    def __init__(self) -> None:
        self.loaded: dict[str, Declared] = {}

    def add(self, name: str, declared: Declared) -> None:
        assert name not in self.loaded, f"{name} is declared twice"
        self.loaded[name] = declared

    def __getitem__(self, name: str) -> Declared:
        if name not in self.loaded:
            _import_commands()
        return self.loaded[name]

    def __iter__(self) -> Iterator[str]:
        _import_commands()
        return iter(self.loaded)

    def __len__(self) -> int:
        return sum(1 for _ in self)


@cache
def _import_commands() -> None:
    import_module("dbt_dex.runner.execute")
    package = import_module("dbt_dex.commands")
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        import_module(module.name)
