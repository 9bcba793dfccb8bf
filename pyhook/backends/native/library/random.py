"""Uniform draws from the program's own generators, so that each stream is the interpreter's.

The generators' layouts are private, so each is first checked on a new one of the same class.
"""

from __future__ import annotations

import _random
import ctypes
import functools
import random
import sys
import types
from typing import Any

from ..ir.graph import FRAMES, Op
from ..ir.types import FLOAT
from ..specialise.builder import Builder, Unsupported
from ..specialise.guesses import Guess
from ..specialise.registry import FINDERS, function
from ..specialise.values import Boxed, Value
from .floats import convert

_POSITION, _STATE_SIZE = 4, 624  # in 32-bit fields
_NEXT_DOUBLE = 3  # words from the state's address, in NumPy's bitgen_t
_NUMPY_DRAWS = ("random", "random_sample", "rand", "uniform")
_RESULTS = dict.fromkeys(("randint", "randrange", "getrandbits"), int) | dict.fromkeys(
    ("uniform", "gauss", "normalvariate", "expovariate", "normal", "randn", "standard_normal"),
    float,
)


@functools.cache
def _twister_is_known() -> bool:
    probe = random.Random(0)
    probe.random()
    *state, position = probe.getstate()[1]
    fields = ctypes.c_uint32 * (_POSITION + 1 + _STATE_SIZE)
    fits = ctypes.sizeof(fields) <= random.Random.__basicsize__
    return fits and fields.from_address(id(probe))[_POSITION:] == [position, *state]


def _drawn(b: Builder, routine: str, *arguments: Op) -> Op:
    b.before_effect()
    b.state.anchor = None
    return b.call(routine, "double", *arguments, writes=FRAMES)


@function(_random.Random.random)
def _from_twister(b: Builder, generator: Value, /) -> Value | None:
    b.expected = [Guess(float)]
    if type(generator) is not Boxed or not _twister_is_known():
        return None
    return b.real(
        _drawn(b, "twister_draw", b.offset(b.narrow(generator, random.Random), 4 * _POSITION))
    )


def _words_of(value: Any) -> list[int]:
    return list((ctypes.c_uint64 * (type(value).__basicsize__ // 8)).from_address(id(value)))


@functools.cache
def _layout(cls: Any) -> tuple[int, int, int] | None:
    """In words: the state, the lock, and what in the lock is zero while it is free."""
    try:
        probe, twin = (cls(sys.modules["numpy.random"].PCG64(0)) for _ in range(2))
        source, fields = probe._bit_generator, _words_of(probe)
        lock, state = source.lock, fields.index(source.ctypes.state_address)
        free = _words_of(lock)
        with lock:
            taken = _words_of(lock)
        held = max(i for i, word in enumerate(_words_of(lock)) if taken[i] and not word | free[i])
        next_double = ctypes.cast(source.ctypes.next_double, ctypes.c_void_p).value
        # Some builds of NumPy fuse the product and the sum, which rounds differently.
        is_plain = all(
            probe.uniform(0.1, 0.8) == 0.1 + (0.8 - 0.1) * twin.random() for _ in range(64)
        )
        if is_plain and fields[state + _NEXT_DOUBLE] == next_double:
            return state, fields.index(id(lock)), held
    except (AttributeError, LookupError, ValueError):
        pass
    return None


def _from_numpy(
    cls: type, name: str, b: Builder, generator: Value, /, *bounds: Value
) -> Value | None:
    layout = _layout(cls)
    if layout is None or type(generator) is not Boxed or len(bounds) != 2 * (name == "uniform"):
        return None
    pointer, (state, lock, held) = b.narrow(generator, cls), layout

    def word(owner: Op, index: int) -> Op:
        return b.emit("load", "ptr", b.offset(owner, 8 * index), writes=FRAMES)

    ends = [convert(b, b.number(each), FLOAT).part for each in bounds]
    if ends:
        chain = [b.const(-1e300, "double"), *ends, b.const(1e300, "double")]
        b.check(b.all(*(b.binary("fcmp olt", chain[i], chain[i + 1]) for i in range(3))), "domain")
    next_double = b.present(word(pointer, state + _NEXT_DOUBLE))
    # Another thread may be filling an array, with the lock but without the GIL.
    b.check(b.binary("icmp eq", word(word(pointer, lock), held), 0), "locked")
    fraction = _drawn(b, "numpy_draw", next_double, word(pointer, state))
    if ends:
        fraction = b.binary(
            "fadd", ends[0], b.binary("fmul", b.binary("fsub", ends[1], ends[0]), fraction)
        )
    return b.real(fraction)


def _bound(rule: Any, b: Builder, /, *arguments: Value) -> Any:
    return rule(b, b.constant(b.callee.__self__), *arguments)


def _expect(cls: type, b: Builder, /, *_: Value) -> None:
    b.expected = [Guess(cls)]
    raise Unsupported


@FINDERS.append
def _find(callee: Any) -> Any:
    is_bound = type(callee) in (types.MethodType, types.BuiltinFunctionType)
    if not is_bound and type(callee).__name__ not in (
        "cython_function_or_method",
        "method_descriptor",
    ):
        return None
    inner = getattr(callee, "__func__", callee)
    name = inner.__name__ if "function" in type(inner).__name__ or not is_bound else ""
    if is_bound and type(callee.__self__) is random.Random:
        if name == "random" and type(callee) is types.BuiltinFunctionType:
            return functools.partial(_bound, _from_twister)
        return functools.partial(_expect, _RESULTS[name]) if name in _RESULTS else None
    module = sys.modules.get("numpy.random")
    for cls in (module.Generator, module.RandomState) if module and name in _NUMPY_DRAWS else ():
        is_builtin = type(callee) is types.BuiltinFunctionType and type(callee.__self__) is cls
        if vars(cls).get(name) is inner or is_builtin:
            rule = functools.partial(_from_numpy, cls, name)
            return functools.partial(_bound, rule) if is_bound else rule
    return None
