"""The errors that a handler expects. specialise/catching.py has the rest."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import MethodWrapperType
from typing import Any

from pyhook.compiler import MISSING, class_lookup

from .._runtime import missing_attribute, refusal_of
from ..ir.graph import FRAMES, STRUCTURE, TABLES, named
from ..ir.types import FLOAT, INT
from ..specialise import boxing, catching, classes
from ..specialise.builder import Builder, Unsupported, class_guess
from ..specialise.comparing import takes_methods
from ..specialise.guesses import is_mutable
from ..specialise.registry import INSTRUCTIONS, LEAVE, Raised, Raising, instruction
from ..specialise.values import (
    NULL,
    Boxed,
    Scalar,
    Value,
    Virtual,
    guesses_for,
    has_iterator,
    is_virtual,
    number_guess,
    sole_guess,
)
from . import (
    calls,
    containers,
    dicts,
    error_objects,
    lists,
    owners,
    real_iterators,
    scans,
    sequences,
)
from .containers import DEQUE
from .numbers import OPERATORS

_INDEXED = {list: "list", tuple: "tuple", str: "string"}
_TAKING: dict[Any, tuple[type, str]] = {
    list.pop: (list, "pop from empty list"),
    DEQUE.pop: (DEQUE, "pop from an empty deque"),
    DEQUE.popleft: (DEQUE, "pop from an empty deque"),
}
_SEARCHING: dict[Any, Any] = {list.index: [].index, list.remove: [].remove, tuple.index: ().index}


@instruction("failing BINARY_SUBSCR")
@takes_methods
def _missing_key(b: Builder, table: Value, key: Value) -> Raising | None:
    pointer = containers.pointer_to(b, table, dict, "__getitem__")
    hooks = [classes.lookup(b, each.cls, "__missing__") for each in containers.guesses_of(table)]
    if any(each is not MISSING for each in hooks):
        return None
    (key,) = boxing.storable(b, key)
    is_there, found = containers.find(b, pointer, key)
    return Raising(
        b.negate(is_there),
        KeyError,
        [key],
        lambda: b.stored(lambda _: b.here(found), dicts.values_at(table, key)),
    )


@instruction("failing BINARY_SUBSCR")
def _missing_index(b: Builder, source: Value, key: Value) -> Raising | None:
    name = _INDEXED.get(class_guess(source))
    if name is None or type(source) is not Boxed or not number_guess(key):
        return None
    sequence, index = sequences.open_sequence(b, source), b.index(key)
    place = b.select(b.binary("icmp slt", index, 0), b.binary("add", index, sequence.size), index)
    return Raising(
        b.binary("icmp uge", place, sequence.size),
        IndexError,
        [b.constant(f"{name} index out of range")],
        lambda: sequence.get(b.here(place)),
    )


@instruction("failing LOAD_ATTR", "failing LOAD_METHOD")
def _missing_attribute(b: Builder, owner: Value) -> Raising | None:
    name, held = b.step.value, owners.held(owner, b.step.value)
    if type(owner) is not Boxed and (owner.pointers or type(owner) not in (Scalar, Virtual)):
        return None
    if is_virtual(owner, "instance") or (held and all(each is not MISSING for each in held)):
        return None
    (owner,) = boxing.storable(b, owner)
    operands = b.name_cache(name, b.site), *boxing.lend(b, owner)
    lacks = b.call("lacks_attribute", "i64", *operands, reads=STRUCTURE | named(name))
    arguments = [owner, b.constant(name)]
    is_lacking = b.binary("icmp ne", lacks, 0)
    return Raising(
        is_lacking, AttributeError, arguments, lambda: _found(b, owner), missing_attribute
    )


def _found(b: Builder, owner: Value) -> Any:
    """The step, for those of its classes that could have the attribute."""
    guesses = tuple(
        each
        for each in guesses_for(owner)
        if each.cls.__dictoffset__ or class_lookup(each.cls, b.step.value) is not MISSING
    )
    has_passed = b.task.runs(b.frame.script)[b.frame.index + 1]
    if not (has_passed and (guesses or not guesses_for(owner))) or type(owner) is not Boxed:
        return None if b.has_failed("rare") else LEAVE
    owner = Boxed(b.here(owner.pointer), guesses, owner.origins, is_safe=owner.is_safe)
    return b.first_of(INSTRUCTIONS[b.step.kind], owner)


@instruction("failing BINARY_OP")
def _zero_divisor(b: Builder, left: Value, right: Value) -> Raising | None:
    symbol, types = b.step.value.removesuffix("="), [number_guess(x) for x in (left, right)]
    if symbol not in ("/", "//", "%") or not all(each in (INT, FLOAT) for each in types):
        return None
    left, right = b.number(left), b.number(right)
    is_zero = b.binary("icmp eq" if right.type is INT else "fcmp oeq", right.part, right.type.cls())

    def quotient() -> Any:
        divisor = Scalar(right.type, b.here(right.part))
        return b.first_of(INSTRUCTIONS["BINARY_OP"], left, divisor)

    arguments = [b.constant(_dividing(symbol, left.type.cls)), b.constant(right.type.cls())]
    return Raising(is_zero, ZeroDivisionError, arguments, quotient, refusal_of)


@functools.cache
def _dividing(symbol: str, cls: type) -> Any:
    return functools.partial(OPERATORS[symbol], cls(1))


@instruction("failing CALL")
def _failing_call(b: Builder, *operands: Value) -> Raising | None:
    callee, given, named = calls.split_operands(b, *operands)
    guess = sole_guess(callee)
    if guess is not None and guess.cls is MethodWrapperType and not given and not named:
        return _exhausted(b, next, real_iterators.behind_next(b, callee))
    counts, rule = _FAILING.get(id(guess.example) if guess else 0, ((), None))
    if rule is None or named or type(callee) is not Boxed or len(given) not in counts:
        return None
    return rule(b, b.identify(callee), *given)


def _no_numeral(b: Builder, convert: type, text: Value) -> Raising | None:
    if type(text) is not Boxed or class_guess(text) is not str:
        return None
    answer = b.call("is_no_numeral", "i64", b.narrow(text, str), int(convert is float))
    return Raising(
        b.binary("icmp ne", answer, 0),
        ValueError,
        [b.constant(convert), text],
        lambda: calls.dispatch(b, b.constant(convert), [text], {}),
        refusal_of,
    )


def _exhausted(b: Builder, _: Any, iterator: Value) -> Raising | None:
    if type(iterator) is not Boxed or class_guess(iterator) not in scans.OVER_CONTAINERS:
        return None  # An exit may ask it again, and another one could then take items.
    b.narrow(iterator, class_guess(iterator))
    has_more, take = scans.advance_real(b, iterator)
    return Raising(b.negate(has_more), StopIteration, [], lambda: take()[1])


def _empty(b: Builder, method: Any, source: Value) -> Raising | None:
    cls, message = _TAKING[method]
    size = b.load("i64", containers.pointer_to(b, source, cls), "object.size", STRUCTURE | TABLES)
    return Raising(
        b.binary("icmp eq", size, 0),
        IndexError,
        [b.constant(message)],
        lambda: calls.dispatch(b, b.constant(method), [source], {}),
    )


@takes_methods
def _not_found(b: Builder, method: Any, source: Value, item: Value) -> Raising | None:
    """An exit makes the error from an empty container. The message may hold the item's `repr`."""
    if type(source) is not Boxed or class_guess(item) not in (str, int):
        return None
    if type(item) is Boxed:
        b.narrow(item, class_guess(item))
    if class_guess(item) is int:  # A very long one has no `repr`.
        item = b.number(item)
    containers.exact_pointer_to(b, source, method.__objclass__)
    position = lists.search(b, "find_element", source, item)
    b.check(b.binary("icmp sge", position, -1), "element")

    def found() -> Value:
        if method is not list.remove:
            return b.integer(position)
        sequences.pop(b, source, b.integer(b.here(position)))
        return b.constant(None)

    arguments = [b.constant(_SEARCHING[method]), item]
    return Raising(b.binary("icmp eq", position, -1), ValueError, arguments, found, refusal_of)


