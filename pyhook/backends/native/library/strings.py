"""The commonest operations on strings, which have routines of their own. See also `pure`."""

from __future__ import annotations

import sys
from typing import Any

from ..ir.graph import FRAMES, Op
from ..ir.types import INT
from ..specialise import boxing, references
from ..specialise.builder import Builder, Unsupported, class_guess
from ..specialise.guesses import Guess
from ..specialise.registry import function, instruction
from ..specialise.state import EMPTY, UNSURE
from ..specialise.values import (
    NULL,
    Boxed,
    Scalar,
    Value,
    is_none,
    is_virtual,
    number_guess,
    options_of,
)
from . import containers
from .characters import code_point, is_among, is_character, is_text
from .numbers import RELATIONS

_MOST_MEMBERS = 8
_SEARCHES: dict[Any, int] = {
    str.find: 1, str.index: 1, str.rfind: -1, str.rindex: -1, str.count: 0,
    bytes.find: 1, bytes.index: 1,
}  # fmt: skip
_SIDES: dict[Any, int] = {str.lstrip: 1, str.rstrip: 2, str.strip: 3}
_KEEP_ASCII = "utf-8", "utf8", "UTF-8", "ascii", "latin-1", "latin1"  # CPython looks none up.


def _pointer(b: Builder, text: Value) -> Op:
    return b.narrow(text, str) if type(text) is Boxed else boxing.lend(b, text)[0]


def make(
    b: Builder, routine: str, *operands: Op | int, cls: type = str, reason: str = "memory"
) -> Boxed:
    made = b.present(b.call(routine, "ptr", *operands, writes=FRAMES), reason)
    return Boxed(references.adopt(b, made), (Guess(cls),), checked=cls)


def _equal(b: Builder, left: Value, right: Value) -> Op:
    if is_character(left) or is_character(right):
        return b.binary("icmp eq", code_point(b, left), code_point(b, right))
    return b.emit("same_text", "i1", _pointer(b, left), _pointer(b, right))


@instruction("COMPARE_OP")
def _compare(b: Builder, left: Value, right: Value) -> Value | None:
    name = RELATIONS[b.step.value]
    if name in ("eq", "ne") and is_text(left, right):
        same = _equal(b, left, right)
        return b.boolean(same if name == "eq" else b.negate(same))
    for text, other in (left, right), (right, left):
        if name in ("eq", "ne") and is_text(text) and is_none(other):
            if type(text) is Boxed:
                b.narrow(text, str)
            return b.boolean(name == "ne")
    if not is_text(left, right):
        return None
    if is_character(left) and is_character(right):
        return b.boolean(b.binary(f"icmp s{name}", code_point(b, left), code_point(b, right)))
    order = b.call("text_compare", "i64", _pointer(b, left), _pointer(b, right))
    return b.boolean(b.binary(f"icmp s{name}", order, 0))


def _is_member(b: Builder, item: Value, container: Value) -> Op | None:
    members: Any = getattr(container, "constant", None)
    is_unboxed = is_virtual(item, "character")
    if type(members) is str and is_unboxed:
        return is_among(b, code_point(b, item), members)
    if type(members) in (tuple, frozenset) and members and {*map(type, members)} == {str}:
        longer = [] if is_unboxed else sorted(each for each in members if len(each) != 1)
        if len(longer) > _MOST_MEMBERS:
            return None
        tests = [_equal(b, item, b.constant(each)) for each in longer]
        if len(longer) < len(members):
            tests.append(is_among(b, code_point(b, item), (x for x in members if len(x) == 1)))
        return b.any(*tests)
    if is_virtual(container, "tuple") and is_text(*container.children()):
        return b.any(*(_equal(b, item, each) for each in container.children()))
    return None


@instruction("CONTAINS_OP")
def _contains(b: Builder, item: Value, container: Value) -> Value | None:
    if not is_text(item):
        return None
    found = b.attempt(_is_member, b, item, container)
    if found is None and is_text(container):
        text = _pointer(b, container)
        if is_character(item):
            answer = b.call("text_contains", "i64", text, code_point(b, item))
        else:
            answer = b.call("text_has_part", "i64", text, _pointer(b, item))
        found = b.binary("icmp ne", answer, 0)
    return found and b.boolean(b.negate(found) if b.step.argument else found)


