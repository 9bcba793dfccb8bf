"""Seeing what happened. What is slow to import here waits until it is used."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from pyhook import _core
from pyhook._observe import log
from pyhook._observe.events import INHERITED_VARIABLE, TRACE_VARIABLE

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from pyhook._observe.explanation import Explanation


def explain(f: object) -> Explanation:
    """The entries of `f`, their guards, and why recent calls missed or fell back.

    The result prints as text, renders in a notebook, and has the same data as attributes.
    """
    return _core.call_under(None, _explain, f)  # `enable` is not offered what this calls


def _explain(f: object) -> Explanation:
    from pyhook._observe import explanation

    return explanation.explain(f)


def trace(path: str | os.PathLike[str]) -> AbstractContextManager[None]:
    """Appends the events of a `with` block to a JSON Lines file, from all threads and workers.

    If the file cannot be written, one warning says so and the block runs all the same.
    """
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(f"path: expected a str or a path, got {type(path).__name__}")
    return _core.call_under(None, _trace, os.fsdecode(path))


def _trace(path: str) -> AbstractContextManager[None]:
    from pyhook._observe.tracing import Trace

    return Trace(path)


def _configure_from_environment() -> None:
    log.configure_from_environment()
    if os.environ.get(TRACE_VARIABLE) or os.environ.get(INHERITED_VARIABLE):
        from pyhook._observe import tracing

        tracing.start_from_environment()


_configure_from_environment()