def _no_key(b: Builder, method: Any, table: Value, key: Value) -> Raising | None:
    (key,) = boxing.storable(b, key)
    lookup = b.constant(method.__objclass__.__contains__)
    is_there = calls.dispatch(b, lookup, [table, key], {})
    if type(is_there) is not Scalar:
        return None
    return Raising(
        b.negate(is_there.part),
        KeyError,
        [key],
        lambda: calls.dispatch(b, b.constant(method), [table, key], {}),
    )


@instruction("failing DELETE_SUBSCR")
def _no_key_to_delete(b: Builder, table: Value, key: Value) -> Raising | None:
    containers.pointer_to(b, table, dict, "__delitem__")
    return _no_key(b, dict.pop, table, key)


def _no_substring(b: Builder, method: Any, text: Value, *rest: Value) -> Raising | None:
    search = b.constant(str.find if method is str.index else str.rfind)
    position = calls.dispatch(b, search, [text, *rest], {})
    if type(position) is not Scalar:
        return None
    is_missing = b.binary("icmp slt", position.part, 0)
    return Raising(is_missing, ValueError, [b.constant("substring not found")], lambda: position)


def _no_attribute(b: Builder, _: Any, owner: Value, name: Value) -> Raising | None:
    if type(owner) is not Boxed:
        return None
    (name,) = boxing.storable(b, name)
    lacks = b.call("lacks_named", "i64", owner.pointer, *boxing.lend(b, name), writes=FRAMES)
    return Raising(
        b.binary("icmp ne", lacks, 0),
        AttributeError,
        [owner, name],
        lambda: calls.dispatch(b, b.constant(getattr), [owner, name], {}),
        missing_attribute,
    )


