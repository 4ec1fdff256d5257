"""The variables that a project sets, and those that its Jinja reads."""

import hashlib
import os
import re
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from dbt_dex.core.memo import remembered

_CALL = re.compile(r"""\b(var|env_var)\s*\(\s*(?:\\?['"]([^'"\\]+)\\?['"]\s*[,)])?""")
_REQUIRED_VARIABLE = re.compile(r"""env_var\(\s*\\?['"]+(\w+)\\?['"]+\s*\)[\s)]*(?:\|\s*(\w+))?""")
_FIT_FOR = {"as_bool": "True", "as_number": "1", "int": "1", "float": "1"}
_calls = remembered(_CALL.findall)
_loaded = remembered(yaml.safe_load)


def names_read(text: str) -> set[str]:
    """Such as `var days` and `env_var HOME`. A name that is computed is `*`."""
    return {f"{function} {name or '*'}" for function, name in _calls(text)}


def made_up_values(texts: Iterable[str]) -> dict[str, str]:
    """For each `env_var` that has no default, a value with which dbt can read these texts."""
    values: dict[str, str] = {}
    for text in texts:
        for name, conversion in _REQUIRED_VARIABLE.findall(text):
            if name not in values or conversion in _FIT_FOR:
                values[name] = _FIT_FOR.get(conversion, f"unset_{name.lower()}")
    return values


class Variables:
    """A project's variables, as dbt ranks them. `given` are those of `--vars`."""

    def __init__(self, root: Path, given: Mapping[str, Any]) -> None:
        settings = _yaml(root / "dbt_project.yml")
        installed = root / str(settings.get("packages-install-path") or "dbt_packages")
        packages = map(_yaml, sorted(installed.glob("*/dbt_project.yml")))
        self._root, self._given, self._settings = root, given, settings
        self._own = settings.get("vars") or _yaml(root / "vars.yml").get("vars") or {}
        self._defaults = {each.get("name"): each.get("vars") or {} for each in packages}
        self._packages = {settings.get("name"), *self._defaults}

    def of(self, package: str) -> Mapping[str, Any]:
        defaults = self._defaults.get(package, {})
        scopes = (self._given, self._own.get(package), self._own, defaults.get(package), defaults)
        return ChainMap(*(scope for scope in scopes if isinstance(scope, dict)))

    def is_read_in_settings(self, name: str) -> bool:
        """Whether dbt_project.yml or the value of another variable reads it."""
        texts = map(repr, (self._settings, self._own, self._defaults, self._given))
        return any(f"var {name}" in names_read(text) for text in texts)

    def model_files(self) -> Iterator[str]:
        """Their texts, also of the disabled models, which a manifest's nodes lack."""
        for folder in self._settings.get("model-paths") or ["models"]:
            for path in (self._root / str(folder)).rglob("*"):
                if path.suffix in (".sql", ".yml", ".yaml") and path.is_file():
                    yield path.read_text("utf-8", errors="replace")

    def digests(self, package: str) -> dict[str, str]:
        scope = self.of(package)

        def parts(name: str, seen: tuple[str, ...]) -> Iterator[object]:
            function, _, key = name.partition(" ")
            yield (value := scope.get(key) if function == "var" else os.environ.get(key))
            for inner in sorted(names_read(str(value)) - {*seen}):
                yield from parts(inner, (*seen, inner))

        names = (f"var {key}" for key in scope if key not in (*self._packages, "dex"))
        return {name: value_digest(list(parts(name, ()))) for name in names}


def _yaml(path: Path) -> dict[str, Any]:
    return (_loaded(path.read_bytes()) if path.is_file() else None) or {}


def value_digest(value: object) -> str:
    return hashlib.sha256(yaml.safe_dump(value).encode()).hexdigest()[:16]
