"""Goes on at a handler, for the steps that have been seen to raise.

A typed form's exception is virtual: it is made, and marked as being handled, only at an exit, or
where the handler uses it or comes to a generic form.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from ..frontend.steps import Step
from ..ir.graph import EVERYTHING, Op
from . import classes, frames
from .builder import WAITING, Builder
from .registry import Raising, Rule
from .state import CURRENT, EMPTY
from .values import Boxed, Raw, Value, Virtual, errors_in, is_virtual

_HANDLING = "PUSH_EXC_INFO", "CHECK_EXC_MATCH", "POP_EXCEPT", "POP_TOP", "STORE_FAST", "SWAP"


def handling_level(b: Builder) -> int:
    """How many frames are left at the step's handler, or zero if its errors are left to an exit."""
    for level, frame in reversed(list(enumerate(b.state.frames, 1))):
        step = frame.script.steps[frame.index]
        if step.handler >= 0:
            return level * b.task.raises_at(b.site)
        caller = b.state.frames[level - 2]
        # For a loop, a callee's StopIteration is the end and no error.
        if level > 1 and caller.script.steps[caller.index].name == "FOR_ITER":
            break
    return 0


def catch(b: Builder, level: int) -> int:
    """After a generic form has failed. Gives the handler, with the state as that finds it."""
    is_caught = b.call("catch_raised", "i64", b.run, writes=EVERYTHING)
    frames.exit_unless(b, b.binary("icmp ne", is_caught, 0))
    del b.state.frames[level:]
    frame = b.frame
    step = frame.script.steps[frame.index]
    end = frame.script.variables + frame.script.steps[step.handler].depth
    kept = end - 1 - step.wants_offset
    del frame.slots[kept:]
    frame.held[kept:] = [EMPTY] * (len(frame.held) - kept)
    for index in range(kept, end):
        frame.slots.append(Boxed(frames.read_slot(b, frame, index)))
        frame.held[index] = CURRENT
    frame.index = step.handler
    frames.perform(b, "NOP", 0)  # The finalisers of what is gone may have done anything.
    return step.handler


def split(b: Builder, outcome: Op, level: int) -> None:
    """Sends the failure to its handler, and goes on with the success."""
    state, site = b.state, b.site
    succeeded, b.block = b.branch(b.binary("icmp sge", outcome, 0))
    b.state = state.copy()
    b.walks[level - 1].go_to(catch(b, level))
    b.block, b.state, b.site = succeeded, state, site


def _catching_level(b: Builder, cls: type) -> int:
    """How many frames are left where the error ends. Zero if it could not stay virtual so far."""
    for level, frame in reversed(list(enumerate(b.state.frames, 1))):
        step = frame.script.steps[frame.index]
        if frame is not b.frame and _ends_loop(step, cls):
            return level
        if step.handler >= 0:
            return level * (b.walks[level - 1].catches and not step.wants_offset)
        is_generator = frame.script.stops or frame.script.is_fold
        if frame.pushed != EMPTY or is_generator or WAITING in b.state.memo:
            break
    return 0


def _ends_loop(step: Step, cls: type) -> bool:
    return step.name == "FOR_ITER" and classes.derives(cls, StopIteration)


def may_raise_virtually(b: Builder, cls: type = StopIteration, ahead: int = 0) -> bool:
    """For this step or one ahead. Its context must not be a virtual exception."""
    site = b.frame.script, b.frame.index + ahead
    if not b.task.raises_at(site):
        return False
    return _catching_level(b, cls) > 0 and not any(errors_in(value) for _, _, value in b.state)


def apart(b: Builder) -> Hashable:
    """States are merged only if this is the same, so a handler is walked for each kind of error."""
    if not b.task.virtual_errors:
        return ()
    errors = (x.detail or x for _, _, x in b.state if type(x) is Virtual and errors_in(x))
    return *errors, *(loop.apart for loop in b.state.loops if loop.apart)


def virtual_error(b: Builder, rule: Rule, operands: list[Value]) -> Raising | None:
    if not may_raise_virtually(b) and not may_raise_virtually(b, Exception):
        return None
    raising: Raising | None = rule(b, *operands)
    return raising if raising and may_raise_virtually(b, raising.cls) else None


def require_real_operands(b: Builder) -> None:
    """A handler may match a virtual exception and name it, but no more."""
    step = b.step
    used = [b.frame.slots[step.argument]] if step.name.startswith("LOAD_FAST") else b.operands
    if step.name not in _HANDLING and any(map(errors_in, used)):
        frames.sync(b)


def raise_again(b: Builder) -> bool:
    """Takes a virtual error that a handler passes on straight to the next one in its frame."""
    frame, steps = b.frame, b.frame.script.steps
    if b.step.name != "RERAISE" or not is_virtual(error := frame.slots[-1], "raised"):
        return False
    last, handler = b.step, b.step.handler
    if last.wants_offset:  # This would only end the handling, and raise it once more.
        outer = frame.slots[frame.script.variables + steps[handler].depth - 3]
        names = [each.name for each in steps[handler : handler + 3]]
        if names != ["COPY", "POP_EXCEPT", "RERAISE"] or not is_virtual(outer, "handled"):
            return False
        last = steps[handler + 2]
    is_named = any(map(errors_in, frame.slots[: frame.script.variables]))
    if last.handler < 0 or last.wants_offset or is_named:
        return False
    _go_to_handler(b, last, error)
    return True


def _go_to_handler(b: Builder, step: Step, error: Value) -> None:
    frame = b.frame
    kept = frame.script.variables + frame.script.steps[step.handler].depth - 1
    b.state.pop(len(frame.slots) - kept)
    b.state.push(error)
    b.walk.go_to(step.handler)


def raise_virtually(b: Builder, cls: type, make: Any, *arguments: Value) -> None:
    """The exception keeps the variables of the frames that it leaves, as its traceback would."""
    state, site, level = b.state, b.site, _catching_level(b, cls)
    unwound = [
        Virtual("unwound", x.function, *x.slots[: x.script.variables], detail=(x.script, x.index))
        for x in state.frames[level:]
    ]
    del state.frames[level:]
    step, b.site = b.step, (b.frame.script, b.frame.index)
    if unwound and _ends_loop(step, cls):
        state.pop(1)
        b.walk.go_to(step.target)
        return
    call = Virtual("exception", b.constant(make), *arguments)
    parts = Raw(b.const(step.offset)), call, Virtual("tuple", *unwound)
    b.task.virtual_errors.add(site)
    _go_to_handler(b, step, Virtual("raised", *parts, detail=cls))


def split_typed(b: Builder, raising: Raising) -> None:
    """As `split`."""
    state, site = b.state, b.site
    b.anchor()
    b.block, succeeded = b.branch(raising.fails)
    b.state = state.copy()
    raise_virtually(b, raising.cls, raising.make or raising.cls, *raising.arguments)
    b.block, b.state, b.site = succeeded, state, site
