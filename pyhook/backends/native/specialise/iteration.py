"""The steps that take the next item, from a typed iterator or from an inlined generator."""

from __future__ import annotations

import functools
from collections.abc import Hashable
from typing import Any, Protocol

from ..ir.graph import Op
from . import generators, joins, merging, splitting
from .builder import Builder
from .profiles import as_seen
from .registry import INSTRUCTIONS, Inline
from .state import EMPTY, MAX_DEPTH, Frame, State
from .values import NULL, Boxed, Deferred, Value, Virtual, is_virtual, options_of


class Walk(Protocol):
    b: Builder
    level: int
    returns: list[tuple[Any, State, Value]]
    yields: list[tuple[Any, State, Value]]

    def nested(self, *place: Hashable) -> Walk: ...
    def run_from(self, starts: list[joins.Edge]) -> None: ...
    def go_to(self, index: int) -> None: ...
    def go_on(self) -> None: ...
    def inline(self, call: Inline) -> None: ...
    def pop_frame(self, *results: Value) -> None: ...
    def push_result(self, expected: Any) -> None: ...
    def fork(self, jumps: Op, on_jump: Any = None, on_next: Any = None) -> bool: ...
    def fork_generically(self, on_jump: Any = None, on_next: Any = None) -> bool: ...


def send(walk: Walk) -> bool:
    b = walk.b
    found = None if b.is_unseen else b.attempt(*INSTRUCTIONS["SEND"], b, *b.operands)
    if found is None:
        (rule,) = INSTRUCTIONS["delegated item"]
        if walk.level > 1 and not b.is_unseen and (call := b.attempt(rule, b, *b.operands)):
            walk.inline(call)
            return True
        return walk.fork_generically()
    has_more, take = found

    def advance() -> bool:
        b.state.push(b.constant(None))  # An exit finds the step's operands.
        b.profiled = b.profile()
        if (taken := b.attempt(take)) is None:
            b.leave("iteration")
            return False
        b.frame.slots[-2:] = taken
        return True

    return walk.fork(b.negate(has_more), lambda: b.state.push(b.constant(None)), advance)


def for_iter(walk: Walk) -> bool:
    b = walk.b
    top = b.frame.slots[-1]
    if type(top) is Virtual and top.kind == "map" and _map(walk, top):
        return True
    has_room = len(b.state.frames) < MAX_DEPTH - 2 and not b.is_unseen
    if has_room and (stops := b.attempt(generators.stops_to_inline, b, top)):
        return _resume_real(walk, stops)
    (rule,) = INSTRUCTIONS["FOR_ITER"]
    found = b.attempt(rule, b, top)
    if found is None:
        for rule in () if b.is_unseen else INSTRUCTIONS["next item"]:
            if call := b.attempt(rule, b, top):
                walk.inline(call)
                b.task.note_turn(call.script)
                return True

        def drop() -> None:
            b.frame.slots.pop()
            b.frame.held[len(b.frame.slots)] = EMPTY

        return walk.fork_generically(drop, lambda: walk.push_result(()))
    has_more, take = found

    def advance() -> bool:
        is_plain_item = not is_virtual(b.frame.slots[-1], "enumerate", "zip", "grid")
        b.profiled = b.profile() if is_plain_item else ()
        taken = b.attempt(take)
        if taken is None:
            b.leave("iteration")
            return False
        b.frame.slots[-1:] = taken
        return True

    return walk.fork(b.negate(has_more), lambda: b.state.pop(1) and None, advance)


def _map(walk: Walk, iterator: Virtual) -> bool:
    """The call stands in the step's place, so the iterator is one item on while it runs."""
    b, (callee, *sources), context = walk.b, iterator.items, walk.b.context
    (rule,) = INSTRUCTIONS["FOR_ITER"]
    found = context not in b.task.unsplit and b.attempt(rule, b, Virtual("zip", *sources))
    if not found:
        return False
    has_more, take = found

    def call() -> Any:
        anchor, b.profiled = b.anchor(), ()
        advanced, arguments = take()
        b.frame.slots[-1] = Virtual("map", callee, *advanced.items, detail=iterator.detail)
        if b.state.anchor is None or b.state.anchor.frames[1:] != anchor.frames[1:]:
            return None
        b.profiled = b.profile()
        return INSTRUCTIONS["mapped item"][0](b, iterator.detail, callee, *arguments.items)

    def advance() -> bool:
        result = b.attempt(call)
        if isinstance(result, Value) and not isinstance(result, Deferred):
            b.state.push(result)
            return True
        if type(result) is Inline and not result.is_native:
            walk.inline(result)
        else:
            b.task.unsplit.add(context)
            b.task.is_settled = False
            b.leave("leave")
        return False

    return walk.fork(b.negate(has_more), lambda: b.state.pop(1) and None, advance)


def _generator_and_count(iterator: Value) -> tuple[Any, Any]:
    parts = iterator.children() if is_virtual(iterator, "enumerate") else (iterator, NULL)
    return parts[0], parts[-1]


def _fused_starts(b: Builder, function: Boxed) -> list[joins.Edge]:
    """One for each place where it may have stopped, with its frame on top."""
    starts = []
    b.anchor()
    for iterator in splitting.each_option(b, b.frame.slots[-1]):
        generator, count = _generator_and_count(iterator)
        script, stop = generator.detail
        b.frame.slots[-1] = iterator
        b.state.assign(len(b.frame.slots) - 1, count)
        b.state.frames.append(Frame(script, function, [*generator.items[1:], b.constant(None)]))
        b.frame.index = stop + 1
        starts.append((b.block, b.state))
    return starts


def resume_fused(walk: Walk) -> bool:
    """Runs a fused generator to each yield that can come next. False for any other iterator.

    Meanwhile its slot has the count of an `enumerate` around it, or nothing.
    """
    b, target = walk.b, walk.b.step.target
    options = list(map(_generator_and_count, options_of(b.frame.slots[-1])))
    if len(b.state.frames) >= MAX_DEPTH or not all(is_virtual(x, "suspended") for x, _ in options):
        return False
    kinds = {(x.detail[0], x.items[0].pointer, count is not NULL) for x, count in options}
    if len(kinds) > 1:
        return False
    ((script, _, is_numbered),) = kinds
    starts = _fused_starts(b, functools.reduce(merging.join, (x.items[0] for x, _ in options)))
    b.inlined += b.task.size_of(script)
    inner = walk.nested(script)
    inner.run_from(starts)
    for b.block, b.state, _ in inner.returns:
        walk.pop_frame()
        b.state.pop(1)
        walk.go_to(target)
    for b.block, b.state, _ in inner.yields:
        iterator, item = generators.as_virtual(b), as_seen(b, b.frame.slots[-1])
        if is_numbered:
            number: Any = b.state.frames[-2].slots[-1]
            following = b.integer(b.emit("add", "i64", number.part, 1, detail="nsw"))
            iterator = Virtual("enumerate", iterator, following)
            item = Virtual("tuple", number, item)
        b.state.frames[-2].slots[-1] = iterator
        walk.pop_frame(item)
        walk.go_on()
    return True


def _resume_real(walk: Walk, stops: list[generators.Stop]) -> bool:
    b, target = walk.b, walk.b.step.target
    for starts in generators.enter_each(b, stops):
        inner = walk.nested(b.frame.script, b.frame.index)
        inner.run_from(starts)
        for b.block, b.state, _ in inner.returns:
            generators.finish(b)
            walk.pop_frame()
            b.state.pop(1)
            walk.go_to(target)
        for b.block, b.state, _ in inner.yields:
            walk.pop_frame(generators.suspend(b))
            walk.go_on()
    return True
