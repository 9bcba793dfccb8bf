"""Seeing what happened. What is slow to import here waits until it is used."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pyhook import _core
from pyhook._observe import log

if TYPE_CHECKING:
    from pyhook._observe.explanation import Explanation


def explain(f: object) -> Explanation:
    """The entries of `f`, their guards, and why recent calls missed or fell back.

    The result prints as text, renders in a notebook, and has the same data as attributes.
    """
    return _core.call_under(None, _explain, f)  # `enable` is not offered what this calls


def _explain(f: object) -> Explanation:
    from pyhook._observe import explanation

    return explanation.explain(f)


def trace(path: str) -> None:
    raise NotImplementedError


log.configure_from_environment()
