"""Calls that have no typed form, and yet need no frames of their callers.

The call takes a description of the variables along. If the callee comes to need frames, the
run-time pushes the callers' from that, and pops them again before it returns.
"""

from __future__ import annotations

import itertools
import math
import operator

from pyhook.compiler import MISSING

from .._runtime import lazy_gain, set_operators
from ..ir.graph import EVERYTHING, FRAMES, Check, Op
from . import boxing, catching, frames, references
from .builder import Builder
from .guesses import is_mutable
from .shapes import Describer, snapshot
from .state import CURRENT, EMPTY
from .values import NULL, Boxed, Union, Value, Virtual, guesses_for, has_iterator, options_of

_MOST_LOST = 200_000  # Callees may have generic forms only until their next compile.
_MOST_COMPUTED = 0.9  # of the runs of a step
_CALLS = "CALL", "CALL_FUNCTION_EX"
_SPECIAL = {
    **dict.fromkeys(_CALLS, ("__init__", "__call__")),
    "BINARY_SUBSCR": ("__getitem__",),
    "STORE_SUBSCR": ("__setitem__",),
}
# On numbers and strings, none of these runs Python, warns or takes long.
_OPERATORS = (
    operator.add, operator.sub, operator.mul, operator.truediv, operator.floordiv, operator.mod,
    operator.neg, operator.pos, operator.abs, operator.and_, operator.or_, operator.xor,
    operator.rshift, operator.not_, operator.truth, operator.contains, operator.lt, operator.le,
    operator.eq, operator.ne, operator.gt, operator.ge, abs, divmod, len, max, min, math.atan,
    math.atan2, math.ceil, math.cos, math.exp, math.fabs, math.floor, math.hypot, math.log,
    math.pow, math.sin, math.sqrt, math.tan, math.tanh,
)  # fmt: skip
set_operators(_OPERATORS)


def _calls_operators(b: Builder) -> bool:
    callee = b.operands[b.operands[0] is NULL]
    seen = callee.guesses or callee.samples if type(callee) is Boxed else ()
    return any(each.example is x for each in seen for x in _OPERATORS)


def _is_special(b: Builder) -> bool:
    """Whether the step is likely to be no more than a call of such a method, or of a property."""
    (script, index), name = b.site, b.step.name
    if (callee := b.task.reached_from_c(b.site)) is None:
        return False
    if name in ("LOAD_ATTR", "STORE_ATTR"):
        is_usual = script.computes(index) > _MOST_COMPUTED * b.task.runs(script)[index]
        return is_usual and not callee.code.co_name.startswith("__")
    if name in _CALLS:  # A builtin may reach any method.
        seen = guesses_for(b.operands[b.operands[0] is NULL])
        classes = (x.example if type(x.example) is type else x.cls for x in seen)
        if not all(map(is_mutable, classes)):
            return False
    return callee.code.co_name in _SPECIAL.get(name, ())


def routine_for(b: Builder) -> str | None:
    """None if the step is to have real frames."""
    state = b.state
    if state.has_temporaries or state.displaced or catching.apart(b):
        return None
    if b.step.name in _CALLS and (b.task.calls_python(b.site) or _calls_operators(b)):
        if b.frame.pushed == CURRENT:  # It costs little to keep up to date.
            return None
        routine = "call_with_lazy_frames"
    elif _is_special(b):  # This also spares CPython's own way to the method.
        routine = "special_with_lazy_frames"
    else:
        return None
    is_lost = lazy_gain(b.site[0].address, b.site[1]) <= -_MOST_LOST or b.has_failed("frames")
    return None if is_lost or b.task.raises_at(b.site) else routine


def _lend_operands(b: Builder) -> list[Op]:
    """They are taken off the stack, and the state owns them until the step ends."""
    for _, _, value in list(b.state):
        if type(value) in (Virtual, Union):
            boxing.escape(b, value)
    operands = boxing.with_real_iterators(b, *b.operands)
    pointers: dict[Value, Op] = {NULL: b.const(0, "ptr")}
    for each in operands:
        if each not in pointers:
            pointers[each] = boxing.pointer_to(b, each, NULL in options_of(each))
    b.state.pop(b.step.pops)
    references.secure(b)
    references.hold(b, references.borrowed(x for x in operands if type(x) is Boxed))
    return [*map(pointers.__getitem__, operands), pointers[NULL]]


def _describe(b: Builder) -> tuple[Op, list[Op]]:
    """As much of the frames as a callee could see. src/native/lazy_frames.cpp has the layout."""
    describer, shapes = Describer(), []

    def source(value: Value) -> int:
        shapes.append(shape := describer.shape(value))
        is_word = type(value) is Boxed and value.constant is MISSING
        return ~shape[1] if is_word else id(shape)

    description = [len(b.state.frames)]
    for frame in b.state.frames:
        variables = [
            (index, source(value))
            for index, value in enumerate(frame.slots[: frame.script.variables])
            if frame.holding(index) != CURRENT and not has_iterator(value)
            if value is not NULL or frame.held[index] != EMPTY
        ]
        function = source(NULL if frame.pushed == CURRENT else frame.function)
        description += frame.script.address, frame.index, function, len(variables)
        description += itertools.chain.from_iterable(variables)
    place = b.task.table.add(object(), shapes, *description)
    return b.leaf("table", "ptr", place), list(describer.words)


def call(b: Builder, routine: str) -> Op:
    """Gives the result, which the state owns."""
    frames.require_frames(b)
    b.before_effect(0)
    operands = b.buffer(*_lend_operands(b))
    # The real frame may hold the operands for the whole call, and lets go of them afterwards.
    displaced, b.state.displaced = b.state.displaced, []
    description, words = _describe(b)
    given = b.step_address(b.frame), operands, description, b.buffer(*words)
    result = b.call(routine, "ptr", b.run, *given, writes=EVERYTHING)
    check = b.emit("check", "void", b.binary("icmp ne", result, 0), writes=FRAMES)
    check.check, check.state = Check(b.site, "frames"), snapshot(b.state)
    b.state.displaced = displaced
    frames.forget_world(b, syncs=False)
    return references.adopt(b, result)
