"""Typed values for the slots of a frame that is running, or of a suspended generator's."""

from __future__ import annotations

import functools
from types import FunctionType, GeneratorType
from typing import Any

from . import _runtime
from .frontend import flow
from .frontend.script import Script
from .ir.graph import FRAMES, Op
from .library.iterators import numbered, take_over
from .specialise import boxing, frames, generators, references
from .specialise.builder import Builder, Unsupported, are_numbers
from .specialise.guesses import ITEMS, Guess, distinct, guess_of
from .specialise.state import CURRENT, EMPTY
from .specialise.values import NULL, Boxed, Value, Virtual, is_virtual

_TURNS_PER_YIELD = 12


class LiveFrame:
    def __init__(self, script: Script, index: int, values: dict[int, Any]) -> None:
        self._script, self._index = script, index
        self._guesses = {slot: guess_of(value) for slot, value in values.items()}
        self._source: Op | None = None  # a comprehension's parameter
        self._bound = flow.bound_at(script.steps, index, script.parameters)
        self._expected = script.read_from_variables(index)
        for slot, each in self._guesses.items():
            self._expected[slot].insert(0, each)

    def enter(self, b: Builder) -> None:
        """Fills in the builder's frame, which stands for this one."""
        frame, count = b.frame, self._script.variables + self._script.steps[self._index].depth
        found = [self._boxed(b, frames.read_slot(b, frame, slot), slot) for slot in range(count)]
        frame.slots = [boxing.maybe_null(b, each) for each in found]
        frame.held[:count] = [CURRENT] * count
        b.anchor()
        if self._script.code.co_varnames[:1] == (".0",):
            self._source = found[0].pointer
        takes_over = not self._yields_often()
        frame.slots = [self._typed(b, each, slot, takes_over) for slot, each in enumerate(found)]
        for slot, value in enumerate(frame.slots):
            if value is NULL or _is_fused(value):
                frame.held[slot] = EMPTY
        for slot, value in enumerate(frame.slots):
            if _is_fused(value):
                references.before_freeing(b)
                address = frames.slot_address(b, frame, slot)
                b.call("discard_generator", "void", b.run, address, writes=FRAMES)
                b.state.anchor = None

    def _yields_often(self) -> bool:
        """If so its iterators stay real, since each yield would have to make them again."""
        runs, steps = self._script.runs(), self._script.steps
        turns = sum(count for count, step in zip(runs, steps, strict=True) if step.loop_end >= 0)
        return turns < _TURNS_PER_YIELD * sum(runs[each] for each in self._script.stops[1:])

    def _boxed(self, b: Builder, pointer: Op, slot: int) -> Boxed:
        return b.boxed(pointer, distinct(self._expected[slot]), (self._script, slot))

    def _typed(self, b: Builder, value: Boxed, slot: int, takes_over: bool = True) -> Value:
        script, guess = self._script, self._guesses.get(slot)
        is_free = slot >= script.variables - script.is_fold - len(script.code.co_freevars)
        is_iterator = slot >= script.variables and guess and hasattr(guess.cls, "__next__")
        is_bound = is_free or self._bound >> slot & 1
        if not is_iterator and (b.has_failed("lookup") or not is_bound):
            number = slot not in script.opaque.variables and b.attempt(_optional_number, b, value)
            return number or boxing.maybe_null(b, value)
        if guess is None:
            b.check(b.binary("icmp eq", value.pointer, 0), "lookup")
            return NULL
        b.insists = True
        value.pointer, b.insists = b.present(value.pointer), False
        rule = _TAKE_OVER.get(id(guess.cls), take_over)
        if guess.cls is enumerate and [x.cls for x in guess.part(ITEMS)] != [GeneratorType]:
            rule = take_over
        if rule is take_over and self._source is not None:
            rule = functools.partial(_take_over_source, self._source)
        return (is_iterator and takes_over and b.attempt(rule, b, value, guess)) or value


def _is_fused(value: Value) -> bool:
    return is_virtual(value.children()[0] if is_virtual(value, "enumerate") else value, "suspended")


def _optional_number(b: Builder, value: Boxed) -> Value | None:
    def unbox() -> Value:
        present = Boxed(b.here(value.pointer), value.guesses, value.origins)
        return b.without_identity(b.any_number(present))

    is_bound = b.binary("icmp ne", value.pointer, 0)
    return b.choose(is_bound, unbox, lambda: NULL) if are_numbers(value) else None


def _take_over_source(parameter: Op, b: Builder, value: Boxed, guess: Guess) -> Value:
    """A comprehension's parameter has its iterator too, but is never read again."""
    is_same = b.binary("icmp eq", parameter, value.pointer)
    return take_over(b, value, guess, b.select(is_same, b.const(2, "i32"), b.const(1, "i32")))


def _take_over_generator(b: Builder, value: Boxed, guess: Guess) -> Value:
    found = _runtime.generator_state(guess.example)
    script = found and b.task.script_of(found[0].__code__, "")
    if not found or not script or not script.is_fusible():
        raise Unsupported
    function, offset, values = found
    stop = next(index for index in script.stops if script.steps[index].offset == offset)
    operands = b.narrow(value, GeneratorType), b.object(script.code), offset
    count = script.variables + script.steps[stop].depth - script.steps[stop].pops
    room = b.emit("buffer", "ptr", detail=count + 1, writes=FRAMES)
    is_there = b.call("read_generator", "i64", *operands, room, writes=FRAMES)
    b.check(b.binary("icmp ne", is_there, 0), "shared")
    maker, *pointers = _read(b, room, count + 1)
    frame = LiveFrame(script, stop + 1, values)
    slots = [
        frame._typed(b, frame._boxed(b, each, slot), slot) for slot, each in enumerate(pointers)
    ]
    own = Boxed(maker, (guess_of(function),), checked=FunctionType)
    return Virtual("suspended", own, *slots, detail=(script, stop))


def _take_over_enumerate(b: Builder, value: Boxed, guess: Guess) -> Value:
    pointer = b.narrow(value, enumerate)
    holders, source, count = (
        b.emit("load", machine, b.offset(pointer, name), writes=FRAMES)
        for machine, name in (
            ("i32", "object.count"), ("ptr", "enumerate.iterator"), ("i64", "iterator.index"),
        )
    )  # fmt: skip
    b.check(b.binary("icmp eq", holders, 1), "shared")
    generator = _take_over_generator(b, Boxed(source, guess.part(ITEMS)), *guess.part(ITEMS))
    return numbered(b, generator, count)


def _take_over_map(b: Builder, value: Boxed, guess: Guess) -> Value:
    callee, *sources = map(guess_of, guess.example.__reduce__()[1])
    room = b.emit("buffer", "ptr", detail=len(sources) + 1, writes=FRAMES)
    is_there = b.call("read_map", "i64", b.narrow(value, map), len(sources), room, writes=FRAMES)
    b.check(b.binary("icmp ne", is_there, 0), "shared")
    function, *iterators = _read(b, room, len(sources) + 1)
    inner = (
        take_over(b, Boxed(x, (each,)), each) for x, each in zip(iterators, sources, strict=True)
    )
    return Virtual("map", b.boxed(function, [callee], "mapped"), *inner, detail=map)


def _read(b: Builder, room: Op, count: int) -> list[Op]:
    return [generators.read_slot(b, room, place) for place in range(count)]


_TAKE_OVER = {
    id(GeneratorType): _take_over_generator,
    id(enumerate): _take_over_enumerate,
    id(map): _take_over_map,
}
