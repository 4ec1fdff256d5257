"""Child processes that end when this one does, also when it is killed outright."""

import os
import pkgutil
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from dbt_dex.core.git import outside_hooks

DBT = "dbt.cli.main:cli"
_PROGRAM = "program"


@contextmanager
def started(entry: str, *words: str, stderr: int | None = None) -> Iterator[subprocess.Popen[str]]:
    """Call `module:function` in a new Python, with `words` as its command line."""
    command = [sys.executable, "-P", "-m", __name__, entry, *words]
    pipe = subprocess.PIPE
    environment = outside_hooks()  # `dbt deps` runs git
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=stderr, text=True, env=environment
    ) as child:
        try:
            yield child
            child.wait()
        except BaseException:
            assert child.stdin
            child.stdin.close()  # so that it takes a program of its own with it
            with suppress(subprocess.TimeoutExpired):
                child.wait(2)
            child.kill()
            child.wait()
            raise


def run_dbt(*words: str) -> tuple[int, str]:
    """The exit code of a dbt command, and all that it printed."""
    return _run(DBT, *words)


def run_program(*words: str) -> tuple[int, str]:
    """The same for a program, which a small Python watches over."""
    return _run(_PROGRAM, *words)


def _run(entry: str, *words: str) -> tuple[int, str]:
    with started(entry, *words, stderr=subprocess.STDOUT) as child:
        said = "".join(child.stdout or [])
    return child.returncode, said


def _end_with_parent(lifeline: int, program: subprocess.Popen[Any] | None) -> None:
    os.read(lifeline, 1)  # returns when the parent's end of the pipe closes
    if program:
        program.kill()
        program.wait()
    os._exit(1)


if __name__ == "__main__":
    _entry, _lifeline = sys.argv.pop(1), os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    _program = subprocess.Popen(sys.argv[1:]) if _entry == _PROGRAM else None
    threading.Thread(target=_end_with_parent, args=[_lifeline, _program], daemon=True).start()
    if _program:
        sys.exit(_program.wait())
    pkgutil.resolve_name(_entry)()
