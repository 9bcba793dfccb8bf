"""Calls of helpers under `numba.njit`, straight to the machine code that Numba has made."""

from __future__ import annotations

import re
from typing import Any

import numba
from numba.core.registry import CPUDispatcher

from ..ir.graph import DATA, FRAMES, STRUCTURE, Op
from ..ir.types import BOOL, FLOAT, INT, number_type
from ..specialise.builder import Builder, Unsupported
from ..specialise.registry import FINDERS
from ..specialise.values import Scalar, Value
from . import floats, longs, maths
from .foreign import function_at
from .numpy import arrays

_HARMLESS = {*maths.FROM_LIBM, "sqrt", "pow", "atan2", "hypot", "fmod", "lgamma", "tgamma"}
_HARMLESS |= {f"{name}f" for name in _HARMLESS} | {"NRT_incref", "NRT_decref"}


def _effects(compiled: Any) -> tuple[bool, bool]:
    """Whether it may store into arrays, and whether it may raise. It may do nothing else."""
    try:
        text = str(compiled.library.get_function(compiled.fndesc.llvm_func_name))
    except NameError:  # Code from Numba's cache has no text.
        raise Unsupported from None
    callees = re.findall(r"\b(?:call|invoke) .*?([@%][^ (]+)\(", text)
    is_closed = all(each[1:] in _HARMLESS or each.startswith("@llvm.") for each in callees)
    if not is_closed or re.search(r"\b(inttoptr|atomicrmw|cmpxchg|asm)\b", text):
        raise Unsupported
    stores = any(
        not re.search(r", ptr %(retptr|excinfo),", x) for x in re.findall(" store .*", text)
    )
    copies = any(re.search("mem|store|scatter", each) for each in callees)
    return stores or copies, set(re.findall(r"\bret i32 ([^\s,]+)", text)) != {"0"}


def _array(b: Builder, value: Value) -> tuple[Any, list[Op]]:
    """It has no `meminfo` and no parent, which only code that keeps an array would need."""
    array = arrays.open_array(b, value)
    array.require_writable(b)
    stride = b.const(array.element.size)
    for size, actual in zip(array.sizes[::-1], array.strides[::-1], strict=True):
        b.check(b.binary("icmp eq", actual, stride), "layout")
        stride = b.binary("mul", stride, size)
    null, counts = b.const(0, "ptr"), (arrays.product(b, array.sizes), b.const(array.element.size))
    kind = numba.types.Array(numba.typeof(array.element.cls(0)), len(array.sizes), "C")
    return kind, [null, null, *counts, array.data, *array.sizes, *array.strides]


def _argument(b: Builder, value: Value) -> tuple[Any, list[Op]]:
    """Numba's type for it, and the words that Numba passes."""
    if arrays.array_guess(value):
        return _array(b, value)
    number = b.number(value)
    if number.type.family == "c":
        raise Unsupported
    part = b.cast("zext", number.part, "i8") if number.type.family == "b" else number.part
    return numba.typeof(number.type.cls(0)), [part]


def _result(b: Builder, kind: Any, room: Op) -> Value:
    if kind == numba.types.none:
        return b.constant(None)
    number = number_type(numba.np.numpy_support.as_dtype(kind).type)
    assert number is not None
    part = b.emit("load", "i8" if number.family == "b" else number.machine, room, writes=FRAMES)
    if number.family == "b":
        return Scalar(BOOL, b.binary("icmp ne", part, 0))
    if number[1:3] == ("u", 64):
        return longs.from_unsigned(b, part)
    return floats.convert(b, Scalar(number, part), FLOAT if number.family == "f" else INT)


def _call(b: Builder, /, *given: Value) -> Value | None:
    dispatcher, arguments = b.callee, [_argument(b, each) for each in given]
    compiled = dispatcher.overloads.get(tuple(kind for kind, _ in arguments))
    if compiled is None:
        # Numba freezes globals when it compiles, so the program's own call has to come first.
        b.exiting(b.emit("check", "void", b.const(0, "i1")), "observed")
        return b.real(b.const(0, "double"))
    kinds = numba.types.Boolean, numba.types.Integer, numba.types.Float, numba.types.NoneType
    stores, raises = _effects(compiled)
    # A helper that raises is run again by the interpreter, so it must have had no effect.
    if not isinstance(compiled.signature.return_type, kinds) or (stores and raises):
        return None
    known = b.object(dispatcher.overloads), b.object(compiled)
    b.check(b.binary("icmp ne", b.call("has_value", "i64", *known, reads=STRUCTURE), 0), "lookup")
    if stores:
        b.before_effect()
        b.state.anchor = None
    address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
    room, error = (b.buffer(b.const(0)) for _ in range(2))
    words = function_at(b, address), room, error, *(x for _, each in arguments for x in each)
    status = b.emit(
        "call_at", "i32", *words, detail="unbounded", reads=DATA, writes=FRAMES | DATA * stores
    )
    if raises:
        b.check(b.binary("icmp eq", status, 0), "raise")
    return _result(b, compiled.signature.return_type, room)


@FINDERS.append
def _find(callee: Any) -> Any:
    return _call if type(callee) is CPUDispatcher else None
