"""The errors that users see. Each message names the cause and the fix."""

TIMED_OUT = "no answer within `statement_timeout`"
"""The kind of QueryError for a statement that was cancelled as too slow."""


class DexError(Exception):
    """The command cannot run. The CLI exits with 2."""


class QueryError(Exception):
    """One statement failed. The message is the error's kind, since its text can quote a cell."""


class CompileError(Exception):
    """dbt cannot compile one node. The run goes on without it."""


class JinjaWrites(CompileError):
    """A node's Jinja would itself send a statement that is no SELECT."""


class NeedsWarehouse(CompileError):
    """With `no_data`, a node's Jinja asks for the warehouse or for an unset variable."""


class OverCap(DexError):
    """A statement would pass `max_bytes`. It ends the command, but for `Run.within_cap`."""


class NoScratch(DexError):
    """Scratch space may not or cannot be made on this target."""
