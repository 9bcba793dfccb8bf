"""Extremes, sums, sorting, heaps and bisection, of items that compare without running Python."""

from __future__ import annotations

import bisect
import heapq

from ..ir.graph import ATOMS, FRAMES, LISTS, Op
from ..ir.types import BOOL, number_type
from ..specialise import boxing, comparing, references
from ..specialise.builder import Builder, Unsupported
from ..specialise.comparing import takes_methods
from ..specialise.guesses import ITEMS, Guess
from ..specialise.registry import function
from ..specialise.values import Value, guesses_for, is_none, number_guess
from . import containers, sequences
from .containers import change, exact_pointer_to, items_of

_WRITTEN = LISTS | ATOMS
_RECORDS = tuple, list


def _ordered(*guesses: Guess) -> None:
    """The later items of a tuple or a list are compared only in a tie, so they may be anything."""
    for later in (x for each in guesses if each.cls in _RECORDS for x in each.part(ITEMS)):
        comparing.accepts(later, ("__lt__", "__eq__"), is_optional=True)
    first = [x for each in guesses for x in (each.part(0) if each.cls in _RECORDS else [each])]
    if not containers.are_plain(first, "__lt__", "__eq__"):
        raise Unsupported


def _is_folded(source: Value) -> bool:
    """Whether a compiled loop over unboxed numbers does better."""
    items = items_of(source)
    are_numbers = bool(items) and all(number_type(each.cls) for each in items)
    is_sequence = containers.is_exactly(source, list, tuple)
    return (is_sequence and are_numbers) or containers.is_exactly(
        source, range, str, bytes, bytearray
    )


@function(min, max)
def _extreme(b: Builder, source: Value, /) -> Value | None:
    is_items = containers.is_exactly(source, type({}.items()))
    if _is_folded(source) or is_items or containers.gives_tuples(source):
        return None
    _ordered(*items_of(source))
    operands = containers.source_of(b, source), int(b.callee is max)
    found = b.present(b.call("find_extreme", "ptr", *operands, writes=FRAMES), "element")
    return b.stored(lambda _: found, items_of(source))


@function(sum)
def _sum(b: Builder, source: Value, /) -> Value | None:
    items = items_of(source)
    if _is_folded(source) or not all(each.cls in (int, float, bool) for each in items):
        return None
    operands = b.run, b.object(sum), containers.source_of(b, source)
    made = b.present(b.call("sum_items", "ptr", *operands, writes=FRAMES), "element")
    return b.boxed(references.adopt(b, made), [x for x in items if x.cls is not bool])


def _direction(b: Builder, source: Value, key: Value | None, reverse: Value | None) -> Op:
    is_flag = reverse is None or number_guess(reverse) is BOOL
    if (key and not is_none(key)) or not is_flag:
        raise Unsupported
    if not containers.are_plain(items_of(source), "__lt__", "__eq__"):
        _ordered(*items_of(source))
    return b.cast("zext", b.number(reverse).part, "i64") if reverse else b.const(0)


@function(sorted)
@takes_methods
def _sorted(
    b: Builder, source: Value, /, *, key: Value | None = None, reverse: Value | None = None
) -> Value:
    b.expected = guesses_for(source) if containers.is_exactly(source, list) else ()
    operands = _direction(b, source, key, reverse), containers.source_of(b, source)
    return containers.make(b, list, items_of(source), "sorted_items", b.run, *operands[::-1])


@function(list.sort)
@takes_methods
def _sort(
    b: Builder, target: Value, /, *, key: Value | None = None, reverse: Value | None = None
) -> Value:
    operands = sequences.as_list(b, target), _direction(b, target, key, reverse)
    return change(b, "list_sort", b.run, *operands, writes=_WRITTEN)


def _heap(b: Builder, heap: Value, *added: Value) -> list[Op]:
    for item in added:
        containers.note(heap, guesses_for(item))
    _ordered(*items_of(heap), *(guess for item in added for guess in guesses_for(item)))
    return [exact_pointer_to(b, heap, list), *boxing.lend(b, *added)]


@function(heapq.heappush)
@takes_methods
def _push(b: Builder, heap: Value, item: Value, /) -> Value:
    return change(b, "heap_push", *_heap(b, heap, item), writes=_WRITTEN)


@function(heapq.heappop)
@takes_methods
def _pop(b: Builder, heap: Value, /) -> Value:
    _ordered(*b.profile())  # It may have held other classes than when it was sampled.
    return containers.take(b, "heap_pop", *_heap(b, heap), writes=_WRITTEN, guesses=items_of(heap))


@function(heapq.heapreplace, heapq.heappushpop)
@takes_methods
def _exchange(b: Builder, heap: Value, item: Value, /) -> Value:
    routine = "heap_replace" if b.callee is heapq.heapreplace else "heap_push_pop"
    return containers.take(
        b, routine, *_heap(b, heap, item), writes=_WRITTEN, guesses=items_of(heap)
    )


@function(heapq.heapify)
@takes_methods
def _arrange(b: Builder, heap: Value, /) -> Value:
    return change(b, "heap_arrange", *_heap(b, heap), writes=_WRITTEN)


@function(bisect.bisect_left, bisect.bisect_right)
@takes_methods
def _bisect(
    b: Builder, a: Value, x: Value, lo: Value | None = None, hi: Value | None = None
) -> Value:
    _ordered(*items_of(a), *guesses_for(x))
    bounds = b.index(lo) if lo else 0, b.index(hi) if hi and not is_none(hi) else -1
    a, x = boxing.storable(b, a, x)
    operands = exact_pointer_to(b, a, list, tuple), *boxing.lend(b, x), *bounds
    place = comparing.call(
        b, "bisect", "i64", *operands, int("right" in b.callee.__name__), writes=FRAMES
    )
    b.check(b.binary("icmp sge", place, 0), "element")
    return b.integer(place)


@function(bisect.insort_left, bisect.insort_right)
def _insert(
    b: Builder, a: Value, x: Value, lo: Value | None = None, hi: Value | None = None
) -> Value | None:
    (x,) = boxing.storable(b, x)
    return sequences.insert(b, a, _bisect(b, a, x, lo, hi), x)
