"""Goes on at a handler, for the steps that have been seen to raise.

A typed form's exception is virtual: only an exit makes it, and marks it as being handled. If the
handler turns out to need it, the step gets its generic form.
"""

from __future__ import annotations

from typing import Any

from ..ir.graph import EVERYTHING, Op
from . import frames
from .builder import Builder
from .registry import Raising
from .state import CURRENT, EMPTY
from .values import Boxed, Raw, Value, Virtual, errors_in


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


def may_raise_virtually(b: Builder) -> bool:
    """The traceback must need no frame that is gone, and the context no virtual exception."""
    step = b.step
    if step.handler < 0 or step.wants_offset or not b.task.raises_at(b.site):
        return False
    is_nested = any(errors_in(value) for _, _, value in b.state)
    return b.walk.catches and not is_nested and not b.has_failed("real error")


def raise_virtually(b: Builder, cls: type, make: Any, *arguments: Value) -> None:
    step = b.step
    depth = len(b.frame.slots) - b.frame.script.variables
    b.state.pop(depth - b.frame.script.steps[step.handler].depth + 1)
    call = b.constant(make), *arguments
    b.state.push(Virtual("raised", Raw(b.const(step.offset)), *call, detail=cls))
    b.task.virtual_errors.setdefault(b.frame.script, set()).add(b.site)
    b.walk.go_to(step.handler)


def split_typed(b: Builder, raising: Raising) -> None:
    """As `split`."""
    state, site = b.state, b.site
    b.anchor()
    b.block, succeeded = b.branch(raising.fails)
    b.state = state.copy()
    raise_virtually(b, raising.cls, raising.make or raising.cls, *raising.arguments)
    b.block, b.state, b.site = succeeded, state, site
