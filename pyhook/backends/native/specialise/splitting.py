"""Runs a step once for each type that an operand may have, so that rules see one type."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from types import CodeType, FunctionType

from pyhook.compiler import MISSING

from ..ir.graph import STRUCTURE
from ..ir.types import FLOAT, INT, number_type, numpy
from . import boxing, helpers
from .builder import Builder, are_numbers
from .guesses import WIDE, Guess, Storage, is_named, is_permanent, may_be_swapped
from .registry import rules_for
from .state import CURRENT, EMPTY
from .values import (
    NULL,
    Boxed,
    Scalar,
    Union,
    Value,
    Virtual,
    is_virtual,
    sole_guess,
)

Execute = Callable[[Sequence[Value]], None]
MAX_OPTIONS = 4
ARITHMETIC = {"BINARY_OP", "COMPARE_OP", "UNARY_NEGATIVE", "UNARY_INVERT", "UNARY_POSITIVE"}
ON_OBJECTS = ARITHMETIC | {
    "BINARY_SUBSCR",
    "STORE_SUBSCR",
    "GET_ITER",
    "UNPACK_SEQUENCE",
    "LOAD_ATTR",
    "LOAD_METHOD",
}
_SPLIT = ON_OBJECTS | {
    "JUMP_IF",
    "JUMP_IF_NONE",
    "TO_BOOL",
    "UNARY_NOT",
    "IS_OP",
    "FOR_ITER",
    "GET_YIELD_FROM_ITER",
    "SEND",
    "CONTAINS_OP",
    "MATCH_SEQUENCE",
    "MATCH_MAPPING",
    "MATCH_CLASS",
    "MATCH_KEYS",
    "GET_LEN",
    "UNPACK_EX",
}


def _as_numpy_float(value: Union, operands: list[Value]) -> Scalar | None:
    """Beside a `numpy.float64`, a Python float acts as one. The two options share their word."""
    other = operands[operands[0] is value]
    options = [each for each in (other, *value.options) if type(each) is Scalar]
    are_floats = len(options) == 3 and all(issubclass(each.type.cls, float) for each in options)
    return (
        Scalar(options[0].type, options[1].part)
        if are_floats and options[0].type.is_numpy
        else None
    )


def _as_float(b: Builder, value: Union, operands: list[Value]) -> Scalar | None:
    """Beside a float, a small integer acts as one."""
    other = operands[operands[0] is value]
    parts = {each.type: each.part for each in value.options if type(each) is Scalar}
    if type(other) is not Scalar or other.type is not FLOAT or b.step.value in ("**", "**="):
        return None
    if len(value.options) != 2 or set(parts) != {INT, FLOAT}:
        return None
    is_float = b.binary("icmp eq", value.tag, list(parts).index(FLOAT))
    if b.step.name == "COMPARE_OP":
        is_exact = b.binary("icmp ule", b.binary("add", parts[INT], 2**53), 2**54)
        b.check(b.any(is_float, is_exact), "overflow")
    return b.real(b.select(is_float, parts[FLOAT], b.cast("sitofp", parts[INT], "double")))


def _may_be_none(operands: list[Value]) -> bool:
    """Rules leave a None to an exit, but here it is no mistake."""
    rows = [[x.cls for x in each.guesses] for each in operands if type(each) is Boxed]
    are_plain = not any(type(each) is Union for each in operands)
    return are_plain and any(type(None) in row and any(map(number_type, row)) for row in rows)


def each_option(b: Builder, value: Value) -> Iterator[Value]:
    """Gives each once the builder stands in its branch, with a state of its own."""
    if type(value) is not Union:
        yield value
        return
    state = b.state
    for tag, option in enumerate(value.options):
        rest = b.block
        if tag < len(value.options) - 1:
            b.block, rest = b.branch(b.binary("icmp eq", value.tag, tag))
        b.state = state.copy()
        yield helpers.fenced(b, option)
        b.block = rest


def by_option(b: Builder, execute: Execute, unsplit: Sequence[Value]) -> bool:
    """Runs the step once for each type that an operand may have."""
    step, operands = b.step, b.operands
    is_equality = step.name == "COMPARE_OP" and step.value in ("==", "!=")
    is_in_range = step.name == "CONTAINS_OP" and is_virtual(operands[1], "range")
    if (is_equality or is_in_range) and _may_be_none(operands):
        return by_class(b, execute)
    if step.name in ("CALL", "CALL_FUNCTION_EX"):
        callee = operands[operands[0] is NULL]
        guess = sole_guess(callee) if step.name == "CALL" else None
        if type(callee) is Union and NULL not in callee.options:
            operands = [each if each is callee else NULL for each in operands]
        elif guess is None or not rules_for(guess.example) or len(operands) > 5:
            return False
    elif step.kind not in _SPLIT:
        return False
    for index, value in enumerate(operands, len(b.frame.slots) - len(operands)):
        if step.name.startswith("CALL") or (step.name == "STORE_SUBSCR" and value is operands[0]):
            # It may be stored, so a box stays. If no rule takes that, `by_class` has its turn.
            value = boxing.shared_number(b, value) if type(value) is Union else value
        elif type(value) is Boxed and len(value.guesses) > 1 and are_numbers(value):
            value = b.attempt(b.any_number, value)
        if type(value) is not Union or len(value.options) > MAX_OPTIONS or NULL in value.options:
            continue
        if step.name in ("BINARY_OP", "COMPARE_OP") and (same := _as_numpy_float(value, operands)):
            b.frame.slots[index] = same
            return False
        if step.name in ("BINARY_OP", "COMPARE_OP") and (
            same := b.attempt(_as_float, b, value, operands)
        ):
            b.frame.slots[index] = same
            return False
        b.before_effect(0)
        b.anchor()
        operands = b.operands
        for option in each_option(b, value):
            b.frame.slots[index] = option
            execute(unsplit or operands)
        return True
    return False


def _is_unique(callee: Guess) -> bool:
    """If not, such as for a closure or a bound method, it is known by its code or its class."""
    is_function = callee.cls is FunctionType and callee.example is not MISSING
    return is_named(callee.example) or (is_function and is_permanent(callee.example))


def _unbind(b: Builder) -> None:
    """Puts the function of a method that is not allocated in the callee's place, to be split."""
    first = len(b.frame.slots) - len(b.operands)
    places = slice(first, first + 2)
    pair = b.frame.slots[places]
    method = pair[pair[0] is NULL]
    is_plain = type(method) is Virtual and method.kind == "method" and method.detail is None
    if is_plain and NULL in pair and max(b.frame.held[places]) == EMPTY:
        b.frame.slots[places] = method.children()


