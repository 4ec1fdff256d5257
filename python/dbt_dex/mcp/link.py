"""The server's end of the pipes to its worker, which mcp/worker.py describes."""

import json
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress

import anyio
from anyio.abc import Process
from anyio.streams.buffered import BufferedByteReceiveStream

from dbt_dex.core.errors import DexError
from dbt_dex.runner.output import Report
from dbt_dex.runner.process import CLEANUP_SECONDS

_PROGRAM = [sys.executable, "-P", "-m", "dbt_dex.mcp.worker"]
_GONE = (anyio.IncompleteRead, anyio.BrokenResourceError, anyio.ClosedResourceError, OSError)


class WorkerLink:
    """Starts a worker when one is needed: at the first call, and after a cancelled one."""

    def __init__(self, dbt_flags: Mapping[str, object]) -> None:
        self._flags = dbt_flags
        self._process: Process | None = None

    async def run(self, command: str, options: object, show: Callable[[str], None]) -> Report:
        try:
            reply = await self._ask({"command": command, "options": options}, show)
        except BaseException as error:
            await self.stop()
            if not isinstance(error, _GONE):
                raise
            raise DexError(
                f"The process that ran `{command}` ended without a result, as when memory runs"
                " out. The server's log may say why. Call it again, or select less."
            ) from None
        if isinstance(reply, str):
            raise DexError(reply)
        return reply

    async def stop(self) -> None:
        """Wait until the worker has cleaned up, so that the next one meets no lock."""
        process, self._process = self._process, None
        if not (process and process.stdin and process.stdout):
            return
        with anyio.move_on_after(CLEANUP_SECONDS + 2, shield=True), suppress(*_GONE):
            await process.stdin.aclose()
            async for _ in process.stdout:  # or a full pipe would hold it up
                pass
            await process.wait()
        with anyio.CancelScope(shield=True):
            with suppress(ProcessLookupError):
                process.kill()
            await process.aclose()

    async def _ask(self, request: object, show: Callable[[str], None]) -> Report | str:
        messages = [request]
        if self._process and self._process.returncode is not None:
            await self.stop()
        if not self._process:
            # In a session of its own, since a client ends the server's before a cleanup could.
            self._process = await anyio.open_process(_PROGRAM, stderr=None, start_new_session=True)
            messages.insert(0, self._flags)
        assert self._process.stdin and self._process.stdout
        await self._process.stdin.send("".join(f"{json.dumps(m)}\n" for m in messages).encode())
        lines = BufferedByteReceiveStream(self._process.stdout)
        while "progress" in (reply := json.loads(await lines.receive_until(b"\n", sys.maxsize))):
            show(reply["progress"])
        return Report(**reply["report"]) if "report" in reply else str(reply["error"])
