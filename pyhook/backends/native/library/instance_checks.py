"""`isinstance`, for classes, abstract ones, and tuples and unions of them."""

from __future__ import annotations

import _collections_abc
import abc
import operator
from types import FunctionType, UnionType
from typing import Any

from pyhook.compiler import class_lookup

from ..ir.graph import STRUCTURE, Op
from ..specialise import boxing, classes
from ..specialise.builder import Builder, Unsupported, class_guess
from ..specialise.guesses import is_mutable
from ..specialise.registry import function, instruction
from ..specialise.values import (
    NULL,
    Boxed,
    Scalar,
    Value,
    guesses_for,
    is_none,
    is_virtual,
    sole_guess,
)
from . import sequences
from .calls import is_plain_class
from .operators import PLAIN_BUILTINS

_ASK_TYPE = class_lookup(type, "__instancecheck__")
_ASK_ABC = class_lookup(abc.ABCMeta, "__instancecheck__")
_ASK_ABC_OF_CLASS = class_lookup(abc.ABCMeta, "__subclasscheck__")
_ABC_STATE = type(class_lookup(abc.ABC, "_abc_impl"))


def _wanted_classes(b: Builder, wanted: Value) -> list[Any]:
    guess = sole_guess(wanted)
    if guess is not None and guess.cls is tuple and guess.detail is not None:
        b.profiled = ()
        items = sequences.tuple_items(b, wanted, guess.detail)
        return [cls for each in items for cls in _wanted_classes(b, each)]
    if type(wanted) is Boxed and guess is not None and guess.cls is UnionType:
        options = map(b.constant, b.identify(wanted).__args__)
        return [cls for each in options for cls in _wanted_classes(b, each)]
    if type(wanted) is not Boxed or guess is None or not issubclass(guess.cls, type):
        raise Unsupported
    cls = b.identify(wanted)
    if is_mutable(type(cls)):
        b.narrow(wanted, type(cls))
    return [cls]


def _is_honest(b: Builder, cls: type) -> bool:
    """Whether its instances cannot claim another class, as a proxy does."""
    return is_plain_class(cls) and classes.inherits(b, cls, object, "__class__", "__getattribute__")


def _has_no_hook(b: Builder, cls: type) -> bool:
    """Those of `collections.abc` answer only for the class that defines them."""
    if classes.lookup(b, type(cls), "__subclasscheck__") is not _ASK_ABC_OF_CLASS:
        return False
    hook = classes.lookup(b, cls, "__subclasshook__")
    function = hook.__func__ if type(hook) is classmethod else None
    is_standard = type(function) is FunctionType and function.__globals__ is vars(_collections_abc)
    is_inherited = is_standard and "__subclasshook__" not in vars(cls)
    return is_inherited or hook is class_lookup(object, "__subclasshook__")


def _ask_class(b: Builder, actual: Op, known: Any, cls: Any) -> Op:
    """Negative where only Python code could tell."""
    method = classes.lookup(b, type(cls), "__instancecheck__")
    if method is _ASK_TYPE:
        if any(known is each for each in PLAIN_BUILTINS) or (
            known is not None and _is_honest(b, known)
        ):
            return b.const(int(classes.is_subclass(b, known, cls)))
        return b.call("is_instance", "i64", actual, b.object(cls), reads=STRUCTURE)
    state = classes.lookup(b, cls, "_abc_impl")
    if method is not _ASK_ABC or type(state) is not _ABC_STATE:
        raise Unsupported
    operands = actual, b.object(state), b.object(abc.get_cache_token), int(_has_no_hook(b, cls))
    cached = b.call("is_registered", "i64", *operands, reads=STRUCTURE)
    return b.select(b.binary("icmp eq", actual, b.object(cls)), 1, cached)


def _is_yes(b: Builder, answer: Op) -> Scalar:
    b.check(b.binary("icmp sge", answer, 0), "proxy")
    return b.boolean(b.binary("icmp sgt", answer, 0))


@function(isinstance)
def is_an_instance(b: Builder, value: Value, wanted: Value, /) -> Scalar | None:
    if type(value) is Boxed:
        narrowed = b.state.memo.get(value.pointer.root, ((), None))[0]
        known = narrowed[0] if len(narrowed) == 1 else value.checked
        cls = b.object(known) if known else b.type_of(value.pointer, True)
    elif type(value) is Scalar or is_virtual(value, "instance", "tuple", "character"):
        cls = b.object(known := class_guess(value))
    else:
        return None
    answer = b.const(0)
    for each in reversed(_wanted_classes(b, wanted)):  # The first that does not say no decides.
        own = _ask_class(b, cls, known, each)
        answer = b.select(b.binary("icmp ne", own, 0), own, answer)
    return _is_yes(b, answer)


def _is_second_argument(b: Builder) -> bool:
    """Whether the step's two operands lie where that of `isinstance` is being worked out."""
    call = b.frame.slots[b.frame.script.variables :][-5:-3]
    is_plain = any(each is NULL for each in call)
    return is_plain and any(getattr(each, "constant", None) is isinstance for each in call)


@instruction("BINARY_OP")
def _union_to_test_for(b: Builder, left: Value, right: Value) -> Value | None:
    """It is made only once, since `isinstance` does not keep it."""
    if b.step.value != "|" or type(left) is not Boxed or type(right) is not Boxed:
        return None
    if not _is_second_argument(b):
        return None
    sides = [None if is_none(each) else b.identify(each) for each in (left, right)]
    for value, side in zip((left, right), sides, strict=True):
        for cls in [] if side is None else _wanted_classes(b, value):
            if not classes.inherits(b, type(cls), type, "__or__", "__ror__", "__eq__", "__hash__"):
                return None
    is_fit = not any(type(each) is tuple for each in sides) and any(x is not None for x in sides)
    return b.constant(operator.or_(*sides)) if is_fit else None


@function(isinstance)
def _is_an_instance_of_any(b: Builder, value: Value, wanted: Value, /) -> Value | None:
    asked = (
        class_lookup(x.cls, "__instancecheck__") for x in guesses_for(wanted) if x.cls is not tuple
    )
    if type(value) is not Boxed or any(each is not _ASK_TYPE for each in asked):
        return None
    operands = b.type_of(value.pointer, True), *boxing.lend(b, wanted)
    answer = b.call("is_instance_of_any", "i64", *operands, reads=STRUCTURE)
    return _is_yes(b, answer)
