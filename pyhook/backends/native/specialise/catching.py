"""Goes on at a handler, for the steps that have been seen to raise.

A typed form's exception is virtual: it is made, and marked as being handled, only at an exit, or
where the handler uses it or comes to a generic form.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from ..frontend import protocols
from ..frontend.steps import Step
from ..ir.graph import EVERYTHING, FRAMES, Op
from . import boxing, classes, frames, references
from .builder import WAITING, Builder
from .guesses import Guess, is_mutable
from .registry import Raising, Rule
from .state import CURRENT, EMPTY, Frame
from .values import Boxed, Raw, Value, Virtual, errors_in, is_none, is_virtual

PASSED = -1  # A helper gives the error to its caller, in place of a result.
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


def _catching_level(b: Builder, cls: type, has_left: bool = False) -> int:
    """How many frames are left where the error ends, or PASSED. Zero if it could not stay virtual
    so far. If it `has_left` a frame already, it comes from a callee of this step.
    """
    for level, frame in reversed(list(enumerate(b.state.frames, 1))):
        step = frame.script.steps[frame.index]
        if (has_left or frame is not b.frame) and _ends_loop(step, cls):
            return level
        if step.handler >= 0:
            return level * (b.walks[level - 1].catches and not step.wants_offset)
        is_generator = frame.script.stops or frame.script.is_fold
        if frame.pushed != EMPTY or is_generator or WAITING in b.state.memo:
            return 0
    return PASSED * (b.function.results is not None and not b.function.is_comparer)


def _has_errors(b: Builder) -> bool:
    return any(errors_in(value) for _, _, value in b.state)


def _ends_loop(step: Step, cls: type) -> bool:
    return step.name == "FOR_ITER" and classes.derives(cls, StopIteration)


def may_raise_virtually(b: Builder, cls: type = StopIteration, ahead: int = 0) -> bool:
    """For this step or one ahead. Its context must not be a virtual exception."""
    site = b.frame.script, b.frame.index + ahead
    if not b.task.raises_at(site):
        return False
    return _catching_level(b, cls) != 0 and not _has_errors(b)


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


def load_error(b: Builder) -> bool:
    """Pushes the object of a virtual error, whose traceback and context are still put off.

    No typed form reads those, and the handler ends with a check that nothing has kept the object.
    """
    error = b.frame.slots[b.step.argument] if b.step.name == "LOAD_FAST" else None
    if type(error) is not Virtual or error.kind != "raised":
        return False
    made = error.items[1]
    is_handled = any(is_virtual(x, "handled") and error in x.children() for x in b.frame.slots)
    if not is_handled or b.has_ever_failed("kept error"):
        return False
    if is_virtual(made, "exception"):
        (made,) = boxing.escape(b, made)
        cls, pointer = error.detail, references.adopt(b, boxing.own(b, made))
        old, made = made, Boxed(pointer, (Guess(cls, is_mutable(cls) or None),), is_safe=True)
        boxing.replace(b, old, made)
    if type(made) is Boxed:
        b.task.lent_errors.add(b.frame.script)
        b.state.push(made)
    return type(made) is Boxed


def _check_not_kept(b: Builder, handled: Virtual) -> None:
    (error,) = handled.children()
    made = error.children()[1] if is_virtual(error, "raised") else None
    if type(made) is not Boxed or b.frame.script not in b.task.lent_errors:
        return
    root = made.pointer.root
    others = (x for _, _, x in b.state if x is not handled and x is not error)
    if root not in b.state.owned or any(root in each.pointers for each in others):
        frames.sync(b)
    else:
        is_private = b.call("is_private", "i64", made.pointer, writes=FRAMES)
        b.check(b.binary("icmp ne", is_private, 0), "kept error")


def require_real_operands(b: Builder) -> None:
    """A handler may match a virtual exception, name it and use its object, but no more."""
    step = b.step
    used = [b.frame.slots[step.argument]] if step.name.startswith("LOAD_FAST") else b.operands
    if step.name not in _HANDLING and any(map(errors_in, used)):
        frames.sync(b)
    elif step.name == "POP_EXCEPT" and type(handled := used[0]) is Virtual:
        _check_not_kept(b, handled)


def raise_again(b: Builder) -> bool:
    """Takes a virtual error that a handler passes on straight to the next one."""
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
    if last.wants_offset or is_named:
        return False
    if last.handler >= 0:
        _go_to_handler(b, last, error)
        return True
    assert type(error) is Virtual
    index, frame.index = frame.index, frame.index if last is b.step else handler + 2
    level, frame.index = _catching_level(b, error.detail), index
    if level:
        offset, made, left = error.items
        _unwind(b, level, error.detail, made, left, b.integer(offset.part))
    return bool(level)


def _go_to_handler(b: Builder, step: Step, error: Value) -> None:
    frame = b.frame
    kept = frame.script.variables + frame.script.steps[step.handler].depth - 1
    b.state.pop(len(frame.slots) - kept)
    b.state.push(error)
    b.walk.go_to(step.handler)


def unmade(b: Builder, make: Any, *arguments: Value) -> Value:
    """The exception that this call would give."""
    return Virtual("exception", b.constant(make), *arguments)


def raise_virtually(b: Builder, cls: type, error: Value) -> None:
    _unwind(b, _catching_level(b, cls), cls, error, b.constant(None))


def _unwind(
    b: Builder, level: int, cls: type, error: Value, left: Value, offset: Value | None = None
) -> None:
    """The exception keeps the variables of the frames that it has `left`, as its traceback would.

    That is None, or the outermost of them, which has the rest. The `offset` is where the innermost
    frame has met the error, if that was before this step.
    """
    state = b.state
    b.task.virtual_errors.add(b.site)
    for frame in reversed(state.frames[max(level, 0) :]):
        script, index = frame.script, frame.index
        place = b.constant((script.address, index))
        met, offset = offset or b.constant(script.steps[index].offset), None
        variables = frame.slots[: script.variables]
        left = Virtual("unwound", place, frame.function, met, left, *variables, detail=script)
    if level == PASSED:
        _pass_on(b, cls, error, left)
        return
    del state.frames[level:]
    step, b.site = b.step, (b.frame.script, b.frame.index)
    if not is_none(left) and _ends_loop(step, cls):
        state.pop(1)
        b.walk.go_to(step.target)
        return
    _go_to_handler(b, step, Virtual("raised", Raw(b.const(step.offset)), error, left, detail=cls))


def _pass_on(b: Builder, cls: type, error: Value, left: Value) -> None:
    """Recursion may add any number of frames, so they go on the heap."""
    error, left = boxing.escape(b, error, left)
    made = Boxed(references.adopt(b, boxing.own(b, left)), is_safe=True)
    b.walks[0].returns.append((b.block, b.state, Virtual("passed", error, made, detail=cls)))


def take_passed(b: Builder, passed: Virtual) -> None:
    """Raises at the call what a helper has passed on. If it cannot stay virtual, the call exits."""
    cls, (error, left) = passed.detail, passed.items
    level = 0 if _has_errors(b) else _catching_level(b, cls, has_left=True)
    if level:
        _unwind(b, level, cls, error, left)
        return
    script, callee = b.task.script_of(protocols.pass_on.__code__), b.constant(protocols.pass_on)
    assert script is not None and type(callee) is Boxed
    raised = Virtual("raised", Raw(b.const(0)), error, left, detail=cls)
    b.state.frames.append(Frame(script, callee, [raised]))
    b.state.anchor = None
    b.leave("raise")


def split_typed(b: Builder, raising: Raising) -> None:
    """As `split`."""
    state, site = b.state, b.site
    b.anchor()
    b.block, succeeded = b.branch(raising.fails)
    b.state = state.copy()
    raise_virtually(b, raising.cls, unmade(b, raising.make or raising.cls, *raising.arguments))
    b.block, b.state, b.site = succeeded, state, site
