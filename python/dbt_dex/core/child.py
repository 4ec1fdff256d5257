"""Child processes that end when this one does, also when it is killed outright."""

import os
import pkgutil
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

DBT = "dbt.cli.main:cli"


@contextmanager
def started(entry: str, *words: str, stderr: int | None = None) -> Iterator[subprocess.Popen[str]]:
    """Call `module:function` in a new Python, with `words` as its command line."""
    command = [sys.executable, "-P", "-m", __name__, entry, *words]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=stderr, text=True) as child:
        try:
            yield child
            child.wait()
        except BaseException:
            child.kill()
            child.wait()
            raise


def run_dbt(*words: str) -> tuple[int, str]:
    """The exit code of a dbt command, and all that it printed."""
    with started(DBT, *words, stderr=subprocess.STDOUT) as child:
        said = "".join(child.stdout or [])
    return child.returncode, said


def _end_with_parent(lifeline: int) -> None:
    os.read(lifeline, 1)  # returns when the parent's end of the pipe closes
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, args=[os.dup(0)], daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    pkgutil.resolve_name(sys.argv.pop(1))()
