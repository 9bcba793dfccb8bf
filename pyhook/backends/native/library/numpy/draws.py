"""Draws from NumPy's generators, by the C functions that their methods call.

Each is first tried against its method, on new generators of the same class.
"""

from __future__ import annotations

import ctypes
import functools
import struct
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..._runtime import SYMBOLS
from ...ir.graph import FRAMES, Op
from ...ir.types import FLOAT, INT, Number, number_type
from ...specialise.builder import Builder, Unsupported
from ...specialise.values import Scalar, Value, Virtual, is_none, number_guess
from ..floats import convert, finite, within
from ..foreign import function_at
from . import array_likes, few, fusion, generators, loops
from .arrays import shape_of
from .expressions import common_shape, expression, of_array, require_fit
from .generators import fresh, is_legacy
from .nodes import Doubts, Evaluator, Node

_BINOMIAL_WORDS = 32  # More than a `binomial_t` has.
_TINY, _HUGE = sys.float_info.min, 1e15
_MOST_INVERTED = 30  # the mean up to which a binomial draw is made by inversion
_TAKE_SIZES = "rand", "randn"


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
_LEGACY = (
    "standard_normal", "standard_exponential", "normal", "lognormal", "exponential", "gamma",
    "standard_gamma", "binomial",
)  # fmt: skip
_DRAWS = {
    "Generator": {
        **_SHARED,
        **{name: Draw(f"random_{name}", each) for name, each in _MODERN.items()},
        "integers": Draw(_INTEGERS, (Parameter("low"), Parameter("high"))),
    },
    "RandomState": {
        **_SHARED,
        **{name: Draw(f"legacy_{name}", _MODERN[name]) for name in _LEGACY},
        "beta": Draw("legacy_beta", tuple(Parameter(x, None, (0.06, _HUGE)) for x in "ab")),
        "chisquare": Draw("legacy_chisquare", (Parameter("df", None, (1e-300, _HUGE)),)),
        "rand": _FRACTION,
        "random_sample": _FRACTION,
        "randn": Draw("legacy_standard_normal"),
        "randint": Draw(_INTEGERS, (Parameter("low"), Parameter("high"))),
    },
}


@functools.cache
def _routine(cls: Any, name: str) -> tuple[int, Number] | None:
    """Its address and its result's type, if it gives what the method does."""
    draw, probe, twin, word = _DRAWS[cls.__name__][name], fresh(cls), fresh(cls), ctypes.c_int64
    library = ctypes.CDLL(sys.modules["numpy.random._generator"].__file__)
    exported = ctypes.cast(getattr(library, draw.routine, 0), ctypes.c_void_p).value
    address, state = SYMBOLS.get(draw.routine, exported), generators.address_of_bits(probe)
    if state is None or address is None:
        return None
    given: list[Any] = [0.3, 0.8][: len(draw.parameters)]
    passed: list[Any] = list(map(ctypes.c_double, given))
    room = (word * _BINOMIAL_WORDS)()
    if name == "uniform":
        passed[1] = ctypes.c_double(0.8 - 0.3)
    elif name == "binomial":
        given, passed = [90, 0.8], [passed[1], word(90), room]
    elif draw.routine == _INTEGERS:
        given, passed = [-2, 9], [word(-2), word(10), word(1), word(is_legacy(cls)), room]
    expected = [getattr(twin, name)(*given) for _ in range(64)]
    result = number_type(type(expected[0]))
    call = ctypes.PYFUNCTYPE(ctypes.c_double if result is FLOAT else word)(address)
    drawn = ((call(state, *passed), room[0])[draw.routine == _INTEGERS] for _ in expected)
    return (address, result) if result and list(drawn) == expected else None


def _routine_or_refusal(cls: Any, name: str) -> tuple[int, Number]:
    if (found := _routine(cls, name)) is None:
        raise Unsupported
    return found


def _real(b: Builder, value: Value, limits: tuple[float, float] | None, doubts: Doubts) -> Op:
    part = convert(b, b.number(value), FLOAT).part
    if limits is None:
        doubts.append(b.negate(finite(b, part)))
    else:  # By its bits, since NumPy takes -0.0 for a negative number.
        ends = struct.unpack("2q", struct.pack("2d", *limits))
        doubts.append(b.negate(within(b, b.cast("bitcast", part, "i64"), *ends)))
    return part


def _take_size(name: str, draw: Draw, given: list[Value], named: dict[str, Value]) -> Value | None:
    """Takes it out of the arguments."""
    if name in _TAKE_SIZES:
        return Virtual("tuple", *(given.pop(0) for _ in given[:])) if given else None
    size = given.pop() if len(given) == len(draw.parameters) + 1 else named.pop("size", None)
    return None if size is None or is_none(size) else size


def _bind(b: Builder, draw: Draw, given: list[Value], named: dict[str, Value]) -> list[Value]:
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


def _bounds(b: Builder, cls: type, low: Op, high: Op) -> list[Op]:
    span = b.binary("sub", b.binary("sub", high, low), 1)
    return [low, span, b.const(1), b.const(is_legacy(cls)), b.buffer(low)]


