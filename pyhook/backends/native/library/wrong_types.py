"""A number or None where a container is tried first, and a handler expects the `TypeError`."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from ..specialise.builder import Builder
from ..specialise.registry import INSTRUCTIONS, LEAVE, Raising, instruction
from ..specialise.values import Boxed, Scalar, Value, guesses_for, sole_guess
from . import calls

_SAMPLES = 0, 0.0, False, None


def _unpack(value: Any) -> None:
    (_,) = value


def _message(operation: Callable[[Any], Any], sample: Any) -> str:
    """Releases word it differently."""
    try:
        operation(sample)
    except TypeError as error:
        return str(error)
    raise AssertionError(operation, sample)


def _refused(b: Builder, operation: Any, value: Value, then: Callable[[Value], Any]) -> Any:
    guesses = guesses_for(value)
    samples = [each for each in _SAMPLES if any(x.cls is type(each) for x in guesses)]
    if not samples or type(value) not in (Boxed, Scalar):
        return None
    messages = [b.constant(_message(operation, each)) for each in samples]
    if type(value) is not Boxed:
        return Raising(b.const(1, "i1"), TypeError, messages, lambda: LEAVE)
    tests = [b.has_class(value.pointer, type(each)) for each in samples]
    chosen, *others = (each.pointer for each in messages)  # type: ignore[attr-defined]
    for test, other in zip(tests[1:], others, strict=True):
        chosen = b.select(test, other, chosen)
    rest = tuple(x for x in guesses if not any(x.cls is type(each) for each in samples))

    def result() -> Any:
        if not rest:
            return None if b.has_failed("rare") else LEAVE
        return then(Boxed(b.here(value.pointer), rest, value.origins, is_safe=value.is_safe))

    return Raising(b.any(*tests), TypeError, [Boxed(chosen, is_safe=True)], result)


@instruction("failing BINARY_SUBSCR", "failing GET_ITER", "failing UNPACK_SEQUENCE")
def _in_step(b: Builder, value: Value, *key: Value) -> Any:
    operations = {"GET_ITER": iter, "UNPACK_SEQUENCE": _unpack}

    def then(other: Value) -> Any:
        return b.first_of(INSTRUCTIONS[b.step.kind], other, *key)

    return _refused(b, operations.get(b.step.name, operator.itemgetter(0)), value, then)


@instruction("failing CALL")
def _in_call(b: Builder, *operands: Value) -> Any:
    callee, given, named = calls.split_operands(b, *operands)
    builtin = getattr(sole_guess(callee), "example", None)
    if (builtin is not len and builtin is not iter) or named or len(given) != 1:
        return None
    if type(callee) is not Boxed or b.identify(callee) is not builtin:
        return None
    return _refused(b, builtin, given[0], lambda x: calls.dispatch(b, b.constant(builtin), [x], {}))
