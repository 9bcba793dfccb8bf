"""Tuples, lists and buffers, read and written in place."""

from __future__ import annotations

import array
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

from pyhook.compiler import MISSING

from ..ir.graph import ATOMS, DATA, FRAMES, LISTS, STRUCTURE, Op
from ..ir.types import BOOL, FLOAT, INT, Number
from ..specialise import boxing, identity, references
from ..specialise.builder import Builder, Unsupported, class_guess
from ..specialise.guesses import ITEMS, MAX_TUPLE, Guess, distinct
from ..specialise.helpers import made_here, note_item
from ..specialise.registry import function, instruction, takes_deferred
from ..specialise.values import (
    MUTABLE,
    NULL,
    Boxed,
    Deferred,
    Scalar,
    Union,
    Value,
    Virtual,
    guesses_for,
    has_iterator,
    is_none,
    is_virtual,
    number_guess,
    options_of,
    sole_guess,
    walk,
)
from . import derived, slots
from .floats import convert

_MAX_VIRTUAL = 48  # values in a tuple that is not allocated
_MAX_CHOICES = 8

TYPE_CODES = tuple("bBhHiIlLqQfd")  # Those of `array.array` that stand for numbers.


class Sequence(NamedTuple):
    size: Op
    get: Callable[[Op], Value]  # of a position that is in range
    put: Callable[[Op, Value], None] | None = None


OPENERS: dict[type, Callable[[Builder, Any], Sequence]] = {}


def as_builtin(b: Builder, value: Value, *names: str) -> Value:
    """An instance of a subclass of list or tuple passes for one, if it has these methods of it.

    The result is only for a rule's own use.
    """
    seen = derived.seen(value)
    base = next((each for each in (list, tuple) if derived.has_subclass(value, each)), None)
    # For a few classes, the walk runs the step once for each.
    if base is None or (len(seen) > 1 and not derived.has_many_classes(value)):
        return value
    if (pointer := b.attempt(derived.pointer_to, b, value, base, *names)) is None:
        return value
    assert type(value) is Boxed
    builtin = Guess(base)
    builtin.parts[ITEMS] = distinct(item for each in seen for item in each.part(ITEMS))
    return Boxed(pointer, (builtin,), value.origins, base)


def as_list(b: Builder, value: Value) -> Op:
    """For one of `list`'s own methods."""
    value = as_builtin(b, value)
    if type(value) is not Boxed or class_guess(value) is not list:
        raise Unsupported
    return b.narrow(value, list)


def open_sequence(b: Builder, value: Value) -> Sequence:
    value = as_builtin(b, value, "__len__", "__getitem__", "__setitem__", "__iter__")
    opener = OPENERS.get(class_guess(value))
    if opener is None or len(options_of(value)) > 1:
        raise Unsupported
    return opener(b, value)


def _part(value: Value, key: Any) -> tuple[Guess, ...]:
    guess = sole_guess(value)
    return guess.part(key) if guess else ()


def is_atom(value: Value) -> bool:
    return all(type(each) is Scalar or is_none(each) for each in options_of(value))


def as_atom(b: Builder, value: Value) -> Value:
    return b.without_identity(value if is_atom(value) else b.number(value))


def _open_tuple(b: Builder, value: Value) -> Sequence:
    if (
        type(value) is Boxed
        and value.constant is not MISSING
        and len(value.constant) <= _MAX_CHOICES
    ):
        value = Virtual("tuple", *map(b.constant, value.constant))
    if type(value) is Virtual:
        items = value.items

        def pick(index: Op, first: int = 0) -> Value:
            if index.known is not None or first == len(items) - 1:
                return items[index.known or first]  # type: ignore[no-any-return]
            if boxing.identities_in(value, MUTABLE):
                raise Unsupported
            is_first = b.binary("icmp eq", index, first)
            return b.choose(is_first, lambda: items[first], lambda: pick(index, first + 1))

        return Sequence(
            b.const(len(items)), lambda index: pick(index) if items else b.constant(None)
        )
    assert type(value) is Boxed
    pointer = b.narrow(value, tuple)

    def get(index: Op) -> Value:
        key = ITEMS if index.known is None else index.known
        at = b.offset(b.offset(pointer, "tuple.items"), b.binary("mul", index, 8))
        return b.stored(lambda _: b.load("ptr", at), _part(value, key), key)

    return Sequence(b.load("i64", pointer, "object.size"), get)


