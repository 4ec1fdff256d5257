"""Results as versioned, sorted JSON under `.dex/`, one folder for each target."""

import json
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

from typing_extensions import TypedDict

from dbt_dex.core.errors import DexError
from dbt_dex.core.files import unwritable, write_atomically
from dbt_dex.core.progress import progress
from dbt_dex.core.workspace import Workspace

FORMAT_VERSION = 1
Stored = TypeVar("Stored")
Model = dict[str, Any]


class ByModel(TypedDict):
    models: list[Model]


@dataclass(frozen=True)
class Store:
    workspace: Workspace

    def path(self, name: str) -> Path:
        target = quote(self.workspace.target or "default", safe="")
        return self.workspace.root / ".dex" / target / f"{name}.json"

    @contextmanager
    def locked(self, name: str) -> Iterator[None]:
        """Make a second run wait from its read of a file to its write, so that neither is lost."""
        from filelock import FileLock, Timeout

        path = self.path(name).with_suffix(".lock")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            lock = FileLock(path)
            try:
                lock.acquire(blocking=False)
            except Timeout:
                progress(f"waiting for another run of `{name}` on this target")
                lock.acquire()
        except OSError as error:
            raise unwritable(path, error) from None
        try:
            yield
        finally:
            lock.release()

    def save(self, path: Path, data: Mapping[str, Any]) -> None:
        self.workspace.vet(data)
        cache_folder(self.workspace.root)
        document = {"format_version": FORMAT_VERSION, **data}
        write_atomically(path, json.dumps(document, indent=1, sort_keys=True) + "\n")

    def models(self, name: str, existing: Container[str]) -> dict[str, Model]:
        """The stored results of a command that works model by model, for the nodes that remain."""
        found = load(self.path(name), ByModel, "Delete it and run the command again.")
        return {m["node"]: m for m in found["models"] if m.get("node") in existing} if found else {}

    def update(
        self,
        name: str,
        existing: Container[str],
        models: list[Model],
        merge: Callable[[Model, Model], Model] = lambda old, new: new,
    ) -> None:
        """Store these models' results. `merge` says what becomes of one that is already there."""
        with self.locked(name):
            merged = self.models(name, existing)
            for model in models:
                old = merged.get(model["node"])
                merged[model["node"]] = merge(old, model) if old else model
            self.save(self.path(name), {"models": [merged[node] for node in sorted(merged)]})


def cache_folder(root: Path) -> Path:
    """`.dex/`, which git ignores."""
    ignore = root / ".dex" / ".gitignore"
    if not ignore.exists():
        write_atomically(ignore, "*\n")
    return ignore.parent


def load(path: Path, shape: type[Stored], remedy: str) -> Stored | None:
    """The file checked against `shape`, or None if there is none. `remedy` is for a damaged one."""
    if not path.exists():
        return None
    from pydantic import TypeAdapter, ValidationError

    try:
        document = json.loads(path.read_bytes())
        version = document["format_version"]
        if version > FORMAT_VERSION:
            raise DexError(
                f"{path} has format {version}, from a newer dbt-dex than this one, which reads"
                f" format {FORMAT_VERSION}. Upgrade dbt-dex. The file was left as it is."
            )
        return TypeAdapter(shape).validate_python(document)
    except OSError as error:
        raise DexError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from None
    except json.JSONDecodeError as error:
        damage = f"it is not JSON at line {error.lineno}"
    except ValidationError as error:
        damage = f"`{'.'.join(map(str, error.errors()[0]['loc']))}` is missing or of the wrong type"
    except (ValueError, LookupError, TypeError, RecursionError):
        damage = "it is not JSON with a numeric `format_version`"
    raise DexError(f"{path} is damaged: {damage}. It was left as it is. {remedy}")
