"""Write files whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from dbt_dex.core.errors import DexError


def write_atomically(path: Path, text: str) -> None:
    write_together({path: text})


def write_together(texts: Mapping[Path, str]) -> None:
    """Replace no file until all are on disk, and put the old ones back if one cannot be."""
    drafts = {}
    try:
        with ExitStack() as folders, ExitStack() as undo:
            for path, text in texts.items():
                if path.exists() and not path.is_file():  # a device or a pipe, such as /dev/stdout
                    path.write_text(text, "utf-8")
                    continue
                path.parent.mkdir(parents=True, exist_ok=True)
                folder = tempfile.TemporaryDirectory(dir=path.resolve().parent, prefix=".dex-")
                drafts[path] = Path(folders.enter_context(folder), "draft")
                with drafts[path].open("w", encoding="utf-8", newline="") as file:
                    file.write(text)
                    file.flush()
                    os.fsync(file.fileno())
                with suppress(OSError):  # a new file, or a file system without modes
                    shutil.copymode(path, drafts[path])
            for path, draft in drafts.items():
                real = path.resolve()
                if not real.exists():
                    undo.callback(real.unlink, missing_ok=True)
                elif len(drafts) > 1:
                    undo.callback(os.replace, shutil.copy2(real, draft.with_name("old")), real)
                draft.replace(real)
            undo.pop_all()
    except OSError as error:
        raise unwritable(path, error) from None


def unwritable(path: Path, error: OSError) -> DexError:
    return DexError(
        f"Cannot write {path}: {error.strerror}. Free some space or fix the folder's"
        " permissions. What was there is unchanged."
    )
