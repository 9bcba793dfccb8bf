"""Iterators over every index of a shape: `np.ndindex`, `np.ndenumerate` and `.flat`."""

from __future__ import annotations

from collections.abc import Sequence

from pyhook.compiler import Refusal

from .. import _kinds as k
from . import casts, words
from .arrays import Strided
from .emitter import Emitter
from .sites import Attempt
from .words import WORD, Part, Value, boolean, group, integer

FORMS = ("ndindex", "ndenumerate", "flat")


def over_shape(e: Emitter, text: str, function: Value, arguments: Sequence[Value]) -> Value:
    is_packed = len(arguments) == 1 and arguments[0].is_group("tuple")
    given = arguments[0].items if is_packed else arguments
    if not all(each.is_number("iu") for each in given):
        raise Refusal("this call of ndindex cannot be compiled")
    attempt = Attempt(e, text, function, *arguments)
    sizes = [casts.as_index(attempt, each) for each in given]
    for size in sizes:
        attempt.give_up_if(e.builder.icmp_signed("<", size, WORD(0)))
    return _start(e, "ndindex", words.NONE, sizes)


def over_array(e: Emitter, form: str, array: Value) -> Value:
    if not isinstance(array.kind, k.Array):
        raise Refusal(f"this call of {form} cannot be compiled")
    return _start(e, form, array, Strided(e, array).sizes)


def _start(e: Emitter, form: str, array: Value, sizes: Sequence[Part]) -> Value:
    has_more = words.TRUE
    for size in sizes:
        has_more = e.builder.and_(has_more, e.builder.icmp_signed(">", size, WORD(0)))
    shape, first = group("tuple", map(integer, sizes)), words.constant((0,) * len(sizes))
    return group("iterator", (boolean(has_more), array, shape, first), form)


def _following(e: Emitter, sizes: list[Value], index: list[Value], rest: list[Value]) -> Value:
    """Whether there is a next index, and that index. `rest` has the axes that start over."""
    if not index:
        return group("tuple", (boolean(False), group("tuple", rest)))
    moved = integer(e.builder.add(index[-1].part, WORD(1), flags=["nsw"]))
    onward = group("tuple", (boolean(True), group("tuple", [*index[:-1], moved, *rest])))
    return e.choose(
        (e.builder.icmp_signed("<", moved.part, sizes[-1].part), lambda: onward),
        (None, lambda: _following(e, sizes[:-1], index[:-1], [integer(0), *rest])),
    )


def step(e: Emitter, form: str, state: Sequence[Value]) -> tuple[Value, list[Value]]:
    """The item and the next state, where the first of `state` says that there is an item."""
    _, array, shape, index = state
    has_more, following = _following(e, shape.items, index.items, []).items
    after = [has_more, array, shape, following]
    if form == "ndindex":
        return index, after
    item = Strided(e, array).load(index.parts)
    return item if form == "flat" else group("tuple", (index, item)), after
