"""Decides when array expressions are worked out, which of them share a loop, and how.

An expression waits, on the stack or in variables, until an effect, a branch or a use of its memory.
Until then every exit goes back to a point before it, so it needs no form in the interpreter.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from ...ir.graph import FRAMES, Op
from ...ir.types import Number
from ...specialise import liveness
from ...specialise.builder import LATE_WARNING, WAITING, Builder, Unsupported
from ...specialise.values import NULL, Value
from .. import floats
from . import contention, creation, extents, loops, plans
from .arrays import Array, product
from .nodes import FUNCTION, Node, cost_of, inputs, operations, reached, stored

_MOST_INLINE_AXES = 3
# The elements up to which a plain loop beats the call of a vector loop: with `exp` or its like,
# in general, and along one dense row, which LLVM vectorises itself.
_SHORT_FUNCTION, _SHORT, _SHORT_ROW = 8, 100, 400
_TOLERATED = 6  # times as many, for which a plain loop is kept once it has been compiled
_WORTH_STORING = 24  # the cost past which a value is not worked out twice
_LARGE = 50_000  # elements, beside which the cost of a generic form is lost
_NOT_INLINE = ("large", "array", "layout", "overlap")


class Way(enum.Flag):
    INLINE = enum.auto()
    VECTORS = enum.auto()
    EITHER = INLINE | VECTORS


class Expression(Node):
    def force(self, b: Builder) -> Value:
        return materialise(b, self).owner


class Waiting(NamedTuple):
    """In the state while it may hold an expression."""

    unused: tuple[Node, ...] = ()  # No loop has looked for the errors of these yet.
    arrays: int = 0  # how many have been made meanwhile

    def finish(self, b: Builder, operands: int, target: Array | None = None) -> None:
        """Leaves no expression in the state but among that many operands.

        With a target, the step is a fused store into it.
        """
        top, kept = b.frame, b.frame.slots[len(b.frame.slots) - operands :]
        wanted: dict[Node, None] = {}
        unread: dict[Node, None] = {}
        for frame in b.state.frames:
            frame.slots = slots = frame.slots[:]
            for index, value in enumerate(slots[: len(slots) - operands * (frame is top)]):
                if not isinstance(value, Node):
                    continue
                if liveness.is_live(b, frame, index) or (value in kept and target is None):
                    wanted[value] = None
                elif liveness.ends_unseen(b, frame, target is not None):
                    slots[index] = NULL
                else:
                    unread[value] = None
        covered = reached(b, [*wanted, *(each for each in kept if isinstance(each, Node))])
        for each in self.unused:
            if each not in covered and (each in unread or _may_fail(b, each)):
                wanted[each] = None
        wanted.update((each, None) for each in unread if not _may_be_lazy(b, each, target))
        if wanted and operands and target is None and contention.is_contended(b):
            # Other threads could spoil the rule's checks, so the next pass does this before them.
            _refuse(b, [b.site], "patience")
        for group in _groups(b, wanted):
            _work_out(b, group)
        for group in _groups(b, [each for each in unread if each not in wanted]):
            _work_out(b, group, is_lazy=True)
        if not any(isinstance(value, Node) for _, _, value in b.state):
            _stop_waiting(b)


def _may_fail(b: Builder, node: Node) -> bool:
    return any(each.may_warn or each.cost > 1 for each in operations(b, [node]))


def _may_be_lazy(b: Builder, node: Node, target: Array | None) -> bool:
    """Not if it is short, nor if the store is about to overwrite an input that is as large."""
    if stored(b, node) or any(each.table for each in operations(b, [node])):
        return False
    rank = sum(size.known != 1 for size in node.sizes)
    full = (x for x in inputs(b, [node]) if sum(size.known != 1 for size in x.sizes) == rank)
    if target and any(each.owner.pointers == target.owner.pointers for each in full):
        return False
    return way_for(b, node.sizes, [node]) is not Way.INLINE


def _stop_waiting(b: Builder) -> None:
    b.state.memo = {k: v for k, v in b.state.memo.items() if k is not WAITING}


def note_effect(b: Builder) -> None:
    """For a store whose own operands were the last expressions."""
    _stop_waiting(b)
    b.state.anchor = None


def wait(b: Builder, node: Node) -> None:
    waiting = b.state.memo.get(WAITING, Waiting())
    unused = (each for each in waiting.unused if each not in node.operands)
    b.remember(WAITING, waiting._replace(unused=(*unused, node)))


def note_used(b: Builder, roots: Sequence[Node], arrays: int = 0) -> None:
    if (waiting := b.state.memo.get(WAITING)) is not None:
        unused = tuple(each for each in waiting.unused if each not in roots)
        b.remember(WAITING, Waiting(unused, waiting.arrays + arrays))


def _groups(b: Builder, nodes: Iterable[Node]) -> Iterator[list[Node]]:
    """Those of one shape share a loop, and so what they have in common."""
    rest = sorted(nodes, key=lambda each: each.serial)
    while rest:
        group = [rest.pop(0)]
        for each in rest[:]:
            if _may_join(b, group, each):
                group.append(each)
                rest.remove(each)
        yield group


def _may_join(b: Builder, group: Sequence[Node], node: Node) -> bool:
    has_room = len(inputs(b, [*group, node])) + len(group) < plans.MOST_OPERANDS
    return has_room and extents.are_equal(b, group[0].sizes, node.sizes)


def worth_storing(b: Builder, root: Node) -> list[Node]:
    """The costly parts of an expression that will be needed again."""
    needed = {
        value
        for frame, index, value in b.state
        if isinstance(value, Node) and liveness.is_live(b, frame, index)
        if frame is not b.frame or index < len(frame.slots) - b.step.pops
    }
    found: list[Node] = []
    for each in operations(b, [root]):
        is_costly = each in needed and cost_of(b, [each], found) >= _WORTH_STORING
        if is_costly and _may_join(b, [root, *found], each):
            found.append(each)
    return found


def way_for(b: Builder, sizes: Sequence[Op], roots: Sequence[Node]) -> Way:
    if len(sizes) > _MOST_INLINE_AXES or any(each.is_dynamic for each in roots):
        return Way.VECTORS
    if any(map(b.has_failed, _NOT_INLINE)):
        return Way.VECTORS
    count = extents.expected_count(b, sizes)
    if count.is_likely:
        return Way.INLINE if count.size <= _short(b, roots) else Way.VECTORS
    is_worth_both = b.state.loops or not b.step.reaches_loop
    return Way.EITHER if is_worth_both and not contention.is_contended(b) else Way.VECTORS


def _short(b: Builder, roots: Sequence[Node]) -> int:
    if any(each.cost >= FUNCTION for each in operations(b, roots)):
        return _SHORT_FUNCTION
    strides = [(each.strides, each.element.size) for each in inputs(b, roots)]
    return _SHORT_ROW if all([x.known for x in own] == [size] for own, size in strides) else _SHORT


def run(
    b: Builder,
    way: Way,
    sizes: Sequence[Op],
    roots: Sequence[Node],
    inline: Callable[[], Value],
    vectors: Callable[[], Value],
    target: Array | None = None,
) -> Value:
    """A plain loop that stores into the target must not have to wait with any element."""
    if way is Way.VECTORS:
        return vectors()
    count, short = product(b, sizes), _short(b, roots)
    is_safe = loops.is_safe_to_store(b, target, inputs(b, roots)) if target else b.all()
    if way is Way.EITHER:
        # A store takes two plain loops.
        is_short = floats.within(b, count, 0, short // 4 if target else short)
        return b.choose(b.all(is_short, is_safe), inline, vectors)
    b.check(is_safe, "overlap")
    b.check(floats.within(b, count, 0, _TOLERATED * short), "large")
    return inline()


def allocate_like(
    b: Builder, way: Way, roots: Sequence[Node], results: Sequence[tuple[Number, dict[int, Op]]]
) -> list[Array]:
    """New arrays, laid out as NumPy would for these operands. Each has some of their axes."""
    sizes, order, arrays = roots[0].sizes, None, inputs(b, roots)
    has_order = any(sum(x.known != 1 for x in axes.values()) > 1 for _, axes in results)
    shaped = [each for each in arrays if sum(x.known != 1 for x in each.sizes) > 1]
    if has_order and way is Way.INLINE:
        for each in shaped:
            creation.require_c_order(b, each)
    elif has_order and shaped:
        is_dynamic = any(each.is_dynamic for each in roots)
        strides = (x for each in arrays for x in plans.strides_in(b, each, len(sizes), is_dynamic))
        words = b.buffer(*sizes, *strides)
        found = b.call("memory_order", "i64", len(sizes), len(arrays), words, writes=FRAMES)
        if b.has_failed("layout") or any(x.strides[0].known == x.element.size for x in shaped):
            order = b.after(b.check(b.binary("icmp sge", found, 0), "order"), found)
        else:
            b.check(b.binary("icmp eq", found, 0), "layout")
    made = [creation.allocate(b, element, list(axes.values())) for element, axes in results]
    if order is None:
        return made
    return [
        creation.arrange(b, each, order, len(sizes), list(axes))
        for each, (_, axes) in zip(made, results, strict=True)
    ]


def keep(b: Builder, pairs: Sequence[tuple[Node, Array]]) -> None:
    """From here on, each expression is its array."""
    owners: dict[Any, Value] = {node: array.owner for node, array in pairs}
    b.state.memo = {**b.state.memo, **dict(pairs)}
    b.state.rewrite(lambda value: owners.get(value, value))
    note_used(b, [node for node, _ in pairs], len(pairs))


def _leave_unfilled(b: Builder, pairs: Sequence[tuple[Node, Array]]) -> None:
    """Only the variables get the arrays, since compiled code must not read them."""
    plans.defer(b, pairs)
    owners: dict[Any, Value] = {node: array.owner for node, array in pairs}
    for frame in b.state.frames:
        count = frame.script.variables
        frame.slots = [owners.get(x, x) for x in frame.slots[:count]] + frame.slots[count:]
    note_used(b, (), len(pairs))


def fill(b: Builder, way: Way, pairs: Sequence[tuple[Node, Array]]) -> None:
    def through(work: Callable[[Builder, Sequence[tuple[Node, Array]]], None]) -> Value:
        work(b, pairs)
        return NULL

    roots = [node for node, _ in pairs]
    inline, vectors = (lambda: through(loops.fill)), (lambda: through(plans.compute))
    run(b, way, roots[0].sizes, roots, inline, vectors)


def _weigh(b: Builder, roots: Sequence[Node]) -> None:
    """A large operation that shares its loop with no other is left to NumPy, if that is faster."""
    steps = operations(b, roots)
    count = extents.expected_count(b, roots[0].sizes)
    if len(steps) != 1 or count.size < _LARGE or not count.is_likely:
        return
    shaped = (each for each in inputs(b, roots) if any(x.known != 1 for x in each.sizes[-1:]))
    is_strided = any(all(x.known != each.element.size for x in each.strides) for each in shaped)
    if steps[0].is_no_gain or (is_strided and steps[0].cost < FUNCTION and not steps[0].table):
        _refuse(b, [steps[0].site], "no gain")


def _work_out(b: Builder, group: Sequence[Node], is_lazy: bool = False) -> None:
    """It is too late for a generic form here, so a failure counts against the last operation."""
    site, insists = b.site, b.insists
    b.site, b.insists = group[-1].site, True
    try:
        way = Way.VECTORS if is_lazy else way_for(b, group[0].sizes, group)
        results = [(each.element, dict(enumerate(each.sizes))) for each in group]
        pairs = list(zip(group, allocate_like(b, way, group, results), strict=True))
        if is_lazy:
            _leave_unfilled(b, pairs)
        else:
            _weigh(b, group)
            fill(b, way, pairs)
            keep(b, pairs)
    finally:
        b.site, b.insists = site, insists


def materialise(b: Builder, node: Node) -> Array:
    if stored(b, node) is None:
        _work_out(b, [*(each for each in worth_storing(b, node) if each is not node), node])
    array = stored(b, node)
    assert array is not None
    return array


def leave_to_numpy(b: Builder, node: Node) -> None:
    """Its loop has failed, so each of its parts would fail in turn, one compile after the other."""
    _refuse(b, [each.site for each in operations(b, [node])], "warning")


def _refuse(b: Builder, sites: Sequence[Any], reason: str) -> None:
    """The next pass treats them as if this check had failed there."""
    for site in sites:
        if (site, reason) not in b.task.feedback.failed:
            b.task.feedback.failed.add((site, reason))
            b.task.is_settled = False


def store(b: Builder, target: Array, source: Node) -> None:
    """The source has the target's type, and can be broadcast to its shape."""
    if len(target.sizes) > plans.MOST_AXES or b.has_failed("window"):
        raise Unsupported
    target.require_writable(b)
    if (array := stored(b, source)) is not None and array.key == target.key:
        return  # the last step of `a[1:] += x`
    wait(b, source)
    note_used(b, [source])
    b.state.memo[WAITING].finish(b, b.step.reads, target)
    b.before_effect()
    way, sizes = way_for(b, target.sizes, [source]), target.sizes
    siblings = [x for x in inputs(b, [source]) if x.owner.pointers == target.owner.pointers]
    if any(each.table for each in operations(b, [source])):
        way = Way.VECTORS
    elif any(x.key != target.key for x in siblings) and extents.expected_count(b, sizes).size > 8:
        # They may well overlap.
        way = Way.VECTORS if contention.is_contended(b) else way | Way.VECTORS

    def inline() -> Value:
        loops.store(b, target, source)
        return b.boolean(False)

    def vectors() -> Value:
        return b.boolean(plans.store(b, target, source))

    is_late: Any = run(b, way, sizes, [source], inline, vectors, target)
    note_effect(b)
    if is_late.part.known is None:
        b.remember(LATE_WARNING, is_late.part)