def _open_list(b: Builder, value: Boxed) -> Sequence:
    pointer, header = b.narrow(value, list), STRUCTURE | LISTS

    def slot(index: Op) -> Op:
        return b.offset(b.load("ptr", pointer, "list.items", header), b.binary("mul", index, 8))

    def get(index: Op) -> Value:
        return b.stored(
            lambda reads: b.load("ptr", slot(index), 0, header | reads), _part(value, ITEMS)
        )

    def put(index: Op, item: Value) -> None:
        note_item(value, item)
        slots.store(b, slot(index), item, LISTS, ATOMS)

    return Sequence(b.load("i64", pointer, "object.size", header), get, put)


def _open_buffer(b: Builder, value: Boxed) -> Sequence:
    guess = sole_guess(value)
    assert guess is not None
    code, pointer = guess.detail or "B", b.narrow(value, guess.cls)
    if code not in TYPE_CODES:
        raise Unsupported
    family = "f" if code in "fd" else "i" if code.islower() else "u"
    element = Number(None, family, 8 * struct.calcsize(code))
    if guess.cls is array.array:
        actual = b.load("i8", b.load("ptr", pointer, "typed_array.format"))
        pointer = b.after(b.check(b.binary("icmp eq", actual, ord(code)), "type", value), pointer)
    field = {bytes: "", bytearray: "bytearray.items"}.get(guess.cls, "typed_array.items")
    header = STRUCTURE | LISTS * bool(field)  # Typed code may resize it.
    data = b.load("ptr", pointer, field, header) if field else b.offset(pointer, "bytes.items")

    def get(index: Op) -> Value:
        part = b.load(element.machine, data, b.binary("mul", index, element.size), DATA)
        return convert(b, Scalar(element, part), FLOAT if family == "f" else INT)

    def put(index: Op, item: Value) -> None:
        number = b.number(item)
        if number.type.family not in ("iuf" if family == "f" else "iu"):
            raise Unsupported
        part = convert(b, convert(b, number, FLOAT) if family == "f" else number, element).part
        b.before_effect()
        b.store(part, data, b.binary("mul", index, element.size), DATA)
        b.state.anchor = None

    return Sequence(b.load("i64", pointer, "object.size", header), get, put if field else None)


OPENERS.update(dict.fromkeys((array.array, bytes, bytearray), _open_buffer))
OPENERS.update({tuple: _open_tuple, list: _open_list})


def position_in(b: Builder, index: Value, size: Op) -> Op:
    word = b.index(index, "index")  # The item may be what has overflowed here.
    if word.known is not None and size.known is not None:
        if not -size.known <= word.known < size.known:
            raise Unsupported
        return b.const(word.known % size.known)
    return b.position(word, size)


def slice_bounds(b: Builder, key: Value, size: Op) -> tuple[Op, Op, Op]:
    """The first position, the step, and the count."""
    first, last, step = slice_ends(b, key, size)
    return first, step, count_steps(b, first, last, step)


def slice_ends(b: Builder, key: Value, size: Op) -> tuple[Op, Op, Op]:
    """As `slice.indices`."""
    start, stop, stride = key.children()
    step = b.const(1) if is_none(stride) else b.index(stride)
    is_valid = b.all(b.binary("icmp ne", step, 0), b.binary("icmp ne", step, -(2**63)))
    step = b.after(b.check(is_valid, "zero"), step)
    is_back = b.binary("icmp slt", step, 0)
    low = b.select(is_back, -1, 0)
    high = b.binary("add", size, low)

    def clamp(bound: Value, default: Op) -> Op:
        if is_none(bound):
            return default
        word = b.index(bound)
        from_end = b.intrinsic("smax", b.binary("add", word, size), low)
        return b.select(b.binary("icmp slt", word, 0), from_end, b.intrinsic("smin", word, high))

    first = clamp(start, b.select(is_back, high, low))
    return first, clamp(stop, b.select(is_back, low, high)), step


