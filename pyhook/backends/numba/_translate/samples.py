"""Learns what an operation gives by trying it on small values of its operands' kinds.

So NumPy's promotion rules come from NumPy. The kernel checks each real result against the answer.
"""

from __future__ import annotations

import array
import functools
import itertools
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pyhook.compiler import Refusal

from .. import _kinds as k
from .. import _library, _operations, _values
from .program import Program
from .words import Value

_SIZES_AND_INTS = ((2, 1), (1, 1), (1, 0), (3, 1))


class Prediction(NamedTuple):
    kind: k.Kind  # NEVER if it raised
    writes: bool  # it stores into an array
    error: Exception | None = None


class _Maker:
    def __init__(self, program: Program, size: int, ints: Iterator[int], variant: int) -> None:
        self._program = program
        self._size = size
        self._ints = ints
        self._variant = variant
        self.read_only = False

    def operand(self, value: Value, exact: bool) -> Any:
        """Flags keep their values, as they may decide a rank. Other numbers only if `exact`."""
        if value.is_group("tuple"):
            return tuple(self.operand(item, exact) for item in value.items)
        if value.known is not None and (exact or value.is_number("b")):
            return value.kind.cls(value.known)
        return self.make(self._program.closed(value.kind))

    def make(self, kind: k.Kind) -> Any:
        if isinstance(kind, k.Number):
            return kind.cls(1 if kind.family == "b" else next(self._ints))
        if isinstance(kind, k.Array):
            sample: Any = np.full((self._size,) * kind.rank, min(self._size - 1, 1), kind.dtype)
            if sample.dtype.kind not in "iu":
                sample[...] = 1
            sample.flags.writeable = kind.writable and not self.read_only
            return sample
        if isinstance(kind, k.Group):
            items = [self.make(item) for item in kind.items]
            return tuple(items) if kind.tag == "tuple" else self._sequence(kind.tag)
        if isinstance(kind, k.List):
            return [self.make(kind.item) for _ in range(self._size * (kind.item != k.NEVER))]
        if isinstance(kind, k.Union):
            return self.make(kind.options[self._variant % len(kind.options)])
        if isinstance(kind, k.Buffer):
            items = [1] * self._size
            return array.array(kind.format, items) if kind.cls is array.array else kind.cls(items)
        if isinstance(kind, k.Boxed):
            is_generator = _library.is_generator(kind.cls)
            return _library.new_generator(kind.cls) if is_generator else kind.cls(1)
        if isinstance(kind, k.Outside):
            return _library.stand_in(kind.name, self._program.scope.object_at(kind.path))
        assert isinstance(kind, k.Constant)
        return kind.value

    def _sequence(self, tag: str) -> Any:
        return {"range": range(self._size), "character": "1"}.get(tag, slice(None))


def predict(program: Program, text: str, operands: Sequence[Value]) -> Prediction:
    kinds = tuple(program.closed(operand.kind) for operand in operands)
    flags = tuple(operand.known for operand in operands if operand.is_number("b"))
    key = (text, kinds, flags)
    if key not in program.predictions:
        inner = [each for kind in kinds for each in k.walk(kind)]
        variants = max([1, *(len(each.options) for each in inner if isinstance(each, k.Union))])
        has_arrays = any(isinstance(each, k.Array) for each in inner)
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            found = [_try(program, text, operands, each, has_arrays) for each in range(variants)]
        kind = functools.reduce(k.join, (each.kind for each in found))
        writes = any(each.writes for each in found)
        program.predictions[key] = Prediction(kind, writes, found[0].error)
    return program.predictions[key]  # type: ignore[no-any-return]


def _try(
    program: Program, text: str, operands: Sequence[Value], variant: int, has_arrays: bool
) -> Prediction:
    def run(size: int, first: int | None, exact: bool, read_only: bool) -> Any:
        ints = itertools.count(1) if first is None else itertools.repeat(first)
        maker = _Maker(program, size, ints, variant)
        maker.read_only = read_only
        return _operations.evaluate(text, [maker.operand(each, exact) for each in operands])

    errors = []
    for exact, (size, first) in itertools.product((False, True), (*_SIZES_AND_INTS, (2, None))):
        try:
            result = run(size, first, exact, read_only=False)
        except Exception as error:
            errors.append(error)
            continue
        try:
            if has_arrays:
                run(size, first, exact, read_only=True)
        except Exception:
            return Prediction(_result_kind(result), writes=True)
        return Prediction(_result_kind(result), writes=False)
    return Prediction(k.NEVER, False, errors[0].with_traceback(None))


def _result_kind(result: object) -> k.Kind:
    try:
        kind = k.counted(_values.kind_of(result, frozenset()))
    except Refusal as refusal:
        raise Refusal(f"a result {refusal}") from None
    if any(isinstance(each, k.Buffer) for each in k.walk(kind)):
        raise Refusal("making a bytes object or an array.array cannot be compiled")
    return kind