# Each with the counts of its arguments.
_FAILING: dict[int, tuple[tuple[int, ...], Callable[..., Raising | None]]] = {
    **dict.fromkeys(map(id, (int, float)), ((1,), _no_numeral)),
    id(next): ((1,), _exhausted),
    id(getattr): ((2,), _no_attribute),
    **dict.fromkeys(map(id, _TAKING), ((1,), _empty)),
    **dict.fromkeys(map(id, _SEARCHING), ((2,), _not_found)),
    **dict.fromkeys(map(id, (dict.pop, set.remove)), ((2,), _no_key)),
    **dict.fromkeys(map(id, (str.index, str.rindex)), ((2, 3, 4), _no_substring)),
}


def _plain_error(b: Builder, value: Value, ahead: int) -> Any:
    """Its class, if that is written in C or adds no constructor, and it need not be made."""
    guess = sole_guess(value)
    cls = guess.example if guess and guess.cls is type and type(value) is Boxed else None
    if type(cls) is not type or not classes.derives(cls, BaseException):
        raise Unsupported
    base = next(each for each in cls.__mro__ if not is_mutable(each))
    if base not in error_objects.PLAIN or not catching.may_raise_virtually(b, cls, ahead):
        raise Unsupported
    if not classes.inherits(b, b.identify(value), base, "__new__", "__init__", "__del__"):  # type: ignore[arg-type]
        raise Unsupported
    classes.is_subclass(b, cls, StopIteration)
    return cls


@instruction("CALL")
def _about_to_be_raised(b: Builder, *operands: Value) -> Value | None:
    following = b.frame.script.steps[b.frame.index + 1]
    if (following.name, following.pops) != ("RAISE", 1) or any(map(has_iterator, operands)):
        return None
    callee, given, named = calls.split_operands(b, *operands)
    return None if named else Virtual("exception", b.constant(_plain_error(b, callee, 1)), *given)


@instruction("RAISE")
def _raise(b: Builder, error: Value, *cause: Value) -> Raised | None:
    cls, *arguments = error.children() if is_virtual(error, "exception") else [error]
    if cause:
        return None
    found = _plain_error(b, cls, 0)
    return Raised(found, catching.unmade(b, found, *arguments))


@instruction("RAISE")
def _raise_new(b: Builder, error: Value, *cause: Value) -> Raised | None:
    """Nothing else has it, so nothing can see that its traceback and its context are put off."""
    cls = class_guess(error)
    if cause or type(error) is not Boxed or cls is None or not is_mutable(cls):
        return None
    root = error.pointer.root
    if root not in b.state.owned or sum(root in each.pointers for _, _, each in b.state) != 1:
        return None
    if not classes.derives(cls, BaseException) or not catching.may_raise_virtually(b, cls):
        return None
    if not classes.inherits(b, cls, object, "__del__"):
        return None
    classes.is_subclass(b, cls, StopIteration)
    is_private = b.call("is_private", "i64", b.narrow(error, cls), writes=FRAMES)
    b.check(b.binary("icmp ne", is_private, 0), "shared")
    return Raised(cls, error)


@instruction("PUSH_EXC_INFO")
def _start_handling(b: Builder, error: Value) -> list[Value] | None:
    return [Virtual("handled", error), error] if is_virtual(error, "raised") else None


@instruction("CHECK_EXC_MATCH")
def _matches(b: Builder, error: Value, wanted: Value) -> Value | None:
    given = wanted.children() if is_virtual(wanted, "tuple") else [wanted]
    if type(error) is not Virtual or not all(type(each) is Boxed for each in given):
        return None
    found = [b.identify(each) for each in given]  # type: ignore[arg-type]
    if not all(issubclass(type(x), type) and classes.derives(x, BaseException) for x in found):
        return None
    return b.boolean(any(classes.is_subclass(b, error.detail, each) for each in found))


@instruction("POP_EXCEPT")
def _end_handling(b: Builder, outer: Value) -> Value | None:
    return NULL if is_virtual(outer, "handled") else None