def count_steps(b: Builder, start: Op, stop: Op, step: Op) -> Op:
    """The length of a range, as an unsigned word."""
    is_back = b.binary("icmp slt", step, 0)
    low, high = b.select(is_back, stop, start), b.select(is_back, start, stop)
    count = b.binary("sub", high, low)
    if step.known not in (1, -1):
        stride = b.select(is_back, b.binary("sub", 0, step), step)
        count = b.binary("add", b.binary("udiv", b.binary("sub", count, 1), stride), 1)
    return b.select(b.binary("icmp slt", low, high), count, 0)


class ListCopy(Deferred):
    """Slices of lists, joined. Assigned to a slice, they need no list of their own."""

    def __init__(self, b: Builder, words: list[Op], guess: Guess, times: Op | int = 1) -> None:
        if b.has_failed("memory"):
            raise Unsupported
        b.anchor()
        # For each slice: the list, the start, the step and the count.
        self.words, self._guess, self.times, self._site = words, guess, times, b.site

    def guess(self) -> Guess:
        return self._guess

    def operands(self, b: Builder) -> tuple[Op, int]:
        return b.buffer(*self.words), len(self.words) // 4

    def force(self, b: Builder) -> Value:
        site, b.site, b.insists = b.site, self._site, True
        made = b.call("list_slices", "ptr", b.run, *self.operands(b), self.times, writes=FRAMES)
        pointer = references.adopt(b, b.present(made, "memory"))
        b.site, b.insists = site, False
        return Boxed(pointer, (self.guess(),), checked=list)


def copy_list(
    b: Builder, source: Value, key: Value | None = None, times: Op | int = 1
) -> ListCopy | None:
    guess = sole_guess(source)
    if type(source) is ListCopy and key is None and source.times == 1:
        return ListCopy(b, source.words, source.guess(), times)
    if type(source) is not Boxed or guess is None or guess.cls is not list:
        return None
    b.expected, size = [guess], _open_list(b, source).size
    bounds = slice_bounds(b, key, size) if key else (b.const(0), b.const(1), size)
    return ListCopy(b, [b.narrow(source, list), *bounds], guess, times)


@instruction("STORE_SUBSCR")
@takes_deferred
def set_slice(b: Builder, item: Value, container: Value, key: Value) -> Value | None:
    is_list = type(container) is Boxed and class_guess(container) is list
    source = copy_list(b, item) if is_list and is_virtual(key, "slice") else None
    if source is None or type(container) is not Boxed:
        return None
    start, step, count = slice_bounds(b, key, _open_list(b, container).size)
    if step.known != 1:
        return None
    target = b.narrow(container, list), start, count
    references.before_freeing(b)
    done = b.call("list_assign", "i64", b.run, *target, *source.operands(b), writes=ATOMS | LISTS)
    b.succeeded(done, "memory")
    return NULL


def _as_index(b: Builder, container: Value, key: Value) -> Value:
    is_bool = number_guess(key) is BOOL and issubclass(class_guess(container), (list, tuple, str))
    return b.integer(b.cast("zext", b.number(key).part, "i64")) if is_bool else key


