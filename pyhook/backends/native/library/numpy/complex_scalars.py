"""NumPy's functions, called on complex numbers."""

from __future__ import annotations

import numpy as np

from ...ir.graph import FRAMES, Op
from ...specialise.builder import Builder, Unsupported
from ...specialise.registry import function
from ...specialise.values import Scalar, Value
from .. import builtins, floats
from . import contention, few, scalars


def _parts(b: Builder, operand: Value) -> tuple[Op, ...]:
    number = b.number(operand)
    if number.type.cls not in (complex, np.complex128):
        raise Unsupported
    return number.parts


@function(np.exp, np.log, np.sqrt, np.sin, np.cos, np.tan, np.sinh, np.cosh, np.tanh, np.absolute)
def _by_own_loop(b: Builder, operand: Value, /) -> Value:
    ufunc, parts, is_real = b.callee, _parts(b, operand), b.callee is np.absolute
    result, zero = b.emit("buffer", "ptr", detail=2, writes=FRAMES), b.const(0)
    words = b.buffer(b.buffer(*parts), result, b.const(1), zero, zero)
    loop = b.object(ufunc), ufunc.types.index("D->d" if is_real else "D->D")
    operands = *loop, floats.error_settings(b), words, 2, 1
    is_done = contention.call(b, "call_array_loop", *operands, sizes=[b.const(1)])
    b.check(b.binary("icmp ne", is_done, 0), "warning")
    found = [
        b.emit("load", "double", b.offset(result, x), writes=FRAMES) for x in (0, 8)[: 2 - is_real]
    ]
    return Scalar(few.element_for(float if is_real else complex), *found)


@function(np.conjugate)
def _conjugate(b: Builder, operand: Value, /) -> Value:
    real, imaginary = _parts(b, operand)
    return Scalar(few.element_for(complex), real, b.emit("fneg", "double", imaginary))


@function(np.real, np.imag)
def _half(b: Builder, operand: Value, /) -> Value:
    return builtins.half_of(b, b.number(operand), b.callee.__name__)


@function(np.angle)
def _angle(b: Builder, operand: Value, /) -> Value:
    real, imaginary = map(b.real, _parts(b, operand))
    return scalars.of_two_reals(b, np.arctan2, imaginary, real)
