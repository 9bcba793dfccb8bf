"""Operators and builtins on instances of classes that are written in Python."""

from __future__ import annotations

from types import FunctionType, WrapperDescriptorType
from typing import Any

from pyhook.compiler import MISSING, class_lookup

from ..frontend import protocols
from ..frontend.protocols import BINARY, COMPARISONS, UNARY
from ..ir.graph import LISTS, STRUCTURE, TABLES
from ..specialise import classes, comparing
from ..specialise.builder import Builder, Unsupported, class_guess
from ..specialise.guesses import WIDE, is_mutable
from ..specialise.registry import function, instruction
from ..specialise.values import (
    Boxed,
    Union,
    Value,
    guesses_for,
    is_virtual,
    sole_guess,
)
from . import containers, inherited
from .calls import is_plain_class, special, within

_NUMBERS = (bool, int, float, complex)
PLAIN_BUILTINS = (
    type(None),
    bool,
    int,
    float,
    str,
    bytes,
    bytearray,
    list,
    tuple,
    dict,
    set,
    frozenset,
    range,
)
REFLECTED = {"lt": "gt", "le": "ge", "eq": "eq", "ne": "ne", "gt": "lt", "ge": "le"}


def _classes(b: Builder, value: Value) -> list[type]:
    """All that it may have, after a check."""
    guesses = guesses_for(value)
    if not guesses or WIDE in guesses or type(value) is Union:
        raise Unsupported
    found = [each.cls for each in guesses]
    if type(value) is Boxed and value.checked is None:
        b.narrow_to_any(value, found)
    return found


def exact_class(b: Builder, value: Value) -> type:
    if sole_guess(value) is None or len(guesses_for(value)) > 1:
        raise Unsupported
    return _classes(b, value)[0]


def _is_instance(value: Value) -> bool:
    return any(is_mutable(each.cls) for each in guesses_for(value))


def _goes_first(b: Builder, right: type, left: type) -> bool:
    """A subclass's reflected method is tried before its base's own."""
    return right is not left and classes.is_subclass(b, right, left)


def all_inherit(b: Builder, value: Value, *names: str) -> bool:
    """Whether it is None, or an instance with no special methods of these names."""
    guesses = guesses_for(value)
    is_plain = all(
        each.cls is type(None)
        or (is_plain_class(each.cls) and classes.inherits(b, each.cls, object, *names))
        for each in guesses
    )
    return is_plain and bool(_classes(b, value))


def same_object(b: Builder, left: Value, right: Value) -> Any:
    if type(left) is Boxed and type(right) is Boxed:
        return b.binary("icmp eq", left.pointer, right.pointer)
    return b.const(left is right, "i1")


def _is_no_sequence(cls: type) -> bool:
    """If so, only its special methods have a say in an operator."""
    bases = [each for each in cls.__mro__[:-1] if not is_mutable(each)]
    return is_mutable(cls) and all(each in (int, float, dict, set, frozenset) for each in bases)


@instruction("BINARY_OP")
def _binary(b: Builder, left: Value, right: Value) -> Any:
    if not _is_instance(left) and not _is_instance(right):
        return None
    symbol, one, other = b.step.value, exact_class(b, left), exact_class(b, right)
    name = BINARY[symbol.removesuffix("=")]
    # Beside another class, a named tuple could still be joined or repeated as a sequence.
    others = {one, other}.difference(_NUMBERS)
    is_tuple = len(others) == 1 and all(is_mutable(x) and issubclass(x, tuple) for x in others)
    if not is_tuple and not all(map(_is_no_sequence, others)):
        return None
    own, reflected = f"__{name}__", f"__r{name}__"
    if one in _NUMBERS and issubclass(other, _NUMBERS) and not classes.derives(other, one):
        return None  # The number may take it for one.
    attempts = [(own, False)] * (one not in _NUMBERS or issubclass(other, one))
    attempts += [(reflected, True)] * (one is not other)
    if _goes_first(b, other, one):  # That holds only for a method of its own.
        methods = [classes.lookup(b, each, reflected) for each in (one, other)]
        attempts = attempts if methods[0] is methods[1] else attempts[::-1]
    attempts[:0] = [(f"__i{name}__", False)] * symbol.endswith("=")
    for place, (method, is_reflected) in enumerate(attempts):
        if classes.lookup(b, other if is_reflected else one, method) is not MISSING:
            inner = special(b, method, *((right, left) if is_reflected else (left, right)))
            rest = b.constant((symbol, tuple(attempts[place + 1 :])))
            return within(b, protocols.operate, [left, right, rest], inner)
    return None