@function(str.startswith, str.endswith)
def _has_affix(b: Builder, text: Value, affix: Value, start: Value | None = None, /) -> Any:
    known = getattr(affix, "constant", None)
    place = b.index(start) if start else 0, -1 if b.callee is str.startswith else 1
    is_many = type(known) is not tuple or len(known) > _MOST_MEMBERS
    if is_many and type(affix) is Boxed and containers.is_exactly(affix, tuple) and is_text(text):
        operands = _pointer(b, text), containers.pointer_to(b, affix, tuple), *place
        return containers.truth_of(b, b.call("text_has_any_affix", "i64", *operands))
    affixes = list(map(b.constant, known)) if type(known) is tuple else [affix]
    if not 0 < len(affixes) <= _MOST_MEMBERS or not is_text(text, *affixes):
        return None
    pointer = _pointer(b, text)
    answers = [b.call("text_has_affix", "i64", pointer, _pointer(b, x), *place) for x in affixes]
    return b.boolean(b.any(*(b.binary("icmp ne", each, 0) for each in answers)))


def _with_method(b: Builder, text: Value, *arguments: Value | None) -> list[Op]:
    """The operands of a routine in src/native/text_methods.cpp."""
    given = [each for each in arguments if each and not is_none(each)]
    if not is_text(text, *given):
        raise Unsupported
    rest = (_pointer(b, each) if each in given else b.const(0, "ptr") for each in arguments)
    return [b.object(b.callee), _pointer(b, text), *rest]


@function(str.lower, str.upper)
def _change_case(b: Builder, text: Value, /) -> Value:
    first = ord("A" if b.callee is str.lower else "a")
    return make(b, "text_change_case", *_with_method(b, text), first)


@function(*_SIDES)
def _strip(b: Builder, text: Value, characters: Value | None = None, /) -> Value:
    return make(b, "text_strip", *_with_method(b, text, characters), _SIDES[b.callee])


@function(str.translate)
def _translate(b: Builder, text: Value, table: Value, /) -> Value | None:
    if not is_text(text):
        return None
    operands = _pointer(b, text), containers.exact_pointer_to(b, table, dict)
    return make(b, "text_translate", *operands, reason="ascii")


@function(str.split)
def _split(b: Builder, text: Value, /, sep: Value | None = None) -> Value:
    return containers.make(b, list, [Guess(str)], "text_split", b.run, *_with_method(b, text, sep))


@function(str.isalnum, str.isalpha, str.isdecimal, str.isdigit, str.isnumeric, str.isspace)
def _test_each(b: Builder, text: Value, /) -> Value:
    members = sum(b.callee(chr(code)) << code for code in range(128))
    words = members % 2**64, members >> 64
    answer = b.call("text_is_within", "i64", *_with_method(b, text), *words, writes=FRAMES)
    return b.boolean(b.binary("icmp ne", answer, 0))


def _is_bytes(value: Value) -> bool:
    return type(value) is Boxed and [each.cls for each in value.guesses] == [bytes]


@instruction("BINARY_OP", "COMPARE_OP")
def _on_bytes(b: Builder, left: Value, right: Value) -> Value | None:
    symbol = b.step.value
    if symbol not in ("+", "+=", "==", "!=") or not (_is_bytes(left) and _is_bytes(right)):
        return None
    pointers = [containers.pointer_to(b, each, bytes) for each in (left, right)]
    if symbol.startswith("+"):
        return make(b, "bytes_concatenate", *pointers, cls=bytes)
    same = b.call("bytes_equal", "i64", *pointers)
    return b.boolean(b.binary("icmp ne" if symbol == "==" else "icmp eq", same, 0))


@function(*_SEARCHES)
def _search(b: Builder, text: Value, part: Value, /, *bounds: Value) -> Value | None:
    method = b.callee
    if len(bounds) > 2:
        return None
    if method.__objclass__ is str and is_text(text, part):
        pointers = [_pointer(b, text), _pointer(b, part)]
    elif method.__objclass__ is bytes and _is_bytes(text) and _is_bytes(part):
        pointers = [containers.pointer_to(b, each, bytes) for each in (text, part)]
    else:
        return None
    words: list[Any] = [*map(b.index, bounds), *(0, sys.maxsize)[len(bounds) :]]
    found = b.call("text_search", "i64", *pointers, *words, _SEARCHES[method])
    b.check(b.binary("icmp sge", found, 0 if method.__name__.endswith("index") else -1), "element")
    return b.integer(found)


@function(bytes.decode, str.encode)
def _recode(b: Builder, text: Value, codec: Value | None = None, /) -> Value | None:
    name = getattr(codec, "constant", None) if codec else "utf-8"
    if type(name) is not str or name not in _KEEP_ASCII or sys.flags.dev_mode:
        return None
    if b.callee is str.encode and is_text(text):
        return make(b, "text_encode", _pointer(b, text), cls=bytes, reason="ascii")
    if b.callee is bytes.decode and _is_bytes(text):
        return make(b, "text_decode", containers.pointer_to(b, text, bytes), reason="ascii")
    return None


