"""Which variables may still be read. An array expression in any other is worked out lazily."""

from __future__ import annotations

from ..frontend.flow import live_variables
from .builder import Builder
from .state import EMPTY, Frame
from .values import NULL, options_of

_CANNOT_FAIL = ("NOP", "LOAD_CONST", "POP_TOP", "BUILD_TUPLE")


def is_live(b: Builder, frame: Frame, index: int) -> bool:
    if index >= frame.script.variables:
        return True
    if (script := frame.script) not in b.task.liveness:
        calls = b.task.open_calls
        b.task.liveness[script] = live_variables(script.steps, lambda at: (script, at) in calls)
    return bool(b.task.liveness[script][frame.index] >> index & 1)


def ends_unseen(b: Builder, frame: Frame, is_store: bool) -> bool:
    """Whether it returns before anything can look at it, right after any store that is at hand."""
    if frame is not b.frame or frame.pushed != EMPTY:
        return False
    rest = frame.script.steps[frame.index + is_store :]
    if is_store and b.step.name == "BINARY_OP" and rest[0].name == "STORE_FAST":
        rest = rest[1:]  # The variable gets the array that it has.
    for step in rest:
        is_bound = step.name == "LOAD_FAST" and NULL not in options_of(frame.slots[step.argument])
        if not is_bound and step.name not in _CANNOT_FAIL:
            return step.name == "RETURN_VALUE"
    return False


def note_generic_step(b: Builder) -> None:
    """It may look at the frames, so a pass that has not reckoned with it is stale."""
    for frame in b.state.frames:
        if (site := (frame.script, frame.index)) not in b.task.open_calls:
            b.task.open_calls.add(site)
            if b.task.liveness.pop(frame.script, None) is not None:
                b.task.is_settled = False
