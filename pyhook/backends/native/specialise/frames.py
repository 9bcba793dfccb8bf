"""Keeps the real frames up to date, and runs generic forms on them."""

from __future__ import annotations

from collections.abc import Hashable

from pyhook.compiler import MISSING

from ..ir.emitter import bits_of
from ..ir.graph import EVERYTHING, FRAMES, Check, Op
from ..ir.types import FLOAT, INT, LONG, numpy
from .builder import Builder
from .shapes import Describer, snapshot
from .state import CURRENT, EMPTY, Frame
from .values import (
    ITERATORS,
    NULL,
    Boxed,
    Scalar,
    Union,
    Value,
    Virtual,
    guesses_for,
    has_iterator,
    is_plain,
    is_virtual,
    options_of,
    walk,
)


class NeedsFrame(Exception):
    """A helper that is called natively can have no frame, and so no generic form."""


def _bits(b: Builder, part: Op) -> Op:
    return b.cast("zext", b.cast("bitcast", part, f"i{bits_of(part.type)}"), "i64")


def own(b: Builder, value: Value) -> Op:
    """A new reference, or null for NULL."""
    if value is NULL:
        return b.const(0, "ptr")
    if type(value) is Boxed:
        return b.emit("incref", "ptr", value.pointer, writes=FRAMES)
    if type(value) is Scalar and value.type.family != "c":
        number, part = value.type, value.part
        if value.original is not MISSING:
            return b.emit("incref", "ptr", b.object(value.original), writes=FRAMES)
        if number.family == "b":
            truth = b.select(part, b.object(number.cls(True)), b.object(number.cls(False)))
            return b.emit("incref", "ptr", truth, writes=FRAMES)
        if number is LONG:
            return b.call("box_long", "ptr", b.run, *value.parts, writes=FRAMES)
        if number in (INT, FLOAT):
            return b.call(
                "box_int" if number is INT else "box_float", "ptr", b.run, part, writes=FRAMES
            )
        return b.call(
            "box_scalar", "ptr", b.run, b.object(number.cls), _bits(b, part), writes=FRAMES
        )
    parts = value.children()
    if is_virtual(value, "slice"):
        known = [
            each.constant if type(each) is Boxed else getattr(each, "original", MISSING)
            for each in parts
        ]
        if not any(each is MISSING for each in known):
            return b.emit("incref", "ptr", b.object(slice(*known)), writes=FRAMES)
        return b.call("box_slice", "ptr", b.run, *(own(b, each) for each in parts), writes=FRAMES)
    is_flat = len(set(parts)) == len(parts) and all(type(x) in (Boxed, Scalar) for x in parts)
    if is_virtual(value, "tuple") and is_flat:
        items = b.buffer(*(own(b, each) for each in parts))
        return b.call("box_tuple", "ptr", b.run, items, len(parts), writes=FRAMES)
    if type(value) is Union and len(parts) == 2 and NULL in parts:
        (other,) = (each for each in parts if each is not NULL)
        is_bound = b.binary("icmp ne", value.tag, parts.index(NULL))
        if type(other) is Scalar and other.type.family in "iuf":
            words = b.cast("zext", is_bound, "i64"), b.object(other.type.cls), _bits(b, other.part)
            return b.call("box_optional", "ptr", b.run, *words, writes=FRAMES)
        if type(other) is Boxed:
            pointer = b.select(is_bound, other.pointer, 0)
            return b.emit("incref", "ptr", pointer, detail="or null", writes=FRAMES)
    describer = Describer()
    shape = b.object(describer.shape(value))
    return b.call("box", "ptr", b.run, shape, b.buffer(*describer.words), writes=FRAMES)


def maybe_null(b: Builder, value: Boxed) -> Union:
    return Union(b.cast("zext", b.binary("icmp ne", value.pointer, 0), "i64"), (NULL, value))


def allocate(b: Builder) -> None:
    """Notes that the call's temporaries are about to grow."""
    if b.function.results is not None:
        raise NeedsFrame
    b.state.has_temporaries = True
    for loop in b.state.loops:
        loop.note(b, allocates=True)


def materialise(b: Builder, value: Value) -> Value:
    """Makes the real object, and puts it wherever the virtual one was."""
    allocate(b)
    boxed = Boxed(b.call("keep", "ptr", b.run, own(b, value), writes=FRAMES), guesses_for(value))
    boxed.is_safe = True
    real = maybe_null(b, boxed) if NULL in options_of(value) else boxed

    def replace(each: Value) -> Value:
        if each is not value and is_virtual(each, "tuple") and value in walk(each):
            return Virtual("tuple", *map(replace, each.children()))
        return real if each is value else each

    b.state.rewrite(replace)
    return real


def views_in(value: Value) -> list[Value]:
    """The parts that have an identity of their own. An iterator keeps a private view."""
    if is_virtual(value, "tuple"):
        return [view for item in value.children() for view in views_in(item)]
    if type(value) is Union:
        return [value] if any(map(views_in, value.options)) else []
    return [value] if is_virtual(value, "view") else []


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


def slot_address(b: Builder, frame: Frame, index: int) -> Op:
    assert frame.activation is not None
    return b.offset(b.load("ptr", frame.activation, "activation.slots"), 8 * index)


