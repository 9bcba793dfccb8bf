"""The C functions under `random`, on the program's own generators, so each stream is kept."""

from __future__ import annotations

import _random
import ctypes
import functools
import random
import types
from typing import Any

from ..ir.graph import FRAMES, Op
from ..specialise.builder import Builder, Unsupported, class_guess
from ..specialise.guesses import Guess
from ..specialise.registry import FINDERS, function
from ..specialise.values import Boxed, Value
from . import longs
from .floats import within

_POSITION, _STATE_SIZE = 4, 624  # in 32-bit fields


@functools.cache
def _twister_is_known() -> bool:
    """Its layout is private."""
    probe = random.Random(0)
    probe.random()
    *state, position = probe.getstate()[1]
    fields = ctypes.c_uint32 * (_POSITION + 1 + _STATE_SIZE)
    fits = ctypes.sizeof(fields) <= random.Random.__basicsize__
    return fits and fields.from_address(id(probe))[_POSITION:] == [position, *state]


def _draw(b: Builder, routine: str, machine: str, generator: Value, *arguments: Op) -> Op:
    cls = class_guess(generator) or object
    if type(generator) is not Boxed or _random.Random not in cls.__mro__ or not _twister_is_known():
        raise Unsupported
    twister = b.offset(b.narrow(generator, cls), 4 * _POSITION)
    b.before_effect()
    b.state.anchor = None
    return b.call(routine, machine, twister, *arguments, writes=FRAMES)


@function(_random.Random.random)
def _fraction(b: Builder, generator: Value, /) -> Value:
    b.expected = [Guess(float)]
    return b.real(_draw(b, "twister_draw", "double", generator))


@function(_random.Random.getrandbits)
def _bits(b: Builder, generator: Value, count: Value, /) -> Value:
    b.expected = [Guess(int)]
    word = b.index(count)
    is_long = word.known == 64 or b.has_failed("bits")
    b.check(within(b, word, 0, 63 + is_long), "long" if is_long else "bits")
    bits = _draw(b, "twister_bits", "i64", generator, word)
    return longs.from_unsigned(b, bits) if is_long else b.integer(bits)


def _bound(rule: Any, b: Builder, /, *arguments: Value) -> Any:
    is_valid = len(arguments) == (rule is _bits)
    return rule(b, b.constant(b.callee.__self__), *arguments) if is_valid else None


@FINDERS.append
def _find(callee: Any) -> Any:
    if (
        type(callee) is types.BuiltinFunctionType
        and _random.Random in type(callee.__self__).__mro__
    ):
        rule = {"random": _fraction, "getrandbits": _bits}.get(callee.__name__)
        return rule and functools.partial(_bound, rule)
    return None
