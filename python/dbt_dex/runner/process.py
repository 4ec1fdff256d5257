"""How a process that runs commands starts and stops."""

import gc
import logging
import os
import signal
import sys
import threading

CLEANUP_SECONDS = 8
"""Less than the ten that Docker leaves between SIGTERM and SIGKILL."""


def prepare_process() -> None:
    # Importing dbt makes a million long-lived objects. Collecting less often saves a second.
    gc.set_threshold(200_000, 20, 50)
    signal.signal(signal.SIGTERM, _stop)
    signal.signal(signal.SIGINT, _stop)
    logging.raiseExceptions = False  # on a full disk, each line of dbt's log prints a traceback


def _stop(*_: object) -> None:
    """Clean up, but not for long: a driver may retry a failing warehouse without end."""

    def give_up() -> None:
        text = "Stopped without waiting for the warehouse. A later run drops any scratch schema."
        try:
            print(text, file=sys.stderr, flush=True)
        finally:
            os._exit(2)

    timer = threading.Timer(CLEANUP_SECONDS, give_up)
    timer.daemon = True
    timer.start()
    raise KeyboardInterrupt