@instruction("COMPARE_OP")
def _compare(b: Builder, left: Value, right: Value) -> Any:
    if not _is_instance(left) and not _is_instance(right):
        return None
    symbol, name = b.step.value, COMPARISONS[b.step.value]
    if name in ("eq", "ne") and all(all_inherit(b, x, "__eq__", "__ne__") for x in (left, right)):
        same = same_object(b, left, right)
        return b.boolean(same if name == "eq" else b.negate(same))
    one, other = exact_class(b, left), exact_class(b, right)
    # A builtin's name in an error may be another than its `__name__`.
    is_named_plainly = is_mutable(other) or other.__module__ == "builtins"
    if not is_mutable(one) or not is_named_plainly:
        return None
    reflected, attempts = f"__{REFLECTED[name]}__", ((f"__{REFLECTED[name]}__", True),)
    if _goes_first(b, other, one):
        if name in ("eq", "ne") or not classes.inherits(b, other, object, reflected):
            rest = b.constant((symbol, ((f"__{name}__", False),)))
            inner = special(b, reflected, right, left)
            return within(b, protocols.operate, [left, right, rest], inner)
        attempts = ()  # type: ignore[assignment]  # That of `object` has declined.
    rest = b.constant((symbol, attempts))
    if name == "ne" and classes.inherits(b, one, object, "__ne__"):
        return within(b, protocols.differ, [left, right, rest], special(b, "__eq__", left, right))
    return within(b, protocols.operate, [left, right, rest], special(b, f"__{name}__", left, right))


@instruction(*UNARY)
def _unary(b: Builder, value: Value) -> Any:
    return special(b, UNARY[b.step.name], value)


@function(abs)
def _absolute(b: Builder, value: Value, /) -> Any:
    return special(b, "__abs__", value)


@function(len)
def _length(b: Builder, value: Value, /) -> Any:
    return within(b, protocols.measure, [], special(b, "__len__", value))


@function(hash)
@comparing.takes_methods
def _hash(b: Builder, value: Value, /) -> Any:
    if type(class_lookup(class_guess(value) or object, "__hash__")) is FunctionType:
        return within(b, protocols.hashed, [], special(b, "__hash__", value))
    word = comparing.call(b, "hash_of", "i64", *containers.key_words(b, value), reads=STRUCTURE)
    b.check(b.binary("icmp ne", word, -1), "key")
    return b.integer(word)


@function(protocols.as_word)
def _as_word(b: Builder, number: Value, /) -> Value:
    return b.number(number)


@function(int, float, str, repr)
def _convert(b: Builder, value: Value, /) -> Any:
    return _converted(b, b.callee, value)


@instruction("FORMAT", "CONVERT_STR", "CONVERT_REPR")
def _in_text(b: Builder, value: Value, *layout: Value) -> Any:
    cls = class_guess(value)
    if layout or cls is None or not is_plain_class(cls):
        return None
    if b.step.name == "FORMAT" and not classes.inherits(b, cls, object, "__format__"):
        return None
    return _converted(b, repr if b.step.name == "CONVERT_REPR" else str, value)


def _converted(b: Builder, builtin: Any, value: Value) -> Any:
    known = builtin, str if builtin is repr else builtin, class_guess(value)
    inner = special(b, f"__{builtin.__name__}__", value) if class_guess(value) else None
    return inner and within(b, protocols.convert, list(map(b.constant, known)), inner)


@instruction("CONTAINS_OP")
def _contains(b: Builder, item: Value, container: Value) -> Any:
    protocol = protocols.lack if b.step.argument else protocols.contain
    return within(b, protocol, [], special(b, "__contains__", container, item))


@instruction("BINARY_SUBSCR")
def _get_item(b: Builder, owner: Value, key: Value) -> Any:
    return special(b, "__getitem__", owner, key)


@instruction("DELETE_SUBSCR")
def _delete_item(b: Builder, owner: Value, key: Value) -> Any:
    return special(b, "__delitem__", owner, key)


@instruction("STORE_SUBSCR")
def _set_item(b: Builder, item: Value, owner: Value, key: Value) -> Any:
    return special(b, "__setitem__", owner, key, item)


def truth(b: Builder, value: Value) -> Value | None:
    if not _is_instance(value) or not all_inherit(b, value, "__bool__", "__len__"):
        return None
    return b.boolean(b.negate(same_object(b, value, b.constant(None))))


@instruction("TO_BOOL")
@function(bool)
def _truth_by_method(b: Builder, value: Value, /) -> Any:
    if inherited.classes_of(value):
        method = inherited.lookup(b, value, "__bool__")
    elif _is_instance(value):
        method = classes.lookup(b, exact_class(b, value), "__bool__")
    else:
        return None
    if method is not MISSING:
        return within(b, protocols.decide, [], special(b, "__bool__", value))
    return within(b, protocols.has_length, [], special(b, "__len__", value))


@instruction("UNARY_NOT")
def _negation_by_method(b: Builder, value: Value) -> Any:
    return within(b, protocols.lack, [], _truth_by_method(b, value))


def truth_of_any(b: Builder, value: Value) -> Value | None:
    """For a value of several builtin classes, or of one with no say in it."""
    if is_virtual(value, "function", "method"):
        return b.boolean(True)
    seen = guesses_for(value) or getattr(value, "samples", ())
    methods = [class_lookup(x.cls, name) for x in seen for name in ("__bool__", "__len__")]
    is_plain = all(
        each is MISSING
        or (type(each) is WrapperDescriptorType and each.__objclass__ in PLAIN_BUILTINS)
        for each in methods
    )
    # A site that has seen too many classes has no guess.
    has_run = bool(b.task.runs(b.frame.script)[b.frame.index])
    if type(value) is not Boxed or not (methods or has_run) or not is_plain:
        return None
    answer = b.call("truth_of", "i64", value.pointer, reads=STRUCTURE | LISTS | TABLES)
    b.check(b.binary("icmp sge", answer, 0), "truth")
    return b.boolean(b.binary("icmp ne", answer, 0))
