"""Joins a generator expression with the builtin that consumes it, into one script with a loop.

Each `yield` becomes a call of a function below, which folds the item into one more variable.
"""

from __future__ import annotations

import builtins
import functools
import math
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any, NamedTuple

import pyhook
from pyhook.compiler import variable_names

from .. import _runtime
from .script import Script
from .steps import CALLABLE_FIRST, VERSION, Step, decode
from .stubs import hide_functions, yield_stub

_LIMIT = 2**63
_COMPENSATES_INTS = VERSION >= (3, 14)
_INTS, _FLOATS, _ANY = range(3)


def _add(total: Any, item: Any) -> Any:
    return total + item


def _add_compensated(state: Any, item: Any) -> Any:
    """From 3.12, `sum` carries the rounding error of a run of floats."""
    total, error, phase = state
    if phase == _INTS:
        is_int = type(item) is int or type(item) is bool
        if is_int and _fits(item) and _fits(total + item):
            return total + item, error, phase
        total = total + item
        return total, error, _FLOATS if type(total) is float else _ANY
    if phase == _FLOATS:
        is_int = isinstance(item, int) and (_COMPENSATES_INTS or _fits(item))
        if is_int and not _COMPENSATES_INTS:
            return total + _to_float(item), error, phase
        if is_int or type(item) is float:
            item = _to_float(item) if is_int else item
            new = total + item
            lost = (total - new) + item if abs(total) >= abs(item) else (item - new) + total
            return new, error + lost, phase
        total = _corrected(state)
    return total + item, 0.0, _ANY


def _fits(number: Any) -> bool:
    return int.__ge__(number, -_LIMIT) and int.__lt__(number, _LIMIT)


def _to_float(number: Any) -> float:
    return float(number) if type(number) is int else int.__float__(number)


def _corrected(state: Any) -> Any:
    total, error, _ = state
    return total + error if error and math.isfinite(error) else total


def sum_from(cls: type) -> tuple[Any, ...]:
    """What follows the start in the state of a sum, if that has more than the total."""
    return () if VERSION < (3, 12) else (0.0, {int: _INTS, float: _FLOATS}.get(cls, _ANY))


def _least(state: Any, item: Any) -> Any:
    return (item, True) if not state[1] or item < state[0] else state


def _greatest(state: Any, item: Any) -> Any:
    return (item, True) if not state[1] or item > state[0] else state


def _least_found(state: Any) -> Any:
    if not state[1]:
        _complain(min)
    return state[0]


def _greatest_found(state: Any) -> Any:
    if not state[1]:
        _complain(max)
    return state[0]


def _complain(builtin: Any) -> None:
    raise builtin(())


def _is_true(_: Any, item: Any) -> bool:
    return bool(item)


def _is_false(_: Any, item: Any) -> bool:
    return not item


def _negated(found: bool) -> bool:
    return not found


def _add_byte(made: bytearray, item: Any) -> bytearray:
    made.append(item if type(item) is int and 0 <= item < 256 else bytes([item])[0])
    return made


def _add_to_bytearray(made: bytearray, item: Any) -> bytearray:
    made.append(item)
    return made


class Fold(NamedTuple):
    start: Any  # or the class of which it is a new instance
    add: Callable[..., Any] | None  # None adds to a new list or set.
    finish: Callable[..., Any] | None = None
    stops: bool = False  # It ends as soon as its state is true.


FOLDS = {
    "sum": Fold(0, _add) if VERSION < (3, 12) else Fold((0, 0.0, 0), _add_compensated, _corrected),
    "min": Fold((None, False), _least, _least_found),
    "max": Fold((None, False), _greatest, _greatest_found),
    "any": Fold(False, _is_true, stops=True),
    "all": Fold(False, _is_false, _negated, stops=True),
    "list": Fold(None, None),
    "set": Fold(None, None),
    "bytes": Fold(bytearray, _add_byte, bytes),
    "bytearray": Fold(bytearray, _add_to_bytearray),
}
NAMES = {id(getattr(builtins, name)): name for name in FOLDS}
GATHERING = (tuple, sorted, str.join)  # These begin by making a list of the items.
EACH: Any = FunctionType((x for x in "").gi_code, globals())  # type: ignore[attr-defined]
FITS = _fits

hide_functions(globals())
_runtime.set_up(yield_stub(), type(pyhook.accelerate(lambda: None)), EACH, Step)


def fold_script(code: CodeType, name: str) -> Script:
    fold, state = FOLDS[name], len(variable_names(code))
    load = functools.partial(Step, "LOAD_FAST_AND_CLEAR", 0, 1, state)
    peek = functools.partial(Step, "LOAD_FAST", 0, 1, state, "")
    store = functools.partial(Step, "STORE_FAST", 1, 0, state)

    def constant(value: Any) -> Step:
        return Step("LOAD_CONST", 0, 1, value=value)

    def callable_of(function: Any) -> list[Step]:
        return [constant(function), Step("PUSH_NULL", 0, 1)][:: 1 if CALLABLE_FIRST else -1]

    def start() -> list[Step]:
        if isinstance(fold.start, type):
            return [*callable_of(fold.start), Step("CALL", 2, 1)]
        return [Step(f"BUILD_{name.upper()}", 0, 1) if fold.add is None else constant(fold.start)]

    def finish() -> list[Step]:
        if fold.finish is None:
            return [peek(), Step("RETURN_VALUE", 1)]
        return [*callable_of(fold.finish), load(), Step("CALL", 3, 1), Step("RETURN_VALUE", 1)]

    def add() -> list[Step]:
        """Leaves one slot, in place of the value that a generator is sent."""
        if fold.add is None:
            return [
                peek(),
                Step("SWAP", argument=2),
                Step("SET_ADD" if name == "set" else "LIST_APPEND", 1, 0, 1).reading(2),
            ]
        added = [*callable_of(fold.add), load(), Step("COPY", 0, 1, 4), Step("CALL", 4, 1), store()]
        test = [peek(), Step("JUMP_IF", 1, 0, 1).jumping(len(old))]
        return added + test if fold.stops else added

    old, _ = decode(code)
    steps: list[Step] = []
    places = []
    for step in old:
        places.append(len(steps))
        step.resume = step.handler = -1
        # A step at offset zero counts as not started, which hides the frame as a builtin would.
        step.offset *= code is not EACH.__code__
        if step.name == "RETURN_GENERATOR":
            steps += [*start(), store(), constant(None)]
        elif step.name == "YIELD_VALUE":
            steps += add()
        else:
            steps += finish() if step.name == "RETURN_VALUE" else [step]
    places.append(len(steps))
    steps += finish()
    for step in steps:
        step.target = places[step.target] if step.target >= 0 else -1
    return Script(code, steps, {}, is_fold=True)