def _layout(guess: Guess) -> tuple[type, int] | None:
    """Arrays of numbers are told apart by their scalar type and their rank."""
    np = numpy()
    is_array = np is not None and guess.cls is np.ndarray and guess.detail
    return (
        (guess.detail[0].cls, guess.detail[1]) if is_array and not guess.detail[0].detail else None
    )


def _kind(guess: Guess) -> Hashable:
    return id(guess.cls), _layout(guess)


def by_class(b: Builder, execute: Execute) -> bool:
    """Runs the step once for each class that an object was seen with, or for each callee."""
    step, is_call = b.step, b.step.name in ("CALL", "CALL_FUNCTION_EX")
    if (not is_call and step.kind not in _SPLIT) or b.site in b.task.unsplit:
        return False
    if step.name == "CALL":
        _unbind(b)
    operands = b.operands
    for index, value in enumerate(operands, len(b.frame.slots) - len(operands)):
        is_callee = is_call and value is operands[operands[0] is NULL]
        guesses = value.guesses if type(value) is Boxed else ()
        if step.name in ("LOAD_ATTR", "LOAD_METHOD"):  # Classes are told apart as callees are.
            is_callee = all(issubclass(x.cls, type) and _is_unique(x) for x in guesses)
        ways = len(guesses) if is_callee else len(set(map(_kind, guesses)))
        if not 1 < ways == len(guesses) or WIDE in guesses or b.has_failed("type"):
            continue
        if is_callee and not all(
            _is_unique(x) or type(x.detail) in (CodeType, bool, Storage) for x in guesses
        ):
            return False
        callee = sole_guess(operands[operands[0] is NULL]) if step.name == "CALL" else None
        if not is_callee and (
            ways > MAX_OPTIONS or (is_call and not (callee and rules_for(callee.example)))
        ):
            continue
        assert type(value) is Boxed
        _branch_on(b, execute, index, value, is_callee)
        return True
    return False


def _branch_on(b: Builder, execute: Execute, index: int, value: Boxed, is_callee: bool) -> None:
    site = b.site
    b.before_effect(0)
    b.anchor()
    state, generic_before = b.state, b.task.generic_sites[site]
    for guess in value.guesses:
        b.state, b.site = state.copy(), site
        pointer = b.here(value.pointer) if guess is value.guesses[-1] else value.pointer
        if is_callee and _is_unique(guess):
            test = b.binary("icmp eq", pointer, b.object(guess.example))
        elif is_callee and type(guess.detail) is CodeType:
            code = b.call("code_behind", "ptr", pointer, reads=STRUCTURE)
            test = b.all(
                b.has_class(pointer, guess.cls), b.binary("icmp eq", code, b.object(guess.detail))
            )
        elif layout := _layout(guess):
            operands = pointer, b.object(layout[0]), b.const(layout[1])
            test = b.binary("icmp ne", b.call("is_array_of", "i64", *operands, reads=STRUCTURE), 0)
        else:
            test = b.has_class(pointer, guess.cls)
        rest = b.block
        if guess is value.guesses[-1]:
            b.check(test, "type", value)
        else:
            b.block, rest = b.branch(test)
        option = Boxed(b.here(value.pointer), (guess,), value.origins, is_safe=value.is_safe)
        is_constant = is_callee and _is_unique(guess) and b.frame.held[index] != CURRENT
        if guess.cls is type(None) or is_constant:
            option = b.constant(guess.example if is_callee else None)  # type: ignore[assignment]
        elif may_be_swapped(guess.cls):
            b.remember(value.pointer.root, ((guess.cls,), option.pointer))
        else:
            option.checked = guess.cls
        b.frame.slots[index] = option
        execute(())
        b.block = rest
    if b.task.generic_sites[site] - generic_before >= len(value.guesses):
        b.task.unsplit.add(site)
