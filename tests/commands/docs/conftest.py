import contextlib
import os
import shlex
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture
def served():
    return _served


@contextlib.contextmanager
def _served(command):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    dbt = Path(sys.executable).with_name("dbt")
    program, *rest = shlex.split(command)
    words = [dbt, *rest, "--no-browser", "--host=127.0.0.1", f"--port={port}"]
    words = words if program == "dbt" else [sys.executable, *rest, str(port)]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            for _ in range(600):
                assert server.poll() is None, f"`{command}` stopped"
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/"
        finally:
            server.terminate()


@pytest.fixture
def page():
    """A tab that lists its requests, and lets none leave the loopback."""
    chromium = shutil.which(os.getenv("DEX_CHROMIUM", "chromium"))
    assert chromium, "This test needs `chromium` on PATH, or its path in DEX_CHROMIUM."
    root = hasattr(os, "geteuid") and os.geteuid() == 0
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=CHROMIUM_FLAGS, chromium_sandbox=not root
        )
        tab = browser.new_page()
        tab.asked, errors = [], []
        tab.on("request", lambda request: tab.asked.append(request.url))
        tab.on("pageerror", lambda error: errors.append(error))
        tab.route(
            lambda url: not url.startswith(("http://127.0.0.1:", "file:")), lambda r: r.abort()
        )
        yield tab
        browser.close()
    assert not errors
