"""Give a function what its parameters' types ask for, and nothing else."""

import inspect
from collections.abc import Callable
from types import NoneType
from typing import Any, TypeVar, get_args

Made = TypeVar("Made")


class Wiring:
    """`given` holds what a backend provides. Any other class is built, once, in the same way."""

    def __init__(self, given: dict[object, object]) -> None:
        self._given = given

    def call(self, function: Callable[..., Made], **arguments: object) -> Made:
        for name, parameter in inspect.signature(function, eval_str=True).parameters.items():
            if name not in arguments and parameter.default is parameter.empty:
                arguments[name] = self._provide(parameter.annotation)
        return function(**arguments)

    def _provide(self, wanted: Any) -> object:
        if NoneType in get_args(wanted):  # `Warehouse | None`, in a command that can do without
            return self._given[get_args(wanted)[0]]
        if wanted not in self._given:
            self._given[wanted] = self.call(wanted)
        assert self._given[wanted] is not None, f"this backend has no {wanted.__name__}"
        return self._given[wanted]
