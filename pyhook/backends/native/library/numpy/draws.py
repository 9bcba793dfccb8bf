"""Scalar draws from NumPy's generators, by the C functions that their methods call.

The generators' layouts are private, so each draw is first tried on a new one of the same class.
"""

from __future__ import annotations

import ctypes
import functools
import struct
import sys
import types
from typing import Any, NamedTuple

from ..._runtime import SYMBOLS
from ...ir.graph import FRAMES, Op
from ...ir.types import FLOAT, Number, number_type
from ...specialise.builder import Builder, Unsupported
from ...specialise.registry import FINDERS
from ...specialise.values import Boxed, Scalar, Value
from ..floats import convert, finite, within
from ..foreign import function_at

_NEXT_DOUBLE, _LEGACY_SELF = 3, 5  # in words from the start of a generator's `bitgen_t`
_BINOMIAL_WORDS = 32  # More than a `binomial_t` has.
_TINY, _HUGE = sys.float_info.min, 1e15


class Parameter(NamedTuple):
    name: str
    default: float | None = None
    limits: tuple[float, float] | None = None  # Within these, NumPy surely raises no error.


class Draw(NamedTuple):
    routine: str  # NumPy's, or the run-time's
    parameters: tuple[Parameter, ...] = ()


def _positive(*names: str) -> tuple[Parameter, ...]:
    return tuple(Parameter(name, None, (_TINY, _HUGE)) for name in names)


_SCALE = Parameter("scale", 1.0, (0.0, 1e300))
_PLACED = Parameter("loc", 0.0), _SCALE
_LOGARITHMIC = Parameter("mean", 0.0), _SCALE._replace(name="sigma")
_FRACTION, _INTEGERS = Draw("random_standard_uniform"), "random_bounded_uint64_fill"
_SHARED = {
    "random": _FRACTION,
    "uniform": Draw("random_uniform", (Parameter("low", 0.0), Parameter("high", 1.0))),
    "poisson": Draw("random_poisson", (Parameter("lam", 1.0, (0.0, _HUGE)),)),
    **{name: Draw(f"random_{name}", _PLACED) for name in ("laplace", "gumbel", "logistic")},
}
_MODERN = {
    "standard_normal": (), "standard_exponential": (), "standard_cauchy": (),
    "normal": _PLACED, "lognormal": _LOGARITHMIC, "exponential": (_SCALE,), "rayleigh": (_SCALE,),
    "gamma": (*_positive("shape"), _SCALE), "standard_gamma": _positive("shape"),
    "beta": _positive("a", "b"), "chisquare": _positive("df"), "standard_t": _positive("df"),
    "pareto": _positive("a"), "weibull": _positive("a"),
    "geometric": (Parameter("p", None, (1 / _HUGE, 1.0)),),
    "binomial": (Parameter("n"), Parameter("p", None, (0.0, 1.0))),
}  # fmt: skip
_LEGACY = ("standard_normal", "standard_exponential", "normal", "lognormal", "exponential")
_DRAWS = {
    "Generator": {
        **_SHARED,
        **{name: Draw(f"random_{name}", each) for name, each in _MODERN.items()},
        "integers": Draw(_INTEGERS, (Parameter("low"), Parameter("high"))),
    },
    "RandomState": {
        **_SHARED,
        **{name: Draw(f"legacy_{name}", _MODERN[name]) for name in _LEGACY},
        "rand": _FRACTION,
        "random_sample": _FRACTION,
        "randn": Draw("legacy_standard_normal"),
        "randint": Draw(_INTEGERS, (Parameter("low"), Parameter("high"))),
    },
}


