"""The process that holds the parsed project, and runs the server's commands one at a time.

dbt keeps global state and may print, so it stays out of the server. The two speak in lines of
JSON: dbt's flags, then a request for each command. Progress comes back, then a report or an error.

The end of the input is a Ctrl-C: the command drops its scratch space, and the process ends. That is
how a call is cancelled, and what happens when the server is killed.
"""

import json
import os
import signal
import sys
import threading
from collections.abc import Iterable
from contextlib import closing, suppress
from queue import SimpleQueue

from dbt_dex import api
from dbt_dex.core.progress import listeners
from dbt_dex.runner.process import prepare_process


def _read(lines: Iterable[str], requests: SimpleQueue[str]) -> None:
    for line in lines:
        requests.put(line)
    if sys.platform == "win32":
        signal.raise_signal(signal.SIGINT)
    else:  # only this wakes the main thread where it waits
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
    requests.put("")


def _reply(session: api.Session, command: str, options: dict[str, object]) -> dict[str, object]:
    try:
        return {"report": vars(session.run(command, from_source=True, **options))}
    except api.Incomplete as stopped:
        return {"report": vars(stopped.report)}
    except api.DexError as error:
        return {"error": str(error)}


def main() -> None:
    prepare_process()
    lines, replies = (os.fdopen(os.dup(fd), mode) for fd, mode in enumerate("rw"))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    requests, lock = SimpleQueue[str](), threading.Lock()

    def send(message: dict[str, object]) -> None:
        with lock, suppress(OSError):  # the server has gone, and the interrupt is on its way
            print(json.dumps(message), file=replies, flush=True)

    def show(text: str, step: int, of: int | None) -> None:
        send({"progress": f"{text} ({step} of {of})" if of else text})

    listeners.append(show)
    with suppress(KeyboardInterrupt), closing(api.Session(**json.loads(next(lines)))) as session:
        threading.Thread(target=_read, args=[lines, requests], daemon=True).start()
        for request in iter(requests.get, ""):
            send(_reply(session, **json.loads(request)))


if __name__ == "__main__":
    main()
