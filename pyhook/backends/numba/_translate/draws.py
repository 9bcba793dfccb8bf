"""Random numbers. The user's own generator makes them, so the stream is the interpreter's.

A uniform float is drawn without Python, from the generator's memory. Its layout is private, so it
is first checked on a generator of the same class.
"""

from __future__ import annotations

import ctypes
import functools
import itertools
import random
from collections.abc import Sequence
from typing import Any, NamedTuple

from llvmlite import ir

from pyhook.compiler import Refusal

from .. import _kinds as k
from .._library import new_generator
from . import casts, helpers, ranks, sites, words
from .emitter import Emitter
from .sites import Attempt
from .words import F64, I32, WORD, WORDS, Part, Value

_UNIFORM = {
    "Random": ("random",),
    "RandomState": ("random", "random_sample", "rand"),
    "Generator": ("random",),
}
_TWISTER_START, _TWISTER_SIZE = 4, 624  # in 32-bit fields: the position, and then the state
_NEXT_DOUBLE = 3  # words from the state's address, in NumPy's bitgen_t


class _Offsets(NamedTuple):
    """In words."""

    state: int
    lock: int
    held: int  # within the lock; it is 0 while the lock is free


def draw(e: Emitter, name: str, text: str, operands: Sequence[Value]) -> Value:
    """The first operand is a generator, or a method that is bound to one."""
    has_lists = any(isinstance(each, k.OpenList) for one in operands for each in k.walk(one.kind))
    if name == "shuffle" and has_lists:
        raise Refusal("shuffling a list cannot be compiled")
    e.note_irreversible()
    return _uniform(e, name, text, operands) or sites.interpret(e, text, *operands)


def _uniform(e: Emitter, name: str, text: str, operands: Sequence[Value]) -> Value | None:
    (operand, *bounds), attempt = operands, Attempt(e, text, *operands)
    kind = operand.kind
    is_bound = isinstance(kind, k.Outside)
    source = kind.name.split(".")[1] if is_bound else kind.cls.__name__
    if bounds:
        is_plain = text.endswith("({1}, {2})") and all(each.is_number("iuf") for each in bounds)
        if name != "uniform" or source == "Random" or not is_plain:
            return None
    elif name not in _UNIFORM[source]:
        return None
    if not is_bound and kind.cls is random.Random:
        return None  # an attribute of the object or its class may have replaced the method
    owner = helpers.read_outside(e, (*kind.path, ("field", "__self__"))) if is_bound else operand
    if owner.kind.cls is random.Random:
        part = _from_twister(attempt, owner.part) if _twister_is_known() else None
    elif (offsets := _find_offsets(owner.kind.cls)) is None:
        part = None
    elif bounds:
        is_known = _scales_plainly(owner.kind.cls)
        part = _between(attempt, owner.part, offsets, bounds) if is_known else None
    else:
        part = _from_numpy(attempt, owner.part, offsets)
    return None if part is None else attempt.finish(Value(k.FLOAT, (part,)))


@functools.cache
def _twister_is_known() -> bool:
    probe = random.Random(0)
    probe.random()
    *state, position = probe.getstate()[1]
    fields = ctypes.c_uint32 * (_TWISTER_START + 1 + _TWISTER_SIZE)
    fits = ctypes.sizeof(fields) <= random.Random.__basicsize__
    return fits and fields.from_address(id(probe))[_TWISTER_START:] == [position, *state]


def _from_twister(attempt: Attempt, generator: Part) -> Part:
    """53 bits from two outputs of MT19937. Python refills the state when it runs out."""
    builder = attempt.builder
    cursor = builder.gep(builder.inttoptr(generator, I32.as_pointer()), [WORD(_TWISTER_START)])
    position = builder.load(cursor)
    attempt.defer_if(builder.icmp_unsigned(">", position, I32(_TWISTER_SIZE - 2)))
    builder.store(builder.add(position, I32(2)), cursor)

    def output(offset: int, dropped: int) -> Part:
        bits = builder.load(builder.gep(cursor, [builder.add(position, I32(1 + offset))]))
        bits = builder.xor(bits, builder.lshr(bits, I32(11)))
        for shift, mask in ((7, 0x9D2C5680), (15, 0xEFC60000)):
            bits = builder.xor(bits, builder.and_(builder.shl(bits, I32(shift)), I32(mask)))
        bits = builder.xor(bits, builder.lshr(bits, I32(18)))
        return builder.zext(builder.lshr(bits, I32(dropped)), WORD)

    whole = builder.or_(builder.shl(output(0, 5), WORD(26)), output(1, 6))
    return builder.fmul(builder.sitofp(whole, F64), F64(2.0**-53))


def _words_of(value: Any) -> list[int]:
    return list((ctypes.c_uint64 * (type(value).__basicsize__ // 8)).from_address(id(value)))


@functools.cache
def _find_offsets(cls: type) -> _Offsets | None:
    try:
        probe = new_generator(cls)
        source, fields = probe._bit_generator, _words_of(probe)
        lock, state = source.lock, fields.index(source.ctypes.state_address)
        free = _words_of(lock)
        with lock:
            taken = _words_of(lock)
        held = max(i for i, word in enumerate(_words_of(lock)) if taken[i] and not word | free[i])
        next_double = ctypes.cast(source.ctypes.next_double, ctypes.c_void_p).value
        if fields[state + _NEXT_DOUBLE] == next_double:
            return _Offsets(state, fields.index(id(lock)), held)
    except (AttributeError, LookupError, ValueError):
        pass
    return None


def _from_numpy(attempt: Attempt, generator: Part, offsets: _Offsets) -> Part:
    builder = attempt.builder

    def field(address: Part, offset: int) -> Part:
        return builder.load(builder.gep(builder.inttoptr(address, WORDS), [WORD(offset)]))

    next_double = field(generator, offsets.state + _NEXT_DOUBLE)
    attempt.defer_if(builder.icmp_signed("==", next_double, WORD(0)))
    # Another thread may be filling an array, with the lock but without the GIL.
    held = field(field(generator, offsets.lock), offsets.held)
    attempt.defer_if(builder.icmp_signed("!=", held, WORD(0)))
    function = builder.inttoptr(next_double, ir.FunctionType(F64, [WORD]).as_pointer())
    return builder.call(function, [field(generator, offsets.state)])


@functools.cache
def _scales_plainly(cls: type) -> bool:
    """Some builds of NumPy fuse the product and the sum, which rounds differently."""
    one, other = new_generator(cls), new_generator(cls)
    return all(one.uniform(0.1, 0.8) == 0.1 + (0.8 - 0.1) * other.random() for _ in range(64))


def _between(attempt: Attempt, generator: Part, offsets: _Offsets, bounds: list[Value]) -> Part:
    e, builder = attempt.e, attempt.builder
    low, high = (casts.cast(e, each, k.FLOAT) for each in bounds)
    limits = (words.constant(-1e300), low, high, words.constant(1e300))
    for pair in itertools.pairwise(limits):
        attempt.defer_if(builder.not_(ranks.compare(e, "<", *pair)))
    fraction = _from_numpy(attempt, generator, offsets)
    return builder.fadd(low.part, builder.fmul(builder.fsub(high.part, low.part), fraction))
