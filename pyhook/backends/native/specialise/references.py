"""Counts references. Typed code borrows, until something may be freed.

Before that, the state takes a reference to each object that it borrows. It lets go of one as soon
as no variable or operand has the object, which is when the interpreter would.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ..ir.graph import FRAMES, Op
from ..ir.types import number_type
from .builder import Builder
from .state import CURRENT, State
from .values import Boxed, Value, walk

_KEPT = "kept"


def kept(b: Builder, pointer: Op, distance: int | str) -> Op:
    """Loads an object that outlives the call."""
    return b.emit("load", "ptr", b.offset(pointer, distance), detail=_KEPT)


def adopt(b: Builder, pointer: Op, may_be_null: bool = False) -> Op:
    """Takes over a new reference. Unless a value holds it after this step, it is let go of."""
    b.state.owned = {**b.state.owned, pointer.root: may_be_null}
    return pointer


def share(b: Builder, pointer: Op, may_be_null: bool = False) -> Op:
    """A new reference, for something that is sure to keep it. That may be the state's own."""
    if pointer.root in b.state.owned:
        b.state.owned = {k: v for k, v in b.state.owned.items() if k is not pointer.root}
        return pointer
    return _increase(b, pointer, may_be_null)


def _increase(b: Builder, pointer: Op, may_be_null: bool) -> Op:
    if pointer.known == 0:
        return pointer
    return b.emit("incref", "ptr", pointer, detail=may_be_null or None, writes=FRAMES)


def borrowed(values: Iterable[Value]) -> dict[Op, bool]:
    """Their references that the caller does not keep alive."""
    return {k: v for each in values for k, v in each.pointers.items() if k.detail is not _KEPT}


def unkept(state: State, values: Iterable[Value]) -> dict[Op, bool]:
    """Those that no real frame keeps alive either."""
    found = borrowed(values)
    for frame in state.frames if found else ():
        if frame.pushed == CURRENT:
            pairs = zip(frame.slots, frame.held, strict=False)
            for value in frame.function, *(x for x, held in pairs if held == CURRENT):
                for pointer in value.pointers:
                    found.pop(pointer, None)
    return found


def values_in(state: State) -> Iterator[Value]:
    for frame in state.frames:
        yield frame.function
        yield from frame.slots


def secure(b: Builder, values: Iterable[Value] | None = None) -> None:
    """Owns what these values borrow, or else what the whole state does."""
    state = b.state
    hold(b, unkept(state, values_in(state) if values is None else values))


def hold(b: Builder, pointers: dict[Op, bool]) -> None:
    state = b.state
    fresh = {k: v for k, v in pointers.items() if k not in state.owned}
    for pointer, may_be_null in fresh.items():
        _increase(b, pointer, may_be_null)
    if fresh:
        state.owned = {**state.owned, **fresh}


def secure_atoms(b: Builder) -> None:
    """For a store that frees an atom, or changes it in place."""
    values = [value for _, _, value in b.state]

    def may_be_atom(each: Value) -> bool:
        if type(each) is not Boxed or each.is_safe:
            return False
        if each.checked is not None:
            return number_type(each.checked) is not None
        return each.pointer.root not in b.state.memo

    staying = values[: len(values) - b.step.pops]
    secure(b, [x for x in staying if x.pointers and any(map(may_be_atom, walk(x)))])


def before_freeing(b: Builder) -> None:
    """For a routine that lets go of objects with `Run::drop`."""
    b.before_effect()
    secure(b)
    b.state.has_freed = True


def release(b: Builder, pointers: Iterable[Op]) -> Op:
    """Gives whether that has left no finaliser to be run."""
    owned = b.state.owned = dict(b.state.owned)
    return b.all(
        *[
            b.emit("release", "i1", each, detail=owned.pop(each) or None, writes=FRAMES)
            for each in list(pointers)
        ]
    )


def _sources(pointer: Op) -> list[Op]:
    root = pointer.root
    return [*_sources(root.args[1]), *_sources(root.args[2])] if root.name == "select" else [root]


def owns(state: State, pointer: Op) -> bool:
    return any(each in state.owned for each in _sources(pointer))


def surplus(state: State, wanted: Iterable[Op]) -> list[Op]:
    used = {source for each in wanted for source in _sources(each)}
    return [each for each in state.owned if each not in used]


def conform(b: Builder, wanted: Iterable[tuple[Op, bool]]) -> None:
    """Passes on one reference for each of these. What is left over has been passed on as well, as
    a word of a union that was chosen by its tag.
    """
    for pointer, may_be_null in wanted:
        share(b, pointer, may_be_null)
    release(b, b.state.owned)
