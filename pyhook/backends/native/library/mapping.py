"""Iterators whose items come from a call: `map` and its kin, and instances with a `__next__`."""

from __future__ import annotations

import itertools
from typing import Any

from ..frontend import callers
from ..specialise import boxing
from ..specialise.builder import Builder
from ..specialise.registry import function, instruction
from ..specialise.values import (
    ITERATORS,
    MUTABLE,
    Boxed,
    Value,
    Virtual,
    is_lazy,
    is_none,
    is_virtual,
)
from . import callbacks, calls, iterators, real_iterators, scans

_CONSUMERS = {
    "GET_ITER", "CALL", "CALL_FUNCTION_EX", "PUSH_NULL", "UNPACK_SEQUENCE", "LIST_EXTEND",
    "STORE_FAST", "CONTAINS_OP",
}  # fmt: skip


@function(map, filter, itertools.filterfalse, itertools.starmap)
def _map(b: Builder, callee: Value, first: Value, /, *others: Value) -> Value | None:
    caller = next((x for x in reversed(b.state.frames) if x.script.is_counted), b.frame)
    is_consumed = caller.script.steps[caller.index + 1].name in _CONSUMERS
    if not is_consumed or not (type(callee) is Boxed or is_virtual(callee, "function", "method")):
        return None
    if (maker := b.callee) is not map and others:
        return None
    # Without this, each turn of a loop would have to keep the cells apart from their variables.
    callee, *sources = boxing.escape(b, callee, first, *others, kinds=("instance", "cell"))
    inner = [iterators.iterate(b, each) for each in sources]
    is_plain = all(is_virtual(each, *ITERATORS) and not is_lazy(each) for each in inner)
    is_plain = is_plain and not any(map(scans.has_real, inner))
    return (
        Virtual("map", callee, *inner, detail=maker)
        if is_plain and not boxing.identities_in(Virtual("tuple", *inner), MUTABLE)
        else None
    )


@function(map, filter)
def _keep(b: Builder, callee: Value, source: Value, /) -> Value | None:
    """One that nothing consumes at once."""
    return real_iterators.make(b, [source], callee)


@instruction("mapped item")
def _mapped_item(b: Builder, maker: Any, callee: Value, *arguments: Value) -> Any:
    if maker is map:
        return calls.dispatch(b, callee, list(arguments), {})
    if maker is itertools.starmap:
        return calls.spread(b, callee, arguments[0], {})
    if b.step.loop_end < 0:  # An item that is left out goes back to the loop's header.
        return None
    if is_none(callee):
        return callbacks.enter(b, callers.keep_true, *arguments) if maker is filter else None
    if type(callee) is Boxed:  # None would stand for the items themselves.
        b.check(b.binary("icmp ne", callee.pointer, b.object(None)), "element")
    keep = callers.keep_if if maker is filter else callers.keep_unless
    return callbacks.enter(b, keep, callee, *arguments)


@instruction("next item")
@function(next)
def _next_item(b: Builder, iterator: Value, /) -> Any:
    return calls.special(b, "__next__", iterator)
