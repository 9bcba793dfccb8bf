"""Iterators whose items come from a call: `map`, and instances with a `__next__`."""

from __future__ import annotations

from typing import Any

from ..specialise import boxing
from ..specialise.builder import Builder
from ..specialise.registry import function, instruction
from ..specialise.values import ITERATORS, MUTABLE, Boxed, Value, Virtual, is_virtual
from . import calls, iterators, scans


@function(map)
def _map(b: Builder, callee: Value, first: Value, /, *others: Value) -> Value | None:
    is_consumed = b.frame.script.steps[b.frame.index + 1].name in ("GET_ITER", "CALL")
    if not is_consumed or not (type(callee) is Boxed or is_virtual(callee, "function", "method")):
        return None
    # Without this, each turn of a loop would have to keep the cells apart from their variables.
    callee, *sources = boxing.escape(b, callee, first, *others, kinds=("instance", "cell"))
    inner = [iterators.iterate(b, each) for each in sources]
    is_plain = all(
        is_virtual(each, *ITERATORS) and not is_virtual(each, "generator", "suspended", "map")
        for each in inner
    )
    is_plain = is_plain and not any(map(scans.has_real, inner))
    return (
        Virtual("map", callee, *inner)
        if is_plain and not boxing.identities_in(Virtual("tuple", *inner), MUTABLE)
        else None
    )


@instruction("mapped item")
def _mapped_item(b: Builder, callee: Value, *arguments: Value) -> Any:
    return calls.dispatch(b, callee, list(arguments), {})


@instruction("next item")
@function(next)
def _next_item(b: Builder, iterator: Value, /) -> Any:
    return calls.special(b, "__next__", iterator)
