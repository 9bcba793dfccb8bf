"""Weak references that have no callback."""

from __future__ import annotations

import weakref

from ..ir.graph import FRAMES
from ..specialise import boxing, references
from ..specialise.builder import Builder
from ..specialise.registry import CALLABLES, function
from ..specialise.values import Boxed, Value, is_virtual
from . import containers


@function(weakref.ref)
def _refer(b: Builder, target: Value, /) -> Value | None:
    if type(target) is not Boxed and not is_virtual(target, "instance"):
        return None
    operands = containers.calling(b, weakref.ref, *boxing.lend(b, target))
    return containers.make(b, weakref.ref, (), "call_builtin", *operands)


def _follow(b: Builder, reference: Boxed, given: list[Value]) -> Value | None:
    if given:
        return None
    found = b.call("referent_of", "ptr", b.run, b.narrow(reference, weakref.ref), writes=FRAMES)
    return b.boxed(references.adopt(b, b.present(found, "referent")), ())


CALLABLES[weakref.ref] = _follow
