"""A graph's backward pass runs once, and Paddle takes its result for a constant."""

from __future__ import annotations

import sys

_ADVICE = "call the undecorated function (`__wrapped__`) for that"


class BackwardCheck:
    """A gradient hook for one output of a graph. It stops a backward pass that would go wrong."""

    __slots__ = ("_used",)

    def __init__(self) -> None:
        self._used = False

    def __call__(self, _gradient: object) -> None:
        # Paddle tells a hook nothing of `create_graph`, but only `paddle.grad` takes it.
        caller = sys._getframe().f_back
        if caller and caller.f_code.co_name == "grad" and caller.f_locals.get("create_graph"):
            raise RuntimeError(f"pyhook: a Paddle graph has no second derivative; {_ADVICE}")
        if self._used:
            raise RuntimeError(f"pyhook: a Paddle graph cannot run backward twice; {_ADVICE}")
        self._used = True