def _words_of(value: Any) -> list[int]:
    return list((ctypes.c_uint64 * (type(value).__basicsize__ // 8)).from_address(id(value)))


def _fresh(cls: Any) -> Any:
    return cls(sys.modules["numpy.random"].PCG64(0))


@functools.cache
def _layout(cls: Any) -> tuple[int, int, int] | None:
    """In words: the `bitgen_t`, the lock, and what in the lock is zero while it is free."""
    try:
        probe = _fresh(cls)
        source, fields = probe._bit_generator, _words_of(probe)
        lock, state = source.lock, fields.index(source.ctypes.state_address)
        free = _words_of(lock)
        with lock:
            taken = _words_of(lock)
        held = max(i for i, word in enumerate(_words_of(lock)) if taken[i] and not word | free[i])
        next_double = ctypes.cast(source.ctypes.next_double, ctypes.c_void_p).value
        has_spare = fields[state + _LEGACY_SELF] == id(probe) + 8 * state
        if fields[state + _NEXT_DOUBLE] == next_double and has_spare == _is_legacy(cls):
            return state, fields.index(id(lock)), held
    except (AttributeError, LookupError, ValueError):
        pass
    return None


def _is_legacy(cls: type) -> bool:
    return cls.__name__ == "RandomState"


@functools.cache
def _routine(cls: Any, name: str) -> tuple[int, Number] | None:
    """Its address and its result's type, if it gives what the method does."""
    draw, layout = _DRAWS[cls.__name__][name], _layout(cls)
    library = ctypes.CDLL(sys.modules["numpy.random._generator"].__file__)
    exported = ctypes.cast(getattr(library, draw.routine, 0), ctypes.c_void_p).value
    address = SYMBOLS.get(draw.routine, exported)
    if layout is None or address is None:
        return None
    probe, twin, word = _fresh(cls), _fresh(cls), ctypes.c_int64
    given: list[Any] = [0.3, 0.8][: len(draw.parameters)]
    passed: list[Any] = list(map(ctypes.c_double, given))
    room = (word * _BINOMIAL_WORDS)()
    if name == "uniform":
        passed[1] = ctypes.c_double(0.8 - 0.3)
    elif name == "binomial":
        given, passed = [90, 0.8], [passed[1], word(90), room]
    elif draw.routine == _INTEGERS:
        given, passed = [-2, 9], [word(-2), word(10), word(1), word(_is_legacy(cls)), room]
    expected = [getattr(twin, name)(*given) for _ in range(64)]
    result = number_type(type(expected[0]))
    call = ctypes.PYFUNCTYPE(ctypes.c_double if result is FLOAT else word)(address)
    state = ctypes.c_void_p(id(probe) + 8 * layout[0])
    drawn = ((call(state, *passed), room[0])[draw.routine == _INTEGERS] for _ in expected)
    return (address, result) if result and list(drawn) == expected else None


def _real(b: Builder, value: Value, limits: tuple[float, float] | None) -> Op:
    part = convert(b, b.number(value), FLOAT).part
    if limits is None:
        b.check(finite(b, part), "domain")
    else:  # By its bits, since NumPy takes -0.0 for a negative number.
        ends = struct.unpack("2q", struct.pack("2d", *limits))
        b.check(within(b, b.cast("bitcast", part, "i64"), *ends), "domain")
    return part


def _bind(b: Builder, draw: Draw, given: tuple[Value, ...], named: dict[str, Value]) -> list[Value]:
    if draw.routine == _INTEGERS and len(given) == 1 and not named:
        return [b.integer(0), *given]
    values = list(given)
    for name, default, _ in draw.parameters[len(given) :]:
        if name not in named and default is None:
            raise Unsupported
        values.append(named.pop(name) if name in named else b.constant(default))
    if named or len(values) > len(draw.parameters):
        raise Unsupported
    return values


def _operands(b: Builder, cls: type, name: str, values: list[Value]) -> list[Op]:
    """What the routine takes after the generator."""
    draw = _DRAWS[cls.__name__][name]
    if draw.routine == _INTEGERS:
        low, high = map(b.index, values)
        b.check(b.binary("icmp slt", low, high), "domain")
        span = b.binary("sub", b.binary("sub", high, low), 1)
        return [low, span, b.const(1), b.const(_is_legacy(cls)), b.buffer(low)]
    if name == "binomial":
        count = b.index(values[0])
        b.check(b.binary("icmp sge", count, 0), "domain")
        room = b.buffer(*[b.const(0)] * _BINOMIAL_WORDS)
        return [_real(b, values[1], draw.parameters[1].limits), count, room]
    parts = [_real(b, x, each.limits) for x, each in zip(values, draw.parameters, strict=True)]
    if name == "uniform":
        parts[1] = _real(b, b.real(b.binary("fsub", parts[1], parts[0])), (0.0, 1e300))
    return parts


def _draw(
    cls: type, name: str, b: Builder, generator: Value, /, *given: Value, **named: Value
) -> Value | None:
    draw, found, layout = _DRAWS[cls.__name__][name], _routine(cls, name), _layout(cls)
    if found is None or layout is None or type(generator) is not Boxed:
        return None
    pointer, (address, result), (state, lock, held) = b.narrow(generator, cls), found, layout
    operands = _operands(b, cls, name, _bind(b, draw, given, named))

    def word(owner: Op, index: int) -> Op:
        return b.emit("load", "ptr", b.offset(owner, 8 * index), writes=FRAMES)

    next_double = b.present(word(pointer, state + _NEXT_DOUBLE))
    # Another thread may be filling an array, with the lock but without the GIL.
    b.check(b.binary("icmp eq", word(word(pointer, lock), held), 0), "locked")
    b.before_effect()
    b.state.anchor = None
    if draw is _FRACTION:
        call = [next_double, word(pointer, state)]
    else:
        call = [function_at(b, address), b.offset(pointer, 8 * state), *operands]
    if draw.routine != _INTEGERS:
        return Scalar(result, b.emit("call_at", result.machine, *call, writes=FRAMES))
    b.emit("call_at", "void", *call, writes=FRAMES)
    return Scalar(result, b.emit("load", "i64", operands[-1], writes=FRAMES))


def _bound(rule: Any, b: Builder, /, *given: Value, **named: Value) -> Any:
    return rule(b, b.constant(b.callee.__self__), *given, **named)


@FINDERS.append
def _find(callee: Any) -> Any:
    module = sys.modules.get("numpy.random")
    is_bound = type(callee) in (types.MethodType, types.BuiltinFunctionType)
    inner = callee.__func__ if type(callee) is types.MethodType else callee
    kinds = "cython_function_or_method", "method_descriptor", "builtin_function_or_method"
    if module is None or type(inner).__name__ not in kinds:
        return None
    for cls in (module.Generator, module.RandomState):
        name = inner.__name__
        is_builtin = type(callee) is types.BuiltinFunctionType and type(callee.__self__) is cls
        if name in _DRAWS[cls.__name__] and (vars(cls).get(name) is inner or is_builtin):
            rule = functools.partial(_draw, cls, name)
            return functools.partial(_bound, rule) if is_bound else rule
    return None
