"""The interpreter's state at one point, and how much of it the real frames hold."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from typing import Any

from pyhook.compiler import MISSING

from ..frontend.script import Script
from ..ir.graph import FrameState, Op
from .values import NULL, Boxed, Scalar, Value, is_plain

MAX_DEPTH = 16  # frames, which has to stay below the run-time's margin for recursion

# What a slot of the real frame holds. It is never an object with a finaliser that the program
# has let go of.
EMPTY = 0
STALE = 1  # nothing, or the box of an earlier number
UNSURE = 2  # that, or the value
CURRENT = 3  # the value; for an iterator, what keeps its sequences alive


def join_held(one: int, other: int) -> int:
    return one if one == other else STALE if max(one, other) == STALE else UNSURE


class Frame:
    __slots__ = ("activation", "function", "held", "index", "pushed", "script", "slots")

    def __init__(self, script: Script, function: Boxed, arguments: list[Value]) -> None:
        self.script, self.function, self.index = script, function, 0
        self.slots = arguments + [NULL] * (script.variables - len(arguments))  # then the stack
        self.held = [EMPTY] * (script.variables + script.stack_size)
        self.pushed = EMPTY  # the same, of the real frame as a whole
        self.activation: Op | None = None

    def copy(self) -> Frame:
        copy = Frame.__new__(Frame)
        copy.script, copy.function, copy.index = self.script, self.function, self.index
        copy.slots, copy.held = self.slots[:], self.held[:]
        copy.pushed, copy.activation = self.pushed, self.activation
        return copy

    def holding(self, index: int) -> int:
        """An empty slot is up to date for an unbound variable."""
        is_null = index < len(self.slots) and self.slots[index] is NULL
        is_current = is_null and self.held[index] == EMPTY and self.pushed == CURRENT
        return CURRENT if is_current else self.held[index]


class State:
    __slots__ = (
        "anchor",
        "displaced",
        "frames",
        "has_freed",
        "has_temporaries",
        "loops",
        "memo",
        "owned",
    )

    def __init__(self, frames: list[Frame]) -> None:
        self.frames = frames  # The inlined helpers follow the function.
        self.loops: tuple[Any, ...] = ()
        # An earlier state with no effect since. The checks from there on share its exit.
        self.anchor: FrameState | None = None
        self.has_temporaries = False
        self.has_freed = False  # A routine may have left a finaliser to be run.
        self.displaced: list[tuple[int, int]] = []  # slots to be emptied, by level and index
        # Copies share these two, so they are replaced and not changed.
        self.memo: dict[Hashable, Any] = {}
        self.owned: dict[Op, bool] = {}  # one reference to each, and whether it may be null

    def copy(self) -> State:
        copy = State([each.copy() for each in self.frames])
        copy.loops, copy.anchor, copy.memo = self.loops, self.anchor, self.memo
        copy.has_temporaries, copy.displaced = self.has_temporaries, self.displaced[:]
        copy.has_freed, copy.owned = self.has_freed, self.owned
        return copy

    def __iter__(self) -> Iterator[tuple[Frame, int, Value]]:
        for frame in self.frames:
            for index, value in enumerate(frame.slots):
                yield frame, index, value

    def assign(self, index: int, value: Value, was_atom: bool = False) -> None:
        frame = self.frames[-1]
        old, held = frame.slots[index], frame.held[index]
        frame.slots[index] = value
        if held < UNSURE or old is value:
            return
        if was_atom or is_plain(old):
            frame.held[index] = EMPTY if old is NULL and held == CURRENT else STALE
        else:
            frame.held[index] = UNSURE
            self.displaced.append((len(self.frames) - 1, index))

    def push(self, *values: Value) -> None:
        self.frames[-1].slots += values

    def pop(self, count: int, atoms: Any = ()) -> list[Value]:
        slots = self.frames[-1].slots
        values = slots[len(slots) - count :]
        for value in reversed(values):
            self.assign(len(slots) - 1, NULL, value in atoms)
            slots.pop()
            held = self.frames[-1].held
            held[len(slots)] = EMPTY if held[len(slots)] == CURRENT else held[len(slots)]
        return values

    def pointers(self) -> dict[Op, bool]:
        found: dict[Op, bool] = {}
        for frame in self.frames:
            found.update(frame.function.pointers)
            for value in frame.slots:
                if value is not NULL and type(value) is not Scalar:
                    found.update(value.pointers)
        return found

    def has_dead(self) -> bool:
        """Whether it owns a reference that no variable or operand has."""
        if not self.owned:
            return False
        unfound = set(self.owned)
        for frame in reversed(self.frames):
            for value in (*reversed(frame.slots), frame.function):
                if type(value) is Boxed and value.constant is MISSING:
                    if (root := value.pointer.root).block is not None:
                        unfound.discard(root)
                elif value is not NULL and type(value) is not Scalar:
                    unfound.difference_update(value.pointers)
                if not unfound:
                    return False
        return True

    def rewrite(self, change: Callable[[Value], Value]) -> None:
        """Puts other forms of the same objects in their place."""
        for frame in self.frames:
            frame.slots = list(map(change, frame.slots))
