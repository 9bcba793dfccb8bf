"""Builtins that consume an iterable, as a loop with a running value.

The loop is a generator expression, the user's or `_EACH`, whose `yield` takes one step.
"""

from __future__ import annotations

from .. import _kinds as k
from .._operations import inner_code
from . import helpers, sequences
from .emitter import Emitter
from .program import Callee
from .words import Value

RUNNING = "$running"  # the variable that holds the running value

_EACH = inner_code(compile("(item for item in ())", "<pyhook>", "eval"))


def fold(e: Emitter, name: str, iterable: Value, initial: Value) -> Value:
    if isinstance(iterable.kind, k.Union):
        return e.split([iterable], lambda each: fold(e, name, each, initial))
    if iterable.is_group("generator"):
        callee, names = iterable.kind.detail
        arguments = dict(zip(names, iterable.items, strict=True))
    else:
        callee = Callee(e.location.function, _EACH, stands_for=e.location)
        arguments = {".0": sequences.iterate(e, iterable)}
    return helpers.invoke(e, callee._replace(fold=name), {**arguments, RUNNING: initial})
