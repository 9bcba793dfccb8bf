"""First guesses at what NumPy returns, from a run on small samples. Compiled code checks them."""

from __future__ import annotations

import contextlib
import math
import operator
from typing import Any

import numpy as np

from pyhook.compiler import MISSING

from ...ir.types import number_type
from ...specialise.builder import Builder, Unsupported
from ...specialise.guesses import ITEMS, Guess, guess_of, is_named
from ...specialise.registry import FINDERS, instruction
from ...specialise.values import Value, sole_guess
from ..numbers import OPERATORS

# Only these are run: they have no effect but on their arguments, and do not warn on the samples.
_NAMES = """
    all any arange argmax argmin argsort array asarray ascontiguousarray astype clip copy
    count_nonzero cross cumprod cumsum diff dot empty empty_like eye flatten full full_like identity
    linspace max mean median min ones ones_like outer prod ravel roll searchsorted sort std sum
    transpose var where zeros zeros_like
    concatenate diag hstack repeat reshape stack tile tril triu vstack
"""
_FUNCTIONS = {id(np.linalg.norm)} | {
    id(getattr(owner, name))
    for name in _NAMES.split()
    for owner in (np, np.ndarray)
    if hasattr(owner, name)
}
_SIZE = 3


def _sample(guess: Guess | None, known: Any = MISSING) -> Any:
    if guess is None:
        raise Unsupported
    if guess.cls is np.ndarray and guess.detail and number_type(guess.detail[0].cls):
        return np.ones((_SIZE,) * guess.detail[1], guess.detail[0].cls)
    if number_type(guess.cls):
        return known if type(known) is int and -_SIZE < known < _SIZE else guess.cls(_SIZE - 1)
    if guess.cls is tuple and guess.detail is not None:
        return tuple(_sample(next(iter(guess.part(i)), None)) for i in range(guess.detail))
    if guess.cls is list and guess.part(ITEMS):
        return [_sample(guess.part(ITEMS)[-1])] * _SIZE
    is_dtype = is_named(guess.example) and (
        isinstance(guess.example, np.dtype) or number_type(guess.example)
    )
    if is_dtype or guess.cls is type(None):
        return None if guess.cls is type(None) else guess.example
    raise Unsupported


def _kind(sample: Any) -> str:
    if isinstance(sample, (type, np.dtype)):
        return "" if np.dtype(sample).kind == "c" else "type"
    if isinstance(sample, (tuple, list)):
        return max(map(_kind, sample), default="")
    return "complex" * np.iscomplexobj(sample)


def _expect(b: Builder, function: Any, given: Any, named: Any) -> None:
    def sample(value: Value) -> Any:
        return _sample(sole_guess(value), getattr(value, "original", MISSING))

    samples, keywords = list(map(sample, given)), {key: sample(x) for key, x in named.items()}
    kinds = {_kind(each) for each in (*samples, *keywords.values())}
    if kinds >= {"complex", "type"}:
        return  # A cast might warn of the part that is lost.
    with contextlib.suppress(Exception), np.errstate(all="ignore"):
        guess = guess_of(function(*samples, **keywords)).detached(())
        # A result with an operand's axes is likely to have its sizes too.
        shapes = (each.shape for each in map(sole_guess, given) if each)
        alike = (each for each in shapes if len(each) == len(guess.shape))
        guess.shape, b.expected = max(alike, key=math.prod, default=()), [guess]


def _call(b: Builder, /, *given: Value, **named: Value) -> None:
    _expect(b, b.callee, given, named)


@FINDERS.append
def _find(callee: Any) -> Any:
    is_numpys = type(callee) is np.ufunc and vars(np).get(callee.__name__) is callee
    return _call if is_numpys or id(callee) in _FUNCTIONS else None


@instruction("BINARY_OP")
def _operator(b: Builder, left: Value, right: Value) -> None:
    if any(getattr(sole_guess(each), "cls", None) is np.ndarray for each in (left, right)):
        _expect(
            b, OPERATORS.get(b.step.value.removesuffix("="), operator.matmul), (left, right), {}
        )
