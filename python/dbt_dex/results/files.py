"""Where results are cached, and how a versioned JSON file is read."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from dbt_dex.core.errors import DexError
from dbt_dex.core.files import write_atomically
from dbt_dex.core.memo import remembered

FORMAT_VERSION = 1
Stored = TypeVar("Stored")


def cache_folder(root: Path) -> Path:
    """`.dex/`, which git ignores."""
    ignore = root / ".dex" / ".gitignore"
    if not ignore.exists():
        write_atomically(ignore, "*\n")
    return ignore.parent


@remembered
def _validator(shape: type[Stored]) -> Callable[[object], Stored]:
    from pydantic import TypeAdapter

    return TypeAdapter(shape).validate_python


def load(path: Path, shape: type[Stored], remedy: str) -> Stored | None:
    """The file checked against `shape`, or None if there is none. `remedy` is for a damaged one."""
    if not path.exists():
        return None
    from pydantic import ValidationError

    try:
        document = json.loads(path.read_bytes())
        version = document["format_version"]
        if version > FORMAT_VERSION:
            raise DexError(
                f"{path} has format {version}, from a newer dbt-dex than this one, which reads"
                f" format {FORMAT_VERSION}. Upgrade dbt-dex. The file was left as it is."
            )
        return _validator(shape)(document)
    except OSError as error:
        raise DexError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from None
    except json.JSONDecodeError as error:
        damage = f"it is not JSON at line {error.lineno}"
    except ValidationError as error:
        damage = f"`{'.'.join(map(str, error.errors()[0]['loc']))}` is missing or of the wrong type"
    except (ValueError, LookupError, TypeError, RecursionError):
        damage = "it is not JSON with a numeric `format_version`"
    raise DexError(f"{path} is damaged: {damage}. It was left as it is. {remedy}")
