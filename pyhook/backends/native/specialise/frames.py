"""Keeps the real frames up to date, and runs generic forms on them."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from pyhook.compiler import MISSING

from .._runtime import OFFSETS
from ..ir.graph import EVERYTHING, FRAMES, Check, Op
from ..ir.types import FLOAT
from . import references
from .boxing import escape, materialise, own, replace
from .builder import LATE_WARNING, WAITING, Builder
from .guesses import Guess
from .shapes import Describer, snapshot
from .state import CURRENT, EMPTY, UNSURE, Frame
from .values import (
    ITERATORS,
    NULL,
    Boxed,
    Scalar,
    Union,
    Value,
    Virtual,
    has_iterator,
    is_plain,
    is_virtual,
    walk,
)

_POSTPONED = object()  # a key of the state's memo


class NeedsFrame(Exception):
    """A helper that is called natively can have no frame, and so no generic form."""


def require_frames(b: Builder) -> None:
    if b.function.results is not None:
        raise NeedsFrame


def allocate(b: Builder) -> None:
    """Notes that the call's temporaries are about to grow."""
    if b.function.results is not None:
        raise NeedsFrame
    b.state.has_temporaries = True
    for loop in b.state.loops:
        loop.note(b, allocates=True)


def activate(b: Builder, level: int) -> Op:
    frames = b.state.frames
    frame = frames[level]
    if frame.activation is None:
        call = b.step_address(frames[level - 1]) if level else b.const(0, "ptr")
        script = b.leaf("object", "ptr", b.task.table.add(frame.script, None, frame.script.address))
        where = level, frame.function.pointer, script, call
        frame.activation = b.call("enter", "ptr", b.run, *where, writes=FRAMES)
    frame.pushed = CURRENT
    return frame.activation


def _distance(frame: Frame, index: int) -> int:
    """An activation lies behind its frame's slots, and what its variables were last set to."""
    return 8 * (index - len(frame.held) - frame.script.variables)


def slot_address(b: Builder, frame: Frame, index: int) -> Op:
    assert frame.activation is not None
    return b.offset(frame.activation, _distance(frame, index))


def _set_variable(b: Builder, frame: Frame, index: int, owned: Op, held: int) -> None:
    assert frame.activation is not None
    if held == EMPTY and OFFSETS["slot.is_pointer"]:
        places = _distance(frame, index), _distance(frame, len(frame.held) + index)
        b.emit("store_each", "void", owned, frame.activation, detail=places, writes=FRAMES)
    else:
        b.call("set_variable", "void", frame.activation, index, owned, writes=FRAMES)


def _make_errors(b: Builder, frame: Frame) -> None:
    """No deeper frame is there yet, so their tracebacks start at this one."""
    for kind in ("raised", "handled"):
        while found := [x for each in frame.slots for x in walk(each) if is_virtual(x, kind)]:
            describer = Describer()
            shape = b.object(describer.shape(found[0]))
            made = b.call(
                "box_error", "ptr", b.run, shape, b.buffer(*describer.words), writes=FRAMES
            )
            guesses = (Guess(found[0].detail),) if kind == "raised" else ()  # type: ignore[attr-defined]
            replace(b, found[0], Boxed(references.adopt(b, made), guesses, is_safe=True))


