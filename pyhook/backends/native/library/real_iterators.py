"""Real `map`, `filter`, `enumerate`, `zip` and `itertools` objects whose items need Python code.

A stand-in of frontend/adaptors.py takes the place of each turn.
"""

from __future__ import annotations

from types import GeneratorType, MethodWrapperType
from typing import Any

from .._runtime import take_number
from ..frontend.adaptors import ADAPTORS, STAND_INS
from ..ir.graph import FRAMES, Op
from ..specialise import boxing
from ..specialise.builder import Builder, Unsupported, class_guess
from ..specialise.guesses import FUNCTION, ITEMS, SECOND, SEQUENCE_ITERATOR, SOURCE, Guess
from ..specialise.registry import CALLABLES, Inline, function, instruction
from ..specialise.values import Boxed, Value, guesses_for, is_lazy, is_virtual, sole_guess
from . import callbacks, calls, containers, methods, scans
from .iterables import is_indexing

_PARTS: dict[type, tuple[Any, ...]] = {
    map: (SOURCE, FUNCTION),
    filter: (SOURCE, FUNCTION),
    enumerate: (ITEMS,),
    zip: (SOURCE, SECOND),
}
_DEEPEST = 3


def _can_follow(guesses: tuple[Guess, ...], depth: int = 0) -> bool:
    """Whether a loop over it is likely to have a typed form."""
    if len(guesses) != 1 or depth > _DEEPEST:
        return False
    (guess,) = guesses
    if (
        guess.cls is GeneratorType
        or guess.cls in ADAPTORS
        or scans.are_real(guesses)
        or is_indexing(guesses)
    ):
        return True
    keys = _PARTS.get(guess.cls, ())
    parts = [guess.part(key) for key in keys if key != FUNCTION]
    return bool(parts) and all(_can_follow(each, depth + 1) for each in parts)


def is_followed(value: Value) -> bool:
    is_one = type(value) is Boxed and class_guess(value) in STAND_INS
    return is_one and not scans.is_real(value) and _can_follow(guesses_for(value))


@instruction("GET_ITER")
@function(iter)
def _iterate(b: Builder, value: Value, /) -> Value | None:
    if type(value) is not Boxed or not is_followed(value):
        return None
    b.narrow(value, class_guess(value))
    return value


@instruction("next item")
def _next_item(b: Builder, iterator: Value) -> Inline | None:
    if type(iterator) is not Boxed or not is_followed(iterator):
        return None
    cls = class_guess(iterator)
    pointer = b.narrow(iterator, cls)
    if cls in ADAPTORS:
        # Its stand-in has only a profile to go by.
        script = b.task.script_of(STAND_INS[cls].__code__, "", b.site)
        if script is None or not b.task.runs(script)[0] or script in b.task.generic_turns:
            return None
        is_safe = b.call("may_stand_in", "i64", b.run, pointer, writes=FRAMES)
        b.check(b.binary("icmp ne", is_safe, 0), "shared")
        return callbacks.enter(b, STAND_INS[cls], Boxed(pointer, iterator.guesses, checked=cls))
    room = b.emit("buffer", "ptr", detail=3, writes=FRAMES)
    is_read = b.call("read_parts", "i64", b.run, pointer, room, writes=FRAMES)
    b.check(b.binary("icmp ne", is_read, 0), "element")
    found = [b.emit("load", "ptr", b.offset(room, 8 * i), writes=FRAMES) for i in range(2)]
    parts: list[Value] = [
        Boxed(each, containers.parts_of(iterator, key), is_safe=True)
        for each, key in zip(found, _PARTS[cls], strict=False)
    ]
    if cls is filter:
        has_function = [each.cls for each in guesses_for(parts[1])] != [type(None)]
        is_none = b.binary("icmp eq", found[1], b.object(None))
        b.check(b.negate(is_none) if has_function else is_none, "element")
        parts.append(b.constant(has_function))
    return callbacks.enter(b, STAND_INS[cls], *parts, *[iterator] * (cls is enumerate))


@function(take_number)
def _take_number(b: Builder, numbering: Value, /) -> Value:
    pointer = containers.exact_pointer_to(b, numbering, enumerate, SEQUENCE_ITERATOR)
    place = b.offset(pointer, "iterator.index")
    number = b.emit("load", "i64", place, writes=FRAMES)
    following = b.checked("add", number, 1)
    b.store(following, place, 0, FRAMES)
    b.state.anchor = None
    return b.integer(number)


def _runs_python(value: Value) -> bool:
    is_generator = class_guess(value) is GeneratorType
    return is_generator or is_followed(value) or is_indexing(guesses_for(value))


def source_of(b: Builder, value: Value) -> tuple[Op, tuple[Guess, ...]]:
    """For a builtin that asks it for an iterator, with the guesses at that."""
    if type(value) is Boxed and _runs_python(value):
        return b.narrow(value, class_guess(value)), value.guesses
    return scans.checked_iterable(b, value), scans.iterator_over(value)


def _make(b: Builder, sources: list[Value], callee: Value | None, *rest: Value) -> Value | None:
    is_needed = any(is_lazy(each) or _runs_python(each) for each in sources)
    return make(b, sources, callee, *rest) if is_needed else None


def make(b: Builder, sources: list[Value], callee: Value | None, *rest: Value) -> Value | None:
    cls = b.callee
    if any(is_virtual(each, "suspended") for each in sources):
        return None
    *sources, real = boxing.with_real_iterators(b, *sources, callee or b.constant(None))
    pointers, guesses = zip(*[source_of(b, each) for each in sources], strict=True)
    first = boxing.lend(b, real) if callee else []
    made = scans.new_real(b, cls, *first, *pointers, *boxing.lend(b, *rest))
    parts = *guesses, guesses_for(real)
    guesses_for(made)[0].parts = dict(zip(_PARTS[cls], parts, strict=False))
    return made


@function(map, filter)
def _new_map(b: Builder, callee: Value, source: Value, /) -> Value | None:
    return _make(b, [source], callee)


@function(enumerate)
def _new_numbering(b: Builder, iterable: Value, start: Value | None = None) -> Value | None:
    return _make(b, [iterable], None, *[b.integer(b.index(each)) for each in [start] if each])


@function(zip)
def _new_zip(b: Builder, first: Value, second: Value, /) -> Value | None:
    return _make(b, [first, second], None)


def behind_next(b: Builder, wrapper: Value) -> Boxed:
    """The iterator of an `iterator.__next__`."""
    guess = sole_guess(wrapper)
    if type(wrapper) is not Boxed or guess is None or guess.detail != "__next__":
        raise Unsupported
    found = b.call("behind_next", "ptr", b.narrow(wrapper, MethodWrapperType))
    return Boxed(b.present(found, "element"), guess.part("__self__"), is_safe=True)


def _call_wrapper(b: Builder, wrapper: Boxed, given: list[Value]) -> Any:
    if given:
        return methods.bind_by_wrapper(b, wrapper, *given) if len(given) == 1 else None
    return calls.dispatch(b, b.constant(next), [behind_next(b, wrapper)], {})


CALLABLES[MethodWrapperType] = _call_wrapper
