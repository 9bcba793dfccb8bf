"""The exceptions that Python code raises. `Fallback` and `GuardMismatch` come from C++."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any


class CompileError(Exception):
    """Compiling failed, and `fallback=False` forbids the interpreter."""

    __module__ = "pyhook"


class Refusal(Exception):
    """A back end cannot compile this call.

    Calls that pass `guards` are interpreted from then on; without any, calls with the same kinds
    of argument are. With `retry`, the next call is offered again.
    """

    __module__ = "pyhook.compiler"
    kind = "refused"  # as a trace names it

    def __init__(
        self, reason: str, *, guards: Sequence[Any] | None = None, retry: bool = False
    ) -> None:
        super().__init__(reason)
        self.guards = guards
        self.retry = retry


class CannotGuard(Refusal):
    """No guards can be inferred that would make an entry safe."""

    __module__ = "pyhook"
    kind = "cannot_guard"


class MissingLibrary(Refusal):
    """The chosen back end's library is not installed."""

    kind = "missing_library"


class BadAnswer(Exception):
    """A mistake in what a compiler answers. It reaches the caller, whatever `fallback` is."""


class AnswerTypeError(BadAnswer, TypeError):
    pass


class AnswerValueError(BadAnswer, ValueError):
    pass


def type_name(value: object) -> str:
    return type(value).__name__
