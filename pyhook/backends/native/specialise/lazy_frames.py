"""Calls of Python functions that have no typed form, and yet need no frames of their callers.

The call takes a description of the variables along. If the callee comes to need frames, the
run-time pushes the callers' from that, and pops them again before it returns.
"""

from __future__ import annotations

from .._runtime import lazy_gain
from ..ir.graph import EVERYTHING, FRAMES, Check, Op
from . import boxing, frames, references
from .builder import Builder
from .shapes import snapshot, visible_variables
from .state import CURRENT
from .values import NULL, Boxed, Union, Value, Virtual, options_of

_MOST_LOST = 200_000  # Callees that are not compiled yet need frames too.


def are_enough(b: Builder) -> bool:
    """Frames that are there already cost little to keep up to date."""
    state = b.state
    if b.frame.pushed == CURRENT or state.has_temporaries or state.displaced:
        return False
    is_call = b.step.name in ("CALL", "CALL_FUNCTION_EX") and b.task.calls_python(b.site)
    is_call = is_call and lazy_gain(b.site[0].address, b.site[1]) > -_MOST_LOST
    return is_call and not b.has_failed("frames") and not b.task.raises_at(b.site)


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


def call(b: Builder) -> Op:
    """Gives the result, which the state owns."""
    frames.require_frames(b)
    b.before_effect(0)
    operands = b.buffer(*_lend_operands(b))
    # The real frame may hold the operands for the whole call, and lets go of them afterwards.
    displaced, b.state.displaced = b.state.displaced, []
    description, words = visible_variables(b.state)
    given = b.step_address(b.frame), operands, b.object(description), b.buffer(*words)
    result = b.call("call_with_lazy_frames", "ptr", b.run, *given, writes=EVERYTHING)
    check = b.emit("check", "void", b.binary("icmp ne", result, 0), writes=FRAMES)
    check.check, check.state = Check(b.site, "frames"), snapshot(b.state)
    b.state.displaced = displaced
    frames.forget_world(b, syncs=False)
    return references.adopt(b, result)
