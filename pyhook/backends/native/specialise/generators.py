"""Real generators, whose way to the next `yield` is compiled into the loop that consumes them.

The state takes the generator's slots, and gives them back at the `yield`. Meanwhile the generator
counts as running, and stays on its consumer's stack, where the driver finds it after an exit.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from types import CellType, FunctionType, GeneratorType
from typing import Any, NamedTuple

from pyhook.compiler import variable_names

from ..frontend import flow
from ..frontend.script import Script
from ..ir.graph import FRAMES, Block, Op
from . import boxing, references
from .builder import Builder, Unsupported
from .guesses import FUNCTION, Guess, distinct
from .profiles import as_seen
from .state import EMPTY, Frame, State
from .values import NULL, Boxed, Value, Virtual

MOST_STEPS = 900  # of a generator
_MOST_KINDS = 3
_DEEPEST_CHAIN = 6


class Stop(NamedTuple):
    script: Script
    step: int
    function: Guess
    is_at_hand: Op


def _stack_sources(script: Script, stop: int) -> tuple[flow.Source, ...]:
    """Of the slots that wait at the stop."""
    step = script.steps[stop]
    return script.stack_sources[stop][: step.depth - step.pops]


def _can_take_over(b: Builder, script: Script, stop: int) -> bool:
    """In a long chain of `yield from`, the run-time does better, since it passes by each level."""
    if not script.steps[stop].argument:
        return True
    source = _stack_sources(script, stop)[-1]
    delegates = [x for x in script.profile.get(source, ()) if x.cls is GeneratorType]
    scripts = [b.task.known_script(each.detail) if each.detail else None for each in delegates]
    return all(each and each.usual_depth() <= _DEEPEST_CHAIN for each in scripts)


def _usual_stops(b: Builder, guess: Guess) -> tuple[Script, list[int]]:
    script = b.task.known_script(guess.detail)
    if script is None or not guess.part(FUNCTION) or script in b.task.feedback.compiled_apart:
        raise Unsupported
    runs, steps = b.task.runs(script), script.steps
    stops = [each for each in script.stops if runs[each + 1]]
    is_small = b.task.size_of(script) <= MOST_STEPS
    # In a handler, it would have to keep the exception for itself.
    is_plain = all(steps[each].rank == each for each in script.stops)
    is_plain = is_plain and all(_can_take_over(b, script, each) for each in stops)
    if not (stops and is_small and is_plain and script.returns_none()):
        raise Unsupported
    return script, stops


def is_recursive(b: Builder, stops: list[Stop]) -> bool:
    return any(frame.script is each.script for frame in b.state.frames for each in stops)


def stops_to_inline(b: Builder, generator: Value) -> list[Stop] | None:
    stops = find_stops(b, generator)
    return stops if stops and not is_recursive(b, stops) else None


def find_stops(b: Builder, generator: Value) -> list[Stop] | None:
    """After a check that it waits at one of them."""
    if type(generator) is not Boxed or b.inlined > b.task.inlining_budget:
        return None
    guesses = [each for each in generator.guesses if each.cls is GeneratorType and each.detail]
    if not 0 < len(guesses) <= _MOST_KINDS or any(
        each.cls is not GeneratorType for each in generator.guesses
    ):
        return None
    pointer, found = b.narrow(generator, GeneratorType), []
    for guess in guesses:
        script, stops = _usual_stops(b, guess)
        offset = b.call("generator_offset", "i64", pointer, b.object(script.code), writes=FRAMES)
        for stop in stops:
            is_at_hand = b.binary("icmp eq", offset, script.steps[stop].offset)
            found.append(Stop(script, stop, guess.part(FUNCTION)[0], is_at_hand))
    b.check(b.any(*(each.is_at_hand for each in found)), "generator", generator)
    return found


def _bound_variables(script: Script, stop: int) -> int:
    """As a set of bits. A handler may delete any but a cell."""
    code = script.code
    is_plain = script.is_fusible() and not any(x.name == "PUSH_EXC_INFO" for x in script.steps)
    is_new = stop == script.stops[0]
    bound = flow.bound_at(script.steps, stop, script.parameters) if is_plain or is_new else 0
    cells = {*code.co_cellvars, *code.co_freevars}
    return bound | sum(1 << i for i, name in enumerate(variable_names(code)) if name in cells)


def read_slot(b: Builder, room: Op, place: int) -> Op:
    return b.emit("load", "ptr", b.offset(room, 8 * place), writes=FRAMES)


def _take_slots(b: Builder, room: Op, stop: Stop) -> list[Value]:
    script, code = stop.script, stop.script.code

    def take(index: int, guesses: Any, is_bound: bool = True) -> Value:
        pointer = references.adopt(b, read_slot(b, room, 1 + index), not is_bound)
        value = Boxed(pointer, guesses, ((script, index),))
        return value if is_bound else boxing.maybe_null(b, value)

    sent = b.frame.slots[1] if b.step.argument else b.constant(None)  # as in `callers.send`
    bound, seen, slots = _bound_variables(script, stop.step), script.read_from_variables(), []
    for index, name in enumerate(variable_names(code)):
        is_cell, is_bound = name in code.co_cellvars + code.co_freevars, bool(bound >> index & 1)
        is_unset = stop.step == script.stops[0] and not is_bound
        guesses = (Guess(CellType),) if is_cell else distinct(seen[index])
        slots.append(NULL if is_unset else take(index, guesses, is_bound))
    for index, source in enumerate(_stack_sources(script, stop.step), script.variables):
        is_filled = script.steps[source[0]].name not in ("PUSH_NULL", "LOAD_METHOD")
        slots.append(take(index, script.profile.get(source, ()), is_filled))
    return [*slots, sent]


def _each_way(b: Builder, groups: list[list[Stop]]) -> Iterator[list[Stop]]:
    """Gives each once the builder stands in the branch where the generator is at one of them."""
    state, site = b.state, b.site
    for group in groups:
        rest = b.block
        if group is not groups[-1]:
            b.block, rest = b.branch(b.any(*(each.is_at_hand for each in group)))
        b.state, b.site = state.copy(), site
        yield group
        b.block = rest


def enter_each(b: Builder, stops: list[Stop]) -> Iterator[list[tuple[Block, State]]]:
    """For each kind of generator, the states after its stops, with its frame on top."""
    generator: Any = b.frame.slots[-1]
    # A new one's objects are virtual, and would only make unions with the others'.
    groups = itertools.groupby(stops, lambda x: (x.script, x.step == x.script.stops[0]))
    kinds = [list(group) for _, group in groups]
    for kind in _each_way(b, kinds):
        script, starts = kind[0].script, []
        size = 1 + script.variables + max(script.steps[each.step].depth for each in kind)
        room = b.emit("buffer", "ptr", detail=size, writes=FRAMES)
        b.call("enter_generator", "void", generator.pointer, room, writes=FRAMES)
        function = Boxed(read_slot(b, room, 0), (kind[0].function,), checked=FunctionType)
        b.state.anchor = None
        b.inlined += b.task.size_of(script)
        for (stop,) in _each_way(b, [[each] for each in kind]):
            frame = Frame(script, function, [])
            frame.slots, frame.index = _take_slots(b, room, stop), stop.step + 1
            b.state.frames.append(frame)
            starts.append((b.block, b.state))
        yield starts


def may_fuse(b: Builder, script: Script) -> bool:
    """A frame object that is kept past a `yield` needs a real generator."""
    failed = b.task.feedback.failed
    return script.is_fusible() and all(((script, x), "held") not in failed for x in script.stops)


def _running(b: Builder) -> Op:
    generator = b.state.frames[-2].slots[-1]
    assert type(generator) is Boxed
    return generator.pointer


def suspend(b: Builder) -> Value:
    """At a `yield`. Gives the item."""
    for index in range(len(b.frame.slots) - 1):
        boxing.shared_number(b, *boxing.with_real_iterators(b, b.frame.slots[index]))
    *slots, item = b.frame.slots
    room = b.buffer(*[boxing.own(b, each) for each in slots])
    b.call("suspend_generator", "void", _running(b), room, b.step_address(b.frame), writes=FRAMES)
    if b.frame.pushed != EMPTY:
        level = len(b.state.frames) - 1
        b.call("pass_frame_object", "void", b.run, level, _running(b), writes=FRAMES)
    b.state.anchor = None
    return as_seen(b, item)


def finish(b: Builder) -> None:
    """At its return."""
    references.before_freeing(b)
    b.call("finish_generator", "void", b.run, _running(b), writes=FRAMES)
    b.state.anchor = None


def as_virtual(b: Builder) -> Virtual:
    """The generator whose frame is on top. The tag of a union must not hide a virtual object."""
    for index in range(len(b.frame.slots)):
        boxing.escape(b, b.frame.slots[index])
    frame = b.frame
    slots = frame.slots[: len(frame.slots) - b.step.pops]
    return Virtual("suspended", frame.function, *slots, detail=(frame.script, frame.index))
