"""Allocates an immutable object once, where a second box of it would show."""

from __future__ import annotations

from ..ir.types import number_type
from . import boxing, frames
from .builder import Builder
from .state import CURRENT, UNSURE
from .values import (
    MUTABLE,
    Boxed,
    Scalar,
    Value,
    guesses_for,
    has_iterator,
    is_virtual,
    options_of,
    walk,
)

_IMMUTABLE = "tuple", "range", "slice", "method"


def make_real(b: Builder, value: Value) -> Value:
    """Puts the one object in each place that has the value."""
    if boxing.is_unboxed(value):
        return boxing.box_number(b, value)
    if has_iterator(value) or not any(is_virtual(x, *_IMMUTABLE) for x in options_of(value)):
        return value
    earlier, home = list(b.state), None
    for frame, index, each in earlier:
        is_boxed = each is value and frame.held[index] == CURRENT and frame.activation is not None
        if is_boxed and index < frame.script.variables and is_virtual(value, *_IMMUTABLE):
            home = frame, index
    if home is None:
        (real,) = boxing.escape(b, value, kinds=(*_IMMUTABLE, "view", *MUTABLE))
    else:
        real = Boxed(frames.read_slot(b, *home), guesses_for(value), is_safe=True)
        boxing.replace(b, value, real)
    for frame, index, each in earlier:
        if frame.slots[index] is not each and (frame, index) != home:
            frame.held[index] = min(frame.held[index], UNSURE)  # It may have another box of it.
    return real


def _is_leaf(value: Value) -> bool:
    classes = [each.cls for each in guesses_for(value)]
    is_known = all(number_type(each) or each in (str, bytes, type(None)) for each in classes)
    return type(value) is Scalar or is_virtual(value, "tuple") or (bool(classes) and is_known)


def for_storing(b: Builder, value: Value) -> Value:
    """A tuple of objects may end up in a cycle, which `copy` and `pickle` follow by identity."""
    is_named = any(x is value and i < frame.script.variables for frame, i, x in b.state)
    if not is_named or not is_virtual(value, "tuple") or all(map(_is_leaf, walk(value))):
        return boxing.storable(b, value)[0]
    boxing.check_storable(b, value)
    return make_real(b, *boxing.escape(b, value))
