"""Turns on logs and traces. Their slow imports are put off until they are used."""

import os
from contextlib import AbstractContextManager

from pyhook import _core
from pyhook._diagnostics import log
from pyhook._diagnostics.events import INHERITED_VARIABLE, TRACE_VARIABLE
from pyhook._process.environment import SWITCHES, WholeNumbers, setting, switched_on


def trace(path: str | os.PathLike[str]) -> AbstractContextManager[None]:
    """Appends the events of a `with` block to a JSON Lines file, from all threads and workers.

    If the file cannot be written, one warning says so and the block runs all the same.
    """
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(f"path: expected a str or a path, got {type(path).__name__}")
    return _core.call_under(None, _trace, os.fsdecode(path))


def _trace(path: str) -> AbstractContextManager[None]:
    from pyhook._diagnostics.tracing import TraceBlock

    return TraceBlock(path)


def configure_from_environment() -> None:
    for variable in SWITCHES:  # A bad value is refused now, and not in the middle of a call.
        switched_on(variable)
    setting("PYHOOK_THREADS", WholeNumbers(), "a whole number")
    log.configure_from_environment()
    if os.environ.get(TRACE_VARIABLE) or os.environ.get(INHERITED_VARIABLE):
        from pyhook._diagnostics import tracing

        tracing.start_from_environment()