def slice_bounds(b: Builder, start: Value, stop: Value) -> tuple[Op | int, Op | int]:
    """As `text_slice` takes them."""
    return 0 if is_none(start) else b.index(start), sys.maxsize if is_none(stop) else b.index(stop)


@instruction("BINARY_SUBSCR")
def _slice(b: Builder, text: Value, key: Value) -> Value | None:
    cls = class_guess(text)
    if (
        cls not in (str, bytes, bytearray)
        or type(text) is not Boxed
        or not is_virtual(key, "slice")
    ):
        return None
    start, stop, step = key.children()
    is_backwards = type(step) is Scalar and step.type is INT and step.part.known == -1
    if cls is str and is_backwards and is_none(start) and is_none(stop):
        return make(b, "text_reversed", b.narrow(text, cls))
    if not is_none(step):
        return None
    bounds = slice_bounds(b, start, stop)
    return make(b, "text_slice", b.narrow(text, cls), *bounds, cls=cls)


@instruction("FORMAT", "CONVERT_STR")
@function(str)
def as_text(b: Builder, value: Value, /, *others: Value) -> Value | None:
    if others or not (is_text(value) or number_guess(value) is INT):
        return None
    if type(value) is Boxed and is_text(value):
        return Boxed(b.narrow(value, str), value.guesses, value.origins, str)
    if is_text(value):
        return value
    is_word = value.type is INT if type(value) is Scalar else not b.has_failed("overflow")
    return make(b, "text_of_int", b.number(value).part) if is_word else None


@function(int)
def _as_int(b: Builder, text: Value, /, base: Value | None = None) -> Value | None:
    radix = getattr(base, "original", None) if base else 10
    if type(radix) is not int or not 2 <= radix <= 36:
        return None
    if type(text) is not Boxed or not (is_text(text) or _is_bytes(text)):
        return None
    word = b.call("int_of_text", "i64", b.narrow(text, class_guess(text)), radix)
    b.check(b.binary("icmp ne", word, -(2**63)), "numeral")
    return b.integer(word)


@instruction("BUILD_STRING")
def build(b: Builder, *parts: Value) -> Value:
    return make(b, "text_join", b.buffer(*boxing.lend(b, *parts)), len(parts))


@function(str.join)
def _join(b: Builder, separator: Value, items: Value, /) -> Value | None:
    if not is_text(separator) or not containers.is_exactly(items, list, tuple):
        return None
    operands = _pointer(b, separator), containers.exact_pointer_to(b, items, list, tuple)
    return make(b, "text_join_items", *operands)


@instruction("BINARY_OP")
def _concatenate(b: Builder, left: Value, right: Value) -> Value | None:
    if b.step.value not in ("+", "+=") or not is_text(left, right) or b.has_failed("memory"):
        return None
    text, more = _pointer(b, left), _pointer(b, right)
    variable = _sole_holder(b, left)
    if variable is None:
        return make(b, "text_concatenate", text, more)
    _take_from_frame(b, text.root, variable)
    b.anchor()
    longer = make(b, "text_append", b.run, text, more)
    b.state.owned = {k: v for k, v in b.state.owned.items() if k is not text.root}
    b.frame.slots[variable], b.state.anchor = NULL, None
    return longer


def _sole_holder(b: Builder, text: Value) -> int | None:
    """The variable of `text += more`, if nothing else is known to have its string."""
    frame, following = b.frame, b.frame.script.steps[b.frame.index + 1]
    if following.name != "STORE_FAST" or type(text) is not Boxed or not text.pointers:
        return None
    root, variable = text.pointer.root, following.argument
    places = [(each, index) for each, index, value in b.state if root in value.pointers]
    if places != [(frame, variable), (frame, len(frame.slots) - 2)]:
        return None
    options = options_of(frame.slots[variable])
    return variable if all(type(x) is Boxed or not x.pointers for x in options) else None


def _take_from_frame(b: Builder, text: Op, variable: int) -> None:
    """Afterwards, a count of one means that the state's own reference is the only one in use."""
    b.before_effect()
    frame = b.frame
    held = [each for each in (variable, len(frame.slots) - 2) if frame.held[each] >= UNSURE]
    for index in held:
        frame.held[index], b.state.anchor = EMPTY, None
    references.secure(b)
    if text not in b.state.owned:  # It is an argument, which the caller keeps.
        references.share(b, text)
        references.adopt(b, text)
    for index in held:
        taken = b.call("take", "ptr", b.run, len(b.state.frames) - 1, index, writes=FRAMES)
        references.release(b, [references.adopt(b, taken, may_be_null=True)])