@instruction("BINARY_SUBSCR")
def get_item(b: Builder, container: Value, key: Value) -> Value | None:
    if not is_virtual(key, "slice"):
        sequence = open_sequence(b, container) if all(map(number_guess, options_of(key))) else None
        if sequence is None:
            return None
        key = _as_index(b, container, key)
        if class_guess(container) is tuple and type(container) is Boxed and type(key) is Scalar:
            guess = sole_guess(container)
            if (
                key.part.known is not None
                and len(key.parts) == 1
                and guess
                and guess.detail
                and container.constant is MISSING
            ):
                return tuple_items(b, container, guess.detail, key.part.known)[0]
        return sequence.get(position_in(b, key, sequence.size))
    if class_guess(builtin := as_builtin(b, container, "__getitem__")) is list:
        return copy_list(b, builtin, key)
    bounds = [None if is_none(x) else getattr(x, "original", MISSING) for x in key.children()]
    if (
        is_virtual(container, "tuple")
        and all(x is None or type(x) is int for x in bounds)
        and bounds[2] != 0
    ):
        return Virtual("tuple", *container.children()[slice(*bounds)])
    b.expected = [Guess(str)] * (class_guess(container) is str)
    return None


def tuple_items(b: Builder, value: Value, count: int, only: int | None = None) -> list[Value]:
    """Of any sequence that has this many."""
    sequence = open_sequence(b, value)
    if only is not None and not -count <= only < count:
        raise Unsupported
    about = value if type(value) is Boxed and class_guess(value) is tuple else None
    check = b.check(b.binary("icmp eq", sequence.size, count), "type" if about else "length", about)
    indices = range(count) if only is None else [only % count]
    if about is not None and check is not None:
        pointer = b.after(check, b.narrow(about, tuple))
        sequence = _open_tuple(b, Boxed(pointer, about.guesses, checked=tuple))
        check = None
    items = []
    for index in indices:
        if b.step.name == "UNPACK_SEQUENCE":
            b.profiled = b.frame.script.profile.get((b.frame.index, count - 1 - index), ())
        item = sequence.get(b.after(check, b.const(index)))
        # The tuple may have been made where nothing was known of it, as by `enumerate`.
        is_unknown = type(value) is Virtual and type(item) is Boxed and not item.guesses
        if is_unknown and b.step.name == "UNPACK_SEQUENCE" and item.constant is MISSING:  # type: ignore[attr-defined]
            item = b.boxed(item.pointer, (), index, item.is_safe)  # type: ignore[attr-defined]
        items.append(item)
    return items


@instruction("STORE_SUBSCR")
def set_item(b: Builder, item: Value, container: Value, key: Value) -> Value | None:
    sequence = open_sequence(b, container)
    if sequence.put is None:
        return None
    sequence.put(position_in(b, _as_index(b, container, key), sequence.size), item)
    return NULL


@instruction("UNPACK_SEQUENCE")
def _unpack(b: Builder, value: Value) -> list[Value] | None:
    return tuple_items(b, value, b.step.pushes)[::-1] if b.step.pushes <= MAX_TUPLE else None


@instruction("BUILD_TUPLE")
def _build_tuple(b: Builder, *items: Value) -> Value | None:
    made = Virtual("tuple", *items)
    if any(map(has_iterator, items)):
        return None
    if sum(1 for _ in walk(made)) <= _MAX_VIRTUAL:
        return made
    (pointer,) = boxing.lend(b, made)
    return Boxed(pointer, guesses_for(made), checked=tuple)


def _as_one_int(b: Builder, value: Value) -> Value:
    """Where paths meet, an int may have a box on some of them."""
    is_mixed = type(value) is Union and all(number_guess(each) is INT for each in value.options)
    return b.integer(b.index(value)) if is_mixed else value


@instruction("BUILD_SLICE")
def _build_slice(b: Builder, start: Value, stop: Value, step: Value | None = None) -> Value | None:
    bounds = [_as_one_int(b, each) for each in (start, stop, step or b.constant(None))]
    if not all(is_atom(each) or number_guess(each) for each in bounds):
        return None
    return Virtual("slice", *(as_atom(b, each) for each in bounds))


@function(slice)
def _slice(b: Builder, first: Value, /, *others: Value) -> Value | None:
    bounds = (first, *others) if others else (b.constant(None), first)
    return _build_slice(b, *bounds) if len(bounds) <= 3 else None