def _operands(b: Builder, cls: type, name: str, values: list[Value], doubts: Doubts) -> list[Op]:
    """What the routine takes after the generator. Where a doubt holds, NumPy has to draw."""
    draw = _DRAWS[cls.__name__][name]
    if draw.routine == _INTEGERS:
        low, high = map(b.index, values)
        doubts.append(b.binary("icmp sge", low, high))
        return _bounds(b, cls, low, high)
    if name == "binomial":
        count, chance = b.index(values[0]), _real(b, values[1], draw.parameters[1].limits, doubts)
        doubts.append(b.binary("icmp slt", count, 0))
        if not is_legacy(cls):
            return [chance, count, b.buffer(*[b.const(0)] * _BINOMIAL_WORDS)]
        rarer = b.select(b.binary("fcmp ole", chance, 0.5), chance, b.binary("fsub", 1, chance))
        mean = b.binary("fmul", rarer, b.cast("sitofp", count, "double"))
        doubts.append(b.binary("fcmp ugt", mean, _MOST_INVERTED))
        return [chance, count]
    pairs = zip(values, draw.parameters, strict=True)
    parts = [_real(b, value, each.limits, doubts) for value, each in pairs]
    if name == "uniform":
        parts[1] = _real(b, b.real(b.binary("fsub", parts[1], parts[0])), (0.0, 1e300), doubts)
    return parts


def _drawing(b: Builder, cls: type, name: str, bits: Op, operands: list[Op]) -> Callable[[], Op]:
    """Gives what emits one draw."""
    draw, (address, result) = _DRAWS[cls.__name__][name], _routine_or_refusal(cls, name)
    call = [function_at(b, address), bits, *operands]
    if draw is _FRACTION:
        call = [generators.word(b, bits, each) for each in (generators.NEXT_DOUBLE, 0)]

    def emit() -> Op:
        if draw.routine != _INTEGERS:
            return b.emit("call_at", result.machine, *call, writes=FRAMES)
        b.emit("call_at", "void", *call, writes=FRAMES)
        return b.emit("load", "i64", operands[-1], writes=FRAMES)

    return emit


def below(b: Builder, cls: type, bits: Op, bound: Op) -> Callable[[], Op]:
    """Gives what draws an integer under a positive bound."""
    name = "randint" if is_legacy(cls) else "integers"
    return _drawing(b, cls, name, bits, _bounds(b, cls, b.const(0), bound))


def _parameter(b: Builder, value: Value) -> Node:
    """Reading it makes no check, since that may come after the first draw."""
    node = expression(b, array_likes.operand(b, value))
    if node.element[1:3] not in (INT[1:3], FLOAT[1:3]):
        raise Unsupported
    return of_array(b, fusion.materialise(b, node)) if node.sizes else node


def _fill(
    b: Builder, cls: type, name: str, generator: Value, values: list[Value], size: Value | None
) -> Value:
    """A draw for each element, in C's order. The parameters may be arrays."""
    nodes, result = [_parameter(b, each) for each in values], _routine_or_refusal(cls, name)[1]
    if size is None:
        sizes, is_dynamic = common_shape(b, *(each.sizes for each in nodes))
    else:
        few.expect_result(b, sizes := shape_of(b, size))
        is_dynamic = any(require_fit(b, each, sizes).is_dynamic for each in nodes if each.sizes)
    has_arrays = any(each.sizes for each in nodes)
    if is_dynamic or (has_arrays and _DRAWS[cls.__name__][name].routine == _INTEGERS):
        raise Unsupported
    made = few.allocate(b, few.element_for(result.cls), sizes)

    def operands(at: Sequence[Op], doubts: Doubts) -> list[Op]:
        read = Evaluator(b, at, doubts).read
        given: list[Value] = [x.number or Scalar(x.element, read(x)) for x in nodes]
        return _operands(b, cls, name, given, doubts)

    if has_arrays:
        loops.scan(b, sizes, operands)
    else:
        fixed = _checked(b, functools.partial(operands, ()))
    bits = generators.begin_drawing(b, cls, generator)

    def turn(at: Sequence[Op], *_: list[Op]) -> list[Op]:
        drawn = _drawing(b, cls, name, bits, operands(at, []) if has_arrays else fixed)()
        return made.store(b, at, Scalar(result, drawn))

    loops.loop(b, sizes, (), turn)
    return made.owner


def _checked(b: Builder, operands: Callable[[Doubts], list[Op]]) -> list[Op]:
    found = operands(doubts := Doubts())
    b.check(b.negate(b.any(*doubts)), "domain")
    return found


def _draw(
    name: str, cls: type, b: Builder, generator: Value, /, *given: Value, **named: Value
) -> Value | None:
    if (draw := _DRAWS[cls.__name__].get(name)) is None:
        return None
    size = _take_size(name, draw, values := list(given), named)
    values, result = _bind(b, draw, values, named), _routine_or_refusal(cls, name)[1]
    if size is not None or not all(map(number_guess, values)):
        return _fill(b, cls, name, generator, values, size)
    operands = _checked(b, functools.partial(_operands, b, cls, name, values))
    bits = generators.begin_drawing(b, cls, generator)
    return Scalar(result, _drawing(b, cls, name, bits, operands)())


generators.METHODS |= {x: functools.partial(_draw, x) for each in _DRAWS.values() for x in each}
