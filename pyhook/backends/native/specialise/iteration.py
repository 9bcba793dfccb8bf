"""The steps that take the next item, from a typed iterator or from an inlined generator."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, Protocol

from ..ir.graph import Op
from . import generators
from .builder import Builder
from .profiles import as_seen
from .registry import INSTRUCTIONS, Inline
from .state import EMPTY, MAX_DEPTH, Frame, State
from .values import NULL, Deferred, Value, Virtual, is_virtual


class Walk(Protocol):
    b: Builder
    level: int
    returns: list[tuple[Any, State, Value]]
    yields: list[tuple[Any, State, Value]]

    def nested(self, *place: Hashable) -> Walk: ...
    def run(self) -> None: ...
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
    parts: Any = top.children() if is_virtual(top, "enumerate") else [top]
    if is_virtual(parts[0], "suspended") and len(b.state.frames) < MAX_DEPTH:
        return _resume(walk, *parts)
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


def _resume(walk: Walk, generator: Virtual, count: Any = NULL) -> bool:
    """Runs a fused generator to each yield that can come next.

    Meanwhile its slot has the count of an `enumerate` around it, or nothing.
    """
    b, target, (script, stop) = walk.b, walk.b.step.target, generator.detail
    b.anchor()
    b.state.assign(len(b.frame.slots) - 1, count)
    function, *slots = generator.items
    b.state.frames.append(Frame(script, function, [*slots, b.constant(None)]))
    b.frame.index = stop + 1
    b.inlined += b.task.size_of(script)
    inner = walk.nested(script, stop)
    inner.run()
    for b.block, b.state, _ in inner.returns:
        walk.pop_frame()
        b.state.pop(1)
        walk.go_to(target)
    for b.block, b.state, _ in inner.yields:
        iterator, item = generators.as_virtual(b), as_seen(b, b.frame.slots[-1])
        if count is not NULL:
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
    for stop in generators.enter_each(b, stops):
        inner = walk.nested(stop.script, stop.step)
        inner.run()
        for b.block, b.state, _ in inner.returns:
            generators.finish(b)
            walk.pop_frame()
            b.state.pop(1)
            walk.go_to(target)
        for b.block, b.state, _ in inner.yields:
            walk.pop_frame(generators.suspend(b))
            walk.go_on()
    return True
