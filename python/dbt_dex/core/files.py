"""Write files whole or not at all."""

import os
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from dbt_dex.core.errors import DexError


def write_atomically(path: Path, text: str) -> None:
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
        raise unwritable(path, error) from None


def unwritable(path: Path, error: OSError) -> DexError:
    return DexError(
        f"Cannot write {path}: {error.strerror}. Free some space or fix the folder's"
        " permissions. What was there is unchanged."
    )
