"""Progress on stderr: a bar with the time left on a terminal, and a few plain lines elsewhere."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

HEARTBEAT_SECONDS = 30.0
"""Often enough that neither a reader nor a CI job takes a long phase for a hang."""
Show = Callable[[str, int, int | None], None]
_shown: list[Show] = []
listeners: list[Show] = []
"""These hear of every step, whatever stderr shows."""


def progress(message: str, step: int = 1, of: int | None = None) -> None:
    """Say what is being done: step `step` of `of`, where that is known."""
    text = "".join(c if c.isprintable() else " " for c in message)
    for show in (_shown[-1] if _shown else line, *listeners):
        show(text, step, of)


def line(text: str, step: int = 1, of: int | None = None) -> None:
    sys.stderr.write(f"dex: {text}\n")


@contextmanager
def showing(quiet: bool) -> Iterator[None]:
    with _bar() if sys.stderr.isatty() and not quiet else _lines(quiet) as show:
        _shown.append(show)
        try:
            yield
        finally:
            _shown.remove(show)


@contextmanager
def _lines(quiet: bool) -> Iterator[Show]:
    """A line when a phase starts, and the latest step now and then. A phase is a first word."""
    if quiet:
        yield lambda *_: None
        return
    phases, latest, ended = set[str](), "", threading.Event()

    def show(text: str, step: int, of: int | None) -> None:
        nonlocal latest
        latest, phase = text, text.partition(" ")[0]
        if phase not in phases or (of and step == 1):
            phases.add(phase)
            line(text)

    def beat() -> None:
        while not ended.wait(HEARTBEAT_SECONDS):
            line(f"still working: {latest}" if latest else "still working")

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield show
    finally:
        ended.set()


@contextmanager
def _bar() -> Iterator[Show]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    columns = BarColumn(20), TimeRemainingColumn(), TextColumn("{task.description}", markup=False)
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    lock = threading.Lock()

    def show(text: str, step: int, of: int | None) -> None:
        with lock:
            if bar.tasks and bar.tasks[0].total != of:  # another stage, with its own pace
                bar.remove_task(bar.tasks[0].id)
            task = bar.tasks[0].id if bar.tasks else bar.add_task(text, total=of)
            bar.update(task, description=text, completed=step - 1)

    with bar:
        yield show