def sync(b: Builder, operands: int = 0, is_located: bool = False) -> None:
    """Makes the frames own all that is borrowed, and hold each variable and these operands."""
    require_frames(b)
    state, top = b.state, b.frame
    b.before_effect(0)
    first_operand = len(top.slots) - operands
    for frame in state.frames:
        for index in range(len(frame.slots)):
            if type(frame.slots[index]) in (Virtual, Union):
                escape(b, frame.slots[index])
            if frame is top and index >= first_operand and has_iterator(frame.slots[index]):
                materialise(b, frame.slots[index])
                frame.held[index] = min(frame.held[index], CURRENT - 1)
    for level, frame in enumerate(state.frames):
        activate(b, level)
        if b.task.virtual_errors:
            _make_errors(b, frame)
    # All is boxed before anything is let go of, since one slot may have lent to another.
    writes: list[tuple[Frame, int, Op, int]] = []
    boxes: dict[Value, Op] = {}
    fused: list[Value] = []  # A fused generator changes too often for a slot to keep its objects.
    for frame in state.frames:
        for index, held in enumerate(frame.held):
            value = frame.slots[index] if index < len(frame.slots) else NULL
            is_variable = index < frame.script.variables
            if held == CURRENT or (value is NULL and held == EMPTY):
                continue
            is_visible = is_variable and not has_iterator(value)
            if is_visible or value is NULL or (frame is top and index >= first_operand):
                writes.append((frame, index, _box(b, frame, index, value, boxes), held))
            elif any(is_virtual(each, "suspended") for each in walk(value)):
                fused.append(value)
                continue
            elif not is_plain(value):
                writes.append((frame, index, _box(b, frame, index, _keeper(value), boxes), held))
            else:
                continue
            frame.held[index] = EMPTY if value is NULL else CURRENT
    kept = {k: v for each in fused for k, v in each.pointers.items()}
    references.hold(b, kept)
    if state.displaced or is_located:
        b.call(
            "locate", "void", activate(b, len(state.frames) - 1), b.step_address(top), writes=FRAMES
        )
    last = {(state.frames[level], index) for level, index in state.displaced}
    for frame, index, pointer, held in sorted(writes, key=lambda each: each[:2] in last):
        if index < frame.script.variables:
            _set_variable(b, frame, index, pointer, held)
        elif held == EMPTY:
            b.store(pointer, slot_address(b, frame, index), 0, FRAMES)
        else:
            b.call("set_slot", "void", slot_address(b, frame, index), pointer, writes=FRAMES)
    references.release(b, [each for each in state.owned if each not in kept])
    if state.has_temporaries:
        b.call("drain", "void", b.run, writes=FRAMES)
    state.has_temporaries, state.displaced = False, []
    forget_world(b)


def forget_world(b: Builder, syncs: bool = True) -> None:
    b.state.anchor, b.state.memo = None, {}
    for loop in b.state.loops:
        loop.note(b, syncs=syncs, runs_python=True)


def _box(b: Builder, frame: Frame, index: int, value: Value, boxes: dict[Value, Op]) -> Op:
    if type(value) is Boxed or value is NULL:
        return own(b, value)
    if value in boxes:
        return references.share(b, boxes[value], may_be_null=True)
    variables = frame.slots[: frame.script.variables]
    home = variables.index(value) if value in variables else index
    if home != index and frame.held[home] == CURRENT and not has_iterator(value):
        return references.share(b, read_slot(b, frame, home), may_be_null=True)
    is_float = type(value) is Scalar and value.type is FLOAT and value.original is MISSING
    if type(value) is Scalar and is_float and home < len(variables) and frame.activation:
        where = frame.activation, home
        boxes[value] = b.call("box_float_variable", "ptr", b.run, *where, value.part, writes=FRAMES)
    elif is_virtual(value, "tuple"):  # Its items may be in variables too.
        items = [_box(b, frame, len(frame.held), each, boxes) for each in value.children()]
        boxes[value] = b.call(
            "box_tuple", "ptr", b.run, b.buffer(*items), len(items), writes=FRAMES
        )
    else:
        boxes[value] = own(b, value)
    return boxes[value]


def _keeper(value: Value) -> Value:
    """An iterator stays virtual, and its slot keeps its sequences alive."""
    if type(value) is Union and has_iterator(value):
        return Union(value.tag, tuple(map(_keeper, value.options)))
    if not is_virtual(value, *ITERATORS):
        return value
    kept = [_keeper(each) for each in value.children() if not is_plain(each)]
    return kept[0] if len(kept) == 1 else Virtual("tuple", *kept)


def read_slot(b: Builder, frame: Frame, index: int) -> Op:
    bits = b.emit("load", "ptr", slot_address(b, frame, index), writes=FRAMES)
    return b.emit("untag", "ptr", bits) if index < frame.script.variables else bits


def perform(b: Builder, name: str, pops: int) -> Op:
    """Runs a generic form, and exits if that fails."""
    outcome = attempt(b, name, pops)
    exit_unless(b, b.binary("icmp sge", outcome, 0))
    return outcome


def attempt(b: Builder, name: str, pops: int) -> Op:
    """Runs a generic form on frames that are up to date, and takes its operands off the stack."""
    frame = b.frame
    top = slot_address(b, frame, len(frame.slots))
    outcome = b.call(name, "i64", b.run, b.step_address(frame), top, writes=EVERYTHING)
    for _ in range(pops):
        frame.slots.pop()
        frame.held[len(frame.slots)] = EMPTY
    return outcome


