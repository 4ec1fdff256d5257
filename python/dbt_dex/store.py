"""Results as versioned, sorted JSON under `.dex/`, one folder for each target."""

import json
import os
import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import quote

from dbt_dex.errors import DexError
from dbt_dex.run import Site

FORMAT_VERSION = 1


def cache_folder(root: Path) -> Path:
    """`.dex/`, which git ignores."""
    ignore = root / ".dex" / ".gitignore"
    if not ignore.exists():
        write_atomically(ignore, "*\n")
    return ignore.parent


def cache_path(site: Site, name: str) -> Path:
    return site.root / ".dex" / quote(site.target or "default", safe="") / f"{name}.json"


def save(site: Site, path: Path, data: dict[str, Any]) -> None:
    site.dex._check_output(data, data)
    site.refuse_secrets(data)
    cache_folder(site.root)
    document = {"format_version": FORMAT_VERSION, **data}
    write_atomically(path, json.dumps(document, indent=1, sort_keys=True) + "\n")


def write_atomically(path: Path, text: str) -> None:
    """Replace the file whole or not at all."""
    try:
        if path.exists() and not path.is_file():  # a device or a pipe, such as /dev/stdout
            path.write_text(text, "utf-8")
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".dex-") as folder:
            draft = Path(folder, "draft")
            with draft.open("w", encoding="utf-8", newline="") as file:
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path.resolve())
    except OSError as error:
        raise DexError(
            f"Cannot write {path}: {error.strerror}. Free some space or fix the folder's"
            " permissions. What was there is unchanged."
        ) from None
