"""Instances that builtins iterate over, by their `__iter__` or else by their `__getitem__`."""

from __future__ import annotations

from types import FunctionType, GeneratorType
from typing import Any

from pyhook.compiler import MISSING

from .._runtime import end_indexing
from ..frontend import callers, protocols
from ..ir.graph import FRAMES
from ..specialise import boxing, classes, references
from ..specialise.builder import Builder, class_guess
from ..specialise.guesses import ITEMS, SEQUENCE_ITERATOR, Guess
from ..specialise.registry import Inline, function, instruction
from ..specialise.values import (
    ITERATORS,
    Boxed,
    Value,
    Virtual,
    guesses_for,
    has_iterator,
    is_virtual,
)
from . import calls, containers, owners, scans
from .callbacks import enter

SIZES = "__len__", "__length_hint__"  # A list or a tuple first asks how long its source is.


def _is_indexed(b: Builder, cls: type) -> bool:
    lacks_iterator = classes.lookup(b, cls, "__iter__") is MISSING
    return lacks_iterator and type(classes.lookup(b, cls, "__getitem__")) is FunctionType


def is_iterable(b: Builder, source: Value, *unasked: str) -> bool:
    """Whether Python code gives its items, and it has none of the methods that go unasked."""
    cls = class_guess(source)
    if cls is None or type(source) not in (Boxed, Virtual) or not calls.is_plain_class(cls):
        return False
    owners.check_class(b, source)
    is_python = type(classes.lookup(b, cls, "__iter__")) is FunctionType or _is_indexed(b, cls)
    return is_python and all(classes.lookup(b, cls, each) is MISSING for each in unasked)


@instruction("GET_ITER")
@function(iter)
def _start_indexing(b: Builder, source: Value, /) -> Value | None:
    if not is_iterable(b, source) or not _is_indexed(b, class_guess(source)):
        return None
    (source,) = boxing.escape(b, source)
    made = scans.new_real(b, iter, *boxing.lend(b, source), cls=SEQUENCE_ITERATOR)
    guesses_for(made)[0].parts[ITEMS] = guesses_for(source)
    return made


def is_indexing(guesses: tuple[Guess, ...]) -> bool:
    """Whether it is likely to be what `iter` makes for an instance that has no `__iter__`."""
    sources = [x for each in guesses if each.cls is SEQUENCE_ITERATOR for x in each.part(ITEMS)]
    return len(guesses) == len(sources) == 1 and calls.is_plain_class(sources[0].cls)


@instruction("GET_ITER")
def _iterate(b: Builder, iterator: Value) -> Value | None:
    if type(iterator) is not Boxed or not is_indexing(iterator.guesses):
        return None
    b.narrow(iterator, SEQUENCE_ITERATOR)
    return iterator


@instruction("next item")
def _next_indexed(b: Builder, iterator: Value) -> Inline | None:
    if type(iterator) is not Boxed or not is_indexing(iterator.guesses):
        return None
    pointer = b.narrow(iterator, SEQUENCE_ITERATOR)
    held, index = (
        b.emit("load", machine, b.offset(pointer, f"iterator.{name}"), writes=FRAMES)
        for machine, name in (("ptr", "sequence"), ("i64", "index"))
    )
    source = Boxed(b.present(held, "element"), containers.parts_of(iterator), is_safe=True)
    owners.check_class(b, source)
    if type(classes.lookup(b, class_guess(source), "__getitem__")) is not FunctionType:
        return None
    b.checked("add", index, 1)
    return enter(b, callers.next_indexed, iterator, source, b.integer(index))


@function(end_indexing)
def _end_indexing(b: Builder, iterator: Value, /) -> Value:
    place = b.offset(
        containers.exact_pointer_to(b, iterator, SEQUENCE_ITERATOR), "iterator.sequence"
    )
    b.before_effect()
    references.secure(b)
    references.adopt(b, b.emit("load", "ptr", place, writes=FRAMES), True)
    b.store(b.const(0, "ptr"), place, 0, FRAMES)
    b.state.anchor = None
    return b.constant(None)


@function(callers.as_given)
def _as_given(b: Builder, iterator: Value, *_: Value) -> Value | None:
    if type(iterator) is not Boxed:
        return iterator if is_virtual(iterator, *ITERATORS) else None
    is_builtin = class_guess(iterator) in (GeneratorType, SEQUENCE_ITERATOR)
    if not is_builtin and not scans.is_real(iterator):
        return None
    b.narrow_to_any(iterator, [each.cls for each in iterator.guesses])
    return iterator


def _through(b: Builder, stand_ins: tuple[Any, ...], first: list[Value], sources: Any) -> Any:
    """The stand-in for so many sources calls the builtin with their iterators."""
    builtin, has_instance = b.constant(b.callee), any(_gives_builtin(b, x) for x in sources)
    if not has_instance or len(sources) > len(stand_ins) or any(map(has_iterator, sources)):
        return None
    if any(map(has_iterator, first)):
        return None
    return enter(b, stand_ins[len(sources) - 1], builtin, *first, *sources)


def _gives_builtin(b: Builder, source: Value) -> bool:
    """One that is its own iterator would need a wrapper."""
    return is_iterable(b, source, "__next__")


@function(zip)
def _zip(b: Builder, /, *sources: Value) -> Any:
    return _through(b, (callers.over_one, callers.over_two, callers.over_three), [], sources)


@function(enumerate)
def _enumerate(b: Builder, source: Value, /, start: Value | None = None) -> Any:
    return _through(
        b, (callers.number_from,), [b.integer(b.index(start) if start else 0)], [source]
    )


@function(map, filter)
def _map(b: Builder, callee: Value, /, *sources: Value) -> Any:
    stand_ins = (callers.map_one, callers.map_two)[: 1 + (b.callee is map)]
    return _through(b, stand_ins, [callee], sources)


def _asks_length(builtin: Any) -> tuple[bool, bool] | None:
    """Whether it does so before it asks for an iterator, and whether after. Releases differ."""
    asked = []

    class Probe:
        def __len__(self) -> int:
            asked.append("len")
            return 0

        def __iter__(self) -> Any:
            asked.append("iter")
            return iter(())

    builtin(Probe())
    before, after = asked[0] == "len", asked[-1] == "len"
    return (before, after) if len(asked) == 1 + before + after else None


_ASKED = {each: _asks_length(each) for each in (list, tuple, sorted)}


@function(*_ASKED)
def _copy_sized(b: Builder, source: Value, /) -> Any:
    builtin, asked = b.callee, _ASKED[b.callee]
    if asked is None or not is_iterable(b, source, "__next__", "__length_hint__"):
        return None
    length = classes.lookup(b, class_guess(source), "__len__")
    if length is not MISSING and type(length) is not FunctionType:
        return None
    when = (b.constant(each and length is not MISSING) for each in asked)
    items = enter(b, callers.copy_sized, source, *when)
    if builtin is sorted:
        return calls.within(b, protocols.sort, [b.constant(None), b.constant(False)], items)
    return items if builtin is list else calls.within(b, protocols.to_tuple, [], items)