@instruction("BUILD_LIST")
def _build_list(b: Builder, *items: Value) -> Value | None:
    guess = made_here(b, list)
    b.expected = [guess]
    guess.parts[ITEMS] = distinct([*guess.part(ITEMS), *(g for x in items for g in guesses_for(x))])
    stored = boxing.storable(b, *items)
    pointer = b.present(b.call("new_list", "ptr", b.run, len(items), writes=FRAMES), "memory")
    references.adopt(b, pointer)
    for index, item in enumerate(stored):
        # Nothing can have read the new list yet, so this changes no memory that is known.
        b.store(boxing.own(b, item), b.load("ptr", pointer, "list.items"), 8 * index, FRAMES)
    b.state.anchor = None if any(each.pointers for each in stored) else b.state.anchor
    return Boxed(pointer, (guess,), checked=list)


@instruction("LIST_APPEND")
def _append_in_comprehension(b: Builder, *operands: Value) -> Value | None:
    return _append(b, operands[0], operands[-1])


@function(list.append)
def _append(b: Builder, target: Value, item: Value, /) -> Value | None:
    note_item(target, item)
    return _add(b, "list_append", as_list(b, target), item=item)


@function(list.insert)
def insert(b: Builder, target: Value, index: Value, item: Value, /) -> Value | None:
    note_item(target, item)
    return _add(b, "list_insert", as_list(b, target), b.index(index), item=item)


def _add(b: Builder, routine: str, *where: Op, item: Value) -> Value:
    if is_virtual(item, "indexing", "counting", "scanning"):
        (item,) = boxing.with_real_iterators(b, item)
    item = identity.for_storing(b, item)
    b.before_effect()
    b.anchor()
    b.succeeded(b.call(routine, "i64", b.run, *where, boxing.own(b, item), writes=LISTS), "memory")
    return b.constant(None)


@function(list.pop)
def pop(b: Builder, target: Value, index: Value | None = None, /) -> Value | None:
    b.expected, pointer = _part(target, ITEMS), as_list(b, target)
    size = b.load("i64", pointer, "object.size", STRUCTURE | LISTS)
    position = position_in(b, index or b.integer(-1), size)
    b.before_effect()
    taken = b.call("list_take", "ptr", pointer, position, writes=ATOMS | LISTS)
    b.state.anchor = None
    return b.boxed(references.adopt(b, taken), b.expected)


@function(list.copy)
def _copy(b: Builder, source: Value, /) -> Value | None:
    return copy_list(b, source) if class_guess(source) is list else None


@instruction("BINARY_OP")
@takes_deferred
def _join(b: Builder, left: Value, right: Value) -> Value | None:
    symbol = b.step.value
    if symbol in ("+", "+=") and is_virtual(left, "tuple") and is_virtual(right, "tuple"):
        return _build_tuple(b, *left.children(), *right.children())
    if class_guess(left) in (list, str, array.array) and symbol[0] in "+*":
        b.expected = guesses_for(left)
    for sequence, count in ((left, right), (right, left)):
        if symbol == "*" and class_guess(sequence) is list and number_guess(count) in (INT, BOOL):
            return copy_list(b, sequence, None, convert(b, b.number(count), INT).part)
    first = copy_list(b, left) if symbol == "+" and class_guess(right) is list else None
    second = first and copy_list(b, right)
    return ListCopy(b, first.words + second.words, first.guess()) if first and second else None


@function(len)
def _length(b: Builder, value: Value, /) -> Scalar:
    b.expected = [Guess(int)]
    return b.integer(open_sequence(b, value).size)


def has_items(b: Builder, value: Value) -> Value | None:
    if len(guesses_for(value)) == 1:
        value = as_builtin(b, value, "__bool__", "__len__")
    if (
        class_guess(value) not in (list, tuple, str, bytes, bytearray, range)
        or len(guesses_for(value)) > 1
    ):
        return None
    return b.boolean(b.binary("icmp ne", _length(b, value).part, 0))
