"""Answers that are kept from one command to the next.

Each is filed under all that it depends on, such as the whole text of a query. So none can go
stale, and nothing has to notice an edit: the edited text is another key. A file, a variable or the
warehouse must be read by the caller, and be part of the key.
"""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Generic, ParamSpec, TypeVar

Given = ParamSpec("Given")
Answer = TypeVar("Answer")

COMMANDS_KEPT = 6
"""An answer that so many commands in a row have not used is dropped."""
_forgetters: list[Callable[[int], None]] = []


class Memo(Generic[Answer]):
    """Answers by key. It starts afresh when it holds `most` of them."""

    def __init__(self, most: int = 100_000) -> None:
        self._most = most
        self._answers: dict[Hashable, tuple[Answer, int]] = {}
        """Each with the number of the last command that used it."""
        self._command = 0
        _forgetters.append(self._forget)

    def get(self, key: Hashable, make: Callable[[], Answer]) -> Answer:
        found = self._answers.get(key)
        if found and found[1] == self._command:
            return found[0]
        answer = found[0] if found else make()
        if len(self._answers) >= self._most:
            self._answers = {}
        self._answers[key] = answer, self._command
        return answer

    def _forget(self, kept: int) -> None:
        self._command += 1
        for key, (_, used) in self._answers.copy().items():
            if used < self._command - kept:
                self._answers.pop(key, None)


def remembered(function: Callable[Given, Answer], most: int = 100_000) -> Callable[Given, Answer]:
    """For a function of its arguments alone, whose answer no caller changes."""
    memo = Memo[Answer](most)

    @wraps(function)
    def recall(*given: Given.args, **named: Given.kwargs) -> Answer:
        return memo.get((given, *named.items()), lambda: function(*given, **named))

    return recall


def remembered_tree(function: Callable[Given, Answer]) -> Callable[Given, Answer]:
    """The same for syntax trees, which are large."""
    return remembered(function, 4096)


def forget(kept: int = COMMANDS_KEPT) -> None:
    """A command has ended. Drop what none of the last `kept` has used."""
    for each in _forgetters:
        each(kept)
