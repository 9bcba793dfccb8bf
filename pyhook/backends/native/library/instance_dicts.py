"""An instance's `__dict__`."""

from __future__ import annotations

import types

from ..ir.graph import EVERYTHING, FRAMES
from ..specialise import boxing, classes, frames, references
from ..specialise.builder import Builder
from ..specialise.guesses import Guess
from ..specialise.registry import function, instruction
from ..specialise.values import Boxed, Value
from . import calls, owners
from .attributes import all_use


def _is_usual(found: object) -> bool:
    is_getter = type(found) is types.GetSetDescriptorType
    return is_getter and found.__name__ == "__dict__" and calls.is_plain_class(found.__objclass__)  # type: ignore[attr-defined]


@function(vars)
def _own_dict(b: Builder, owner: Value, /) -> Value | None:
    """The first use takes the instance's values out of their places."""
    held = owners.held(owner, "__dict__")
    if not held or any(not _is_usual(each) for each in held):
        return None
    if not all(calls.is_plain_class(each.cls) for each in owners.guesses(owner)):
        return None
    if not all_use(owner, "__getattribute__", object):
        return None
    has_one = type(owner) is Boxed and not b.has_failed("storage")
    has_one = has_one and all(each.detail for each in owners.guesses(owner))
    if not has_one:
        frames.require_frames(b)
    (owner,) = boxing.escape(b, owner)
    owners.check_class(b, owner)
    for each in owners.guesses(owner):
        classes.lookup(b, each.cls, "__dict__")
        classes.lookup(b, each.cls, "__getattribute__")
    pointer, writes = boxing.pointer_to(b, owner), FRAMES if has_one else EVERYTHING
    found = b.call("dict_of", "ptr", b.run, pointer, int(not has_one), writes=writes)
    found = references.adopt(b, b.present(found, "storage" if has_one else "memory"))
    if not has_one:
        frames.forget_world(b, syncs=False)
    return b.boxed(found, [Guess(dict)])


@instruction("LOAD_ATTR")
def _dict_as_attribute(b: Builder, owner: Value) -> Value | None:
    return _own_dict(b, owner) if b.step.value == "__dict__" else None