def sync(b: Builder, operands: int = 0) -> None:
    """Makes the frames own all that is borrowed, and hold each variable and these operands."""
    if b.function.results is not None:
        raise NeedsFrame
    state, top = b.state, b.frame
    b.before_effect(0)
    first_operand = len(top.slots) - operands
    for frame in state.frames:
        for index in range(len(frame.slots)):
            while views := views_in(frame.slots[index]):
                materialise(b, views[0])
            if frame is top and index >= first_operand and has_iterator(frame.slots[index]):
                materialise(b, frame.slots[index])
                frame.held[index] = min(frame.held[index], CURRENT - 1)
    for level in range(len(state.frames)):
        activate(b, level)
    # All is boxed before anything is let go of, since one slot may have lent to another.
    writes: list[tuple[Frame, int, Op, int]] = []
    boxes: dict[Value, Op] = {}
    for frame in state.frames:
        for index, held in enumerate(frame.held):
            value = frame.slots[index] if index < len(frame.slots) else NULL
            is_variable = index < frame.script.variables
            if held == CURRENT or (value is NULL and held == EMPTY):
                continue
            is_visible = is_variable and not has_iterator(value)
            if is_visible or value is NULL or (frame is top and index >= first_operand):
                writes.append((frame, index, _box(b, frame, index, value, boxes), held))
            elif not is_plain(value):
                writes.append((frame, index, _box(b, frame, index, _keeper(value), boxes), held))
            else:
                continue
            frame.held[index] = EMPTY if value is NULL else CURRENT
    if state.displaced:
        b.call(
            "locate", "void", activate(b, len(state.frames) - 1), b.step_address(top), writes=FRAMES
        )
    last = {(state.frames[level], index) for level, index, _, _ in state.displaced}
    for frame, index, pointer, held in sorted(writes, key=lambda each: each[:2] in last):
        if index < frame.script.variables:
            assert frame.activation is not None
            b.call("set_variable", "void", frame.activation, index, pointer, writes=FRAMES)
        elif held == EMPTY:
            b.store(pointer, slot_address(b, frame, index), 0, FRAMES)
        else:
            b.call("set_slot", "void", slot_address(b, frame, index), pointer, writes=FRAMES)
    if state.has_temporaries:
        b.call("drain", "void", b.run, writes=FRAMES)
    state.has_temporaries, state.displaced = False, []
    forget_world(b)


def forget_world(b: Builder) -> None:
    b.state.anchor, b.state.memo = None, {}
    for loop in b.state.loops:
        loop.note(b, syncs=True)


def _box(b: Builder, frame: Frame, index: int, value: Value, boxes: dict[Value, Op]) -> Op:
    if type(value) is Boxed or value is NULL:
        return own(b, value)
    if value in boxes:
        return b.emit("incref", "ptr", boxes[value], detail="or null", writes=FRAMES)
    variables = frame.slots[: frame.script.variables]
    home = variables.index(value) if value in variables else index
    if home != index and frame.held[home] == CURRENT and not has_iterator(value):
        return b.emit("incref", "ptr", read_slot(b, frame, home), detail="or null", writes=FRAMES)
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
    """Runs a generic form on frames that are up to date, and takes its operands off the stack."""
    frame = b.frame
    top = slot_address(b, frame, len(frame.slots))
    outcome = b.call(name, "i64", b.run, b.step_address(frame), top, writes=EVERYTHING)
    for _ in range(pops):
        frame.slots.pop()
        frame.held[len(frame.slots)] = EMPTY
    check = b.emit("check", "void", b.binary("icmp sge", outcome, 0), writes=FRAMES)
    # Most of these exits spill the same few values, or none, and so can be one.
    key: Hashable = tuple(
        (each.script, each.index * (each is not frame), *_unsynced(each)) for each in b.state.frames
    )
    if key not in b.after_states:
        b.after_states[key] = snapshot(b.state, after_generic=True)
    check.check, check.state = Check(None, "after"), b.after_states[key]
    return outcome


def _unsynced(frame: Frame) -> list[tuple[int, Value]]:
    return [
        (index, frame.slots[index])
        for index in range(frame.script.variables, len(frame.slots))
        if frame.holding(index) != CURRENT or has_iterator(frame.slots[index])
    ]


def settle(b: Builder) -> None:
    """Lets go of what the last instruction has displaced, so that finalisers run on time."""
    state, np = b.state, numpy()
    quiet = (list, tuple, str, np.ndarray if np else str)
    is_quiet = not b.has_failed("finaliser") and all(
        not has_iterator(old)
        and (held != CURRENT or not any(old in walk(value) for _, _, value in state))
        and (
            held != CURRENT
            or index < state.frames[level].script.variables
            or [each.cls in quiet[2:] for each in guesses_for(old)] == [True]
        )
        for level, index, old, held in state.displaced
    )
    if not is_quiet:
        sync(b)
        perform(b, "NOP", 0)
        return
    b.before_effect(0)
    allocate(b)
    state.anchor = None
    for level, index, _, _ in state.displaced:
        b.succeeded(b.call("release", "i64", b.run, level, index, writes=FRAMES), "finaliser")
        state.frames[level].held[index] = EMPTY
    state.displaced = []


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
