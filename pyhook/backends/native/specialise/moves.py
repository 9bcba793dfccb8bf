"""The steps that only move values among variables and the stack."""

from __future__ import annotations

from ..ir.graph import EVERYTHING
from . import boxing, frames, helpers, identity
from .builder import WAITING, Builder, are_numbers, class_guess
from .forms import CELL
from .guesses import MAX_GUESSES, WIDE
from .profiles import as_seen
from .state import CURRENT, EMPTY
from .values import (
    NULL,
    Boxed,
    Union,
    Value,
    Virtual,
    guesses_for,
    has_iterator,
    is_plain,
)

_MOST_KEPT = 4  # arrays that may be garbage, while expressions wait


def _keep_identity(b: Builder, index: int) -> None:
    """Otherwise a number or a tuple in two variables could be allocated once for each."""
    if b.step.argument in b.frame.script.opaque.identified:
        identity.make_real(b, b.frame.slots[index])


def _unbox_unless_opaque(b: Builder) -> None:
    """It may have kept its box for the sake of another variable."""
    frame, value = b.frame, b.frame.slots[-1]
    if type(value) is not Boxed or value.is_safe or frame.held[len(frame.slots) - 1] != EMPTY:
        return
    may_be_wide = (frame.script, "digits") in b.task.feedback.failed
    is_opaque = b.step.argument in frame.script.opaque.variables
    if are_numbers(value) and not is_opaque and not may_be_wide:
        b.frame.slots[-1] = b.plain_number(value) or value


def _load_fast(b: Builder) -> None:
    index = b.step.argument
    _keep_identity(b, index)
    value = b.frame.slots[index]
    if b.step.name == "LOAD_FAST_AND_CLEAR":
        b.state.assign(index, NULL)
    elif value is NULL:
        b.leave("raise")
        return
    elif type(value) is Union and NULL in value.options:
        value = b.frame.slots[index] = helpers.bound(b, value)
    if type(value) is Union and (option := b.attempt(_seen_option, b, value)):
        value = b.frame.slots[index] = option
    b.state.push(as_seen(b, value))


def _seen_option(b: Builder, value: Union) -> Value | None:
    """A variable that is used again for something else would hold up each use of it."""
    seen = b.profile()
    classes = {id(each.cls) for each in seen}
    classes |= {id(WIDE.cls)} if id(int) in classes else set()

    def is_possible(option: Value) -> bool:
        guesses = guesses_for(option)
        return not guesses or any(id(each.cls) in classes for each in guesses)

    possible = list(filter(is_possible, value.options))
    is_plain_use = b.step.name == "LOAD_FAST" and not boxing.identities_in(value)
    if len(possible) != 1 or not 0 < len(seen) <= MAX_GUESSES or WIDE in seen or not is_plain_use:
        return None
    tag = value.options.index(possible[0])
    return helpers.fenced(b, possible[0], b.check(b.binary("icmp eq", value.tag, tag), "type"))


def _store_fast(b: Builder) -> None:
    frame, index = b.frame, b.step.argument
    _keep_identity(b, -1)
    _unbox_unless_opaque(b)
    is_moved = frame.script.code.co_varnames[index : index + 1] == (".0",)  # by its one load
    if has_iterator(frame.slots[-1]) and not is_moved:
        boxing.with_real_iterators(b, frame.slots[-1])
    value, old = frame.slots[-1], frame.slots[index]
    if frame.held[len(frame.slots) - 1] == CURRENT and not is_plain(value):
        if type(value) is Boxed and frames.can_move_top(b, index):
            frames.move_top(b, index)
            return
        frames.sync(b, 1)
        value = frame.slots[-1]
        frames.perform(b, "STORE_FAST", 1)
        frame.slots[index], frame.held[index] = value, CURRENT
        return
    waiting = b.state.memo.get(WAITING)
    if waiting and getattr(class_guess(old), "__name__", "") == "ndarray":
        frames.postpone(b, [index])
    b.state.pop(1)
    b.state.assign(index, value)
    frame.index += 1
    # A chain of whole-array statements must not hold on to each of its results.
    is_due = waiting.arrays > _MOST_KEPT if waiting else type(old) is Boxed
    if b.state.has_temporaries and is_due and not b.state.displaced:
        frames.sweep(b)


def _delete_fast(b: Builder) -> None:
    index = b.step.argument
    value = b.frame.slots[index]
    if value is NULL:
        b.leave("raise")
        return
    if type(value) is Union and NULL in value.options:
        helpers.bound(b, value)
    b.state.assign(index, NULL)


def _pop_top(b: Builder) -> None:
    frame = b.frame
    value = frame.slots[-1]
    is_held = frame.held[len(frame.slots) - 1] == CURRENT and type(value) is Boxed
    if is_held and b.state.anchor is None:  # A generic form has just given it.
        frames.sync(b, 1)
        frames.perform(b, "POP_TOP", 1)
    else:
        b.state.pop(1)


def _copy(b: Builder) -> None:
    if has_iterator(b.frame.slots[-b.step.argument]):
        frames.sync(b, b.step.argument)
        b.emit("barrier", "void", writes=EVERYTHING)
    b.state.push(b.frame.slots[-b.step.argument])


def _swap(b: Builder) -> None:
    state, slots = b.state, b.frame.slots
    top, other = len(slots) - 1, len(slots) - b.step.argument
    first, second = slots[top], slots[other]
    state.assign(top, second)
    state.assign(other, first)


def _make_cell(b: Builder) -> None:
    index = b.step.argument
    b.state.assign(index, Virtual("cell", b.frame.slots[index], detail=CELL))


MOVES = {
    "LOAD_FAST": _load_fast,
    "LOAD_FAST_AND_CLEAR": _load_fast,
    "STORE_FAST": _store_fast,
    "DELETE_FAST": _delete_fast,
    "POP_TOP": _pop_top,
    "COPY": _copy,
    "SWAP": _swap,
    "MAKE_CELL": _make_cell,
}
