"""What a front door says about an exception that nothing expected."""

import os
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dbt_dex.core.errors import DexError


@contextmanager
def explained() -> Iterator[None]:
    """Turn a crash into a DexError with its kind and place. Its text can quote a cell."""
    try:
        yield
    except Exception as error:
        if isinstance(error, DexError) or os.environ.get("DEX_TRACEBACK"):
            raise
        here, frames = Path(__file__).parents[1], traceback.extract_tb(error.__traceback__)
        last = [frame for frame in frames if Path(frame.filename).is_relative_to(here)][-1]
        raise DexError(
            f"dbt-dex stopped on an unexpected {type(error).__name__} at"
            f" {Path(last.filename).relative_to(here).as_posix()}:{last.lineno}. Please report"
            " this as a bug. DEX_TRACEBACK=1 shows the details, which may quote your data."
        ) from None
