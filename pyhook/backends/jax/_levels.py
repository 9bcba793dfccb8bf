"""Hides a trace from libraries that let state be changed only at the level where it was made."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, cast

from jax._src import core

from pyhook import guards as g
from pyhook.compiler import CallExpr, Refusal


@contextlib.contextmanager
def at_the_level_of(caller: Any) -> Iterator[None]:
    """JAX's public token for the current trace compares as that of the `caller`, as NNX asks.

    No other thread may be running.
    """
    token, current = core.OpaqueTraceState, core.trace_ctx.trace
    original = token.__init__

    def initialize(self: object, reference: object) -> None:
        original(self, caller._weakref if reference is current._weakref else reference)

    token.__init__ = initialize
    try:
        yield
    finally:
        token.__init__ = original


def is_token(value: object) -> bool:
    return type(value) is core.OpaqueTraceState


def token_maker(token: Any) -> Callable[[], object]:
    """What makes a new token like one that a trace has handed back. The trace has ended."""
    if token != core.get_opaque_trace_state():
        raise Refusal("keeps an object that belongs to a transformation within the call")
    return cast("Callable[[], object]", core.get_opaque_trace_state)


def level_guard() -> g.GuardNode:
    """Under a transformation, such a library raises instead of writing."""
    call = CallExpr(core.trace_state_clean, label="whether no transformation is running")
    return g.GuardNode(g.ValueMatchGuard(core.trace_state_clean()), [call])
