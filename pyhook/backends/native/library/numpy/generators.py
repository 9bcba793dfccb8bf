"""What the rules for NumPy's random generators share. The generators' layouts are private."""

from __future__ import annotations

import ctypes
import functools
import inspect
import sys
import types
from typing import Any, NamedTuple

from ...ir.graph import FRAMES, Op
from ...specialise.builder import Builder, Unsupported
from ...specialise.registry import FINDERS, Rule
from ...specialise.values import Boxed, Value

NEXT_DOUBLE, _LEGACY_SELF = 3, 5  # in words from the start of a generator's `bitgen_t`
METHODS: dict[str, Rule] = {}  # Each takes the generator's class before the builder.


class Layout(NamedTuple):
    """In words."""

    bits: int  # the `bitgen_t`
    lock: int
    held: int  # what in the lock is zero while it is free


def _words_of(value: Any) -> list[int]:
    return list((ctypes.c_uint64 * (type(value).__basicsize__ // 8)).from_address(id(value)))


def fresh(cls: Any) -> Any:
    return cls(sys.modules["numpy.random"].PCG64(0))


def is_legacy(cls: type) -> bool:
    return cls.__name__ == "RandomState"


@functools.cache
def _layout(cls: Any) -> Layout | None:
    try:
        probe = fresh(cls)
        source, fields = probe._bit_generator, _words_of(probe)
        lock, state = source.lock, fields.index(source.ctypes.state_address)
        free = _words_of(lock)
        with lock:
            taken = _words_of(lock)
        held = max(i for i, word in enumerate(_words_of(lock)) if taken[i] and not word | free[i])
        next_double = ctypes.cast(source.ctypes.next_double, ctypes.c_void_p).value
        has_spare = fields[state + _LEGACY_SELF] == id(probe) + 8 * state
        if fields[state + NEXT_DOUBLE] == next_double and has_spare == is_legacy(cls):
            return Layout(state, fields.index(id(lock)), held)
    except (AttributeError, LookupError, ValueError):
        pass
    return None


def address_of_bits(generator: Any) -> ctypes.c_void_p | None:
    layout = _layout(generator.__class__)
    return layout and ctypes.c_void_p(id(generator) + 8 * layout.bits)


def word(b: Builder, owner: Op, index: int) -> Op:
    return b.emit("load", "ptr", b.offset(owner, 8 * index), writes=FRAMES)


def begin_drawing(b: Builder, cls: type, generator: Value) -> Op:
    """Gives its `bitgen_t`. The step can make no check after this."""
    if (layout := _layout(cls)) is None or type(generator) is not Boxed:
        raise Unsupported
    pointer = b.narrow(generator, cls)
    b.present(word(b, pointer, layout.bits + NEXT_DOUBLE))
    # Another thread may be filling an array, with the lock but without the GIL.
    b.check(b.binary("icmp eq", word(b, word(b, pointer, layout.lock), layout.held), 0), "locked")
    b.before_effect()
    b.state.anchor = None
    return b.offset(pointer, 8 * layout.bits)


def _call(rule: Rule, is_bound: bool, b: Builder, /, *given: Value, **named: Value) -> Any:
    operands = b, *([b.constant(b.callee.__self__)] if is_bound else []), *given
    try:
        inspect.signature(rule).bind(*operands, **named)
    except TypeError:
        return None
    return rule(*operands, **named)


@FINDERS.append
def _find(callee: Any) -> Any:
    module = sys.modules.get("numpy.random")
    is_bound = type(callee) in (types.MethodType, types.BuiltinFunctionType)
    inner = callee.__func__ if type(callee) is types.MethodType else callee
    kinds = "cython_function_or_method", "method_descriptor", "builtin_function_or_method"
    if module is None or type(inner).__name__ not in kinds or inner.__name__ not in METHODS:
        return None
    for cls in (module.Generator, module.RandomState):
        is_builtin = type(callee) is types.BuiltinFunctionType and type(callee.__self__) is cls
        if vars(cls).get(inner.__name__) is inner or is_builtin:
            return functools.partial(
                _call, functools.partial(METHODS[inner.__name__], cls), is_bound
            )
    return None