def check_not_held(b: Builder) -> None:
    """Exits if Python code has kept the innermost frame, which is about to be popped."""
    if b.frame.pushed != EMPTY:
        is_held = b.call("is_held", "i64", b.run, len(b.state.frames) - 1, writes=FRAMES)
        b.check(b.binary("icmp eq", is_held, 0), "held")


def exit_unless(b: Builder, holds: Op) -> None:
    """Right after a generic form."""
    frame, check = b.frame, b.emit("check", "void", holds, writes=FRAMES)
    # Most of these exits spill the same few values, or none, and so can be one.
    key: Hashable = (
        *b.state.owned,
        *(
            (each.script, each.index * (each is not frame), *_unsynced(each))
            for each in b.state.frames
        ),
    )
    if key not in b.after_states:
        b.after_states[key] = snapshot(b.state, after_generic=True)
    check.check, check.state = Check(None, "after"), b.after_states[key]


def _unsynced(frame: Frame) -> list[tuple[int, Value]]:
    return [
        (index, frame.slots[index])
        for index in range(frame.script.variables, len(frame.slots))
        if frame.holding(index) != CURRENT or has_iterator(frame.slots[index])
    ]


def can_move_top(b: Builder, variable: int) -> bool:
    """Whether the real frame's variable holds nothing that could have a finaliser."""
    frame, old = b.frame, b.frame.slots[variable]
    is_quiet = frame.held[variable] < UNSURE or is_plain(old)
    return is_quiet and not old.pointers and frame.activation is not None and not b.state.displaced


def move_top(b: Builder, variable: int) -> None:
    """Gives a variable the reference that the top of the real stack has."""
    frame = b.frame
    value = frame.slots.pop()
    assert type(value) is Boxed
    b.store(b.const(0, "ptr"), slot_address(b, frame, len(frame.slots)), 0, FRAMES)
    _set_variable(b, frame, variable, value.pointer, frame.held[variable])
    frame.held[len(frame.slots)] = EMPTY
    frame.slots[variable], frame.held[variable], b.state.anchor = value, CURRENT, None


def postpone(b: Builder, indices: Iterable[int]) -> None:
    """The arrays in these slots may stay in the real frame while an expression waits."""
    slots = {(len(b.state.frames) - 1, each) for each in indices if b.frame.held[each] >= UNSURE}
    if slots:
        b.remember(_POSTPONED, slots | b.state.memo.get(_POSTPONED, set()))


def settle(b: Builder) -> None:
    """Lets go of what the last step has displaced, so that finalisers run on time."""
    state = b.state
    if (is_late := state.memo.get(LATE_WARNING)) is not None:
        state.memo = {k: v for k, v in state.memo.items() if k is not LATE_WARNING}
        b.check(b.negate(is_late), "late warning")
    has_dead = state.has_dead()
    if not (has_dead or state.displaced or state.has_freed):
        return
    may_wait = WAITING in state.memo and not (has_dead or state.has_freed)
    if may_wait and state.memo.get(_POSTPONED, set()).issuperset(state.displaced):
        return
    b.before_effect(0)
    state.memo = {k: v for k, v in state.memo.items() if k is not _POSTPONED}
    live = state.pointers()
    if state.displaced or state.owned.keys() - live.keys():
        references.secure(b)
    for level, index in state.displaced:
        references.adopt(b, b.call("take", "ptr", b.run, level, index, writes=FRAMES), True)
        state.frames[level].held[index] = EMPTY
    is_quiet = references.release(b, [each for each in state.owned if each not in live])
    if state.has_freed:
        waiting = b.emit("load", "i64", b.offset(b.run, "run.has_finalisers"), writes=FRAMES)
        is_quiet = b.all(is_quiet, b.binary("icmp eq", waiting, 0))
    state.anchor, state.displaced, state.has_freed = None, [], False
    if b.has_failed("finaliser"):
        state.has_temporaries = True
        sync(b, is_located=True)
        perform(b, "NOP", 0)
    else:
        b.check(is_quiet, "finaliser")


def sweep(b: Builder) -> None:
    """Frees the temporaries that nothing refers to any more."""
    b.before_effect(0)
    roots = {
        each.pointer: None
        for frame, index, value in b.state
        if frame.held[index] != CURRENT
        for each in walk(value)
        if type(each) is Boxed and each.constant is MISSING
    }
    b.call("sweep", "void", b.run, b.buffer(*roots), len(roots), writes=FRAMES)
    b.state.anchor = None
