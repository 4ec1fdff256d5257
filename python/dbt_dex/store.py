"""Results as versioned, sorted JSON under `.dex/`, one folder for each target."""

import json
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

from typing_extensions import TypedDict

from dbt_dex.errors import DexError
from dbt_dex.run import Site, progress

FORMAT_VERSION = 1
Stored = TypeVar("Stored")


def cache_folder(root: Path) -> Path:
    """`.dex/`, which git ignores."""
    ignore = root / ".dex" / ".gitignore"
    if not ignore.exists():
        write_atomically(ignore, "*\n")
    return ignore.parent


def cache_path(site: Site, name: str) -> Path:
    return site.root / ".dex" / quote(site.target or "default", safe="") / f"{name}.json"


@contextmanager
def locked(site: Site, name: str) -> Iterator[None]:
    """Make a second run wait from its read of a stored file to its write, so neither is lost."""
    from filelock import FileLock, Timeout

    path = cache_path(site, name).with_suffix(".lock")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(path)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            progress(f"waiting for another run of `{name}` on this target")
            lock.acquire()
    except OSError as error:
        raise _unwritable(path, error) from None
    try:
        yield
    finally:
        lock.release()


def save(site: Site, path: Path, data: Mapping[str, Any]) -> None:
    site.dex._check_output(data, data)
    site.refuse_secrets(data)
    cache_folder(site.root)
    document = {"format_version": FORMAT_VERSION, **data}
    write_atomically(path, json.dumps(document, indent=1, sort_keys=True) + "\n")


class ByModel(TypedDict):
    models: list[dict[str, Any]]


def load_models(site: Site, name: str) -> list[dict[str, Any]]:
    """The stored results of a command that works model by model, for the models that remain."""
    found = load(cache_path(site, name), ByModel, "Delete it and run the command again.")
    return [m for m in found["models"] if m.get("node") in site.project.nodes] if found else []


def update(
    site: Site,
    name: str,
    models: list[dict[str, Any]],
    merge: Callable[[dict[str, Any], dict[str, Any]], dict[str, Any]] = lambda old, new: new,
) -> None:
    """Store these models' results. `merge` says what becomes of one that is already there."""
    with locked(site, name):
        merged = {model["node"]: model for model in load_models(site, name)}
        for model in models:
            old = merged.get(model["node"])
            merged[model["node"]] = merge(old, model) if old else model
        save(site, cache_path(site, name), {"models": [merged[node] for node in sorted(merged)]})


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


def write_atomically(path: Path, text: str) -> None:
    """Replace the file whole or not at all."""
    write_together({path: text})


def write_together(texts: Mapping[Path, str]) -> None:
    """Replace no file until all are on disk, so that a full disk leaves no mix of old and new."""
    drafts = {}
    try:
        with ExitStack() as stack:
            for path, text in texts.items():
                if path.exists() and not path.is_file():  # a device or a pipe, such as /dev/stdout
                    path.write_text(text, "utf-8")
                    continue
                path.parent.mkdir(parents=True, exist_ok=True)
                folder = tempfile.TemporaryDirectory(dir=path.parent, prefix=".dex-")
                drafts[path] = Path(stack.enter_context(folder), "draft")
                with drafts[path].open("w", encoding="utf-8", newline="") as file:
                    file.write(text)
                    file.flush()
                    os.fsync(file.fileno())
            for path, draft in drafts.items():
                draft.replace(path.resolve())
    except OSError as error:
        raise _unwritable(path, error) from None


def _unwritable(path: Path, error: OSError) -> DexError:
    return DexError(
        f"Cannot write {path}: {error.strerror}. Free some space or fix the folder's"
        " permissions. What was there is unchanged."
    )
