"""Keeps a fault in the compiler from the program."""

from __future__ import annotations

import functools
import logging
import sys
import traceback
from collections.abc import Callable
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

_COMPILERS_OWN = sys.stdlib_module_names | {"pyhook", "llvmlite", "numba", "numpy", "scipy"}
_logged: set[tuple[type, object]] = set()


def is_programs(error: Exception) -> bool:
    """The compiler runs none of the program's code, so any in the traceback is a signal handler."""
    return any(
        str(frame.f_globals.get("__name__")).partition(".")[0] not in _COMPILERS_OWN
        for frame, _ in traceback.walk_tb(error.__traceback__)
    )


def log(error: Exception) -> None:
    """Once for each place in the compiler."""
    *_, (frame, line) = traceback.walk_tb(error.__traceback__)
    if (key := (type(error), (frame.f_code, line))) not in _logged:
        _logged.add(key)
        logging.getLogger("pyhook").warning(
            "the native compiler has failed in %s, so some code is interpreted: %r",
            frame.f_code.co_qualname,
            error,
        )


def contained(answer: object = None) -> Callable[[F], F]:
    """For a method of a unit that the run-time calls. After a fault, it gives this answer."""

    def decorate(method: F) -> F:
        @functools.wraps(method)
        def call(self: Any, *arguments: Any) -> Any:
            try:
                return method(self, *arguments)
            except Exception as error:
                if self.settings.is_strict or is_programs(error):
                    raise
                log(error)
                return answer

        return cast(F, call)

    return decorate
