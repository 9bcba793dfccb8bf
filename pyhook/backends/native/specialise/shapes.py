"""Describes how to box values from spilled words. src/native/exits.cpp is the other side."""

from __future__ import annotations

import functools
import itertools
import operator
import types
from collections.abc import Collection, Iterator
from typing import Any

from pyhook.compiler import MISSING

from .._runtime import resume_iterator
from ..ir.graph import FrameState, Op
from ..ir.types import numpy
from .state import CURRENT, State
from .values import NULL, Boxed, Scalar, Union, Value, Virtual, has_iterator, is_record

Shape = tuple[Any, ...]
(
    _EMPTY, _CONSTANT, _OBJECT, _INTEGER, _REAL, _COMPLEX, _SCALAR, _CHOICE, _TUPLE, _CALL,
    _INDEXED, _VIEW, _UNCHANGED, _INSTANCE, _CELL, _FUNCTION, _GENERATOR, _RAISED, _HANDLED,
    _UNWOUND,
) = range(20)  # fmt: skip
_PYTHON = {"i": _INTEGER, "l": _INTEGER, "f": _REAL, "c": _COMPLEX}
_MAKERS = {
    "slice": slice,
    "range": range,
    "character": chr,
    "enumerate": enumerate,
    "zip": zip,
    "generator": operator.call,
    "exception": operator.call,
    "super": super,
}
_STRICT_ZIP = functools.partial(zip, strict=True)


class Describer:
    def __init__(self) -> None:
        self.words: dict[Op, int] = {}
        self._shapes: dict[Value, Shape] = {}

    def _word(self, op: Op) -> int:
        return self.words.setdefault(op, len(self.words))

    def shape(self, value: Value) -> Shape:
        """The same tuple for the same value, by which the run-time knows aliases."""
        if value not in self._shapes:
            self._shapes[value] = self._describe(value)
        return self._shapes[value]

    def _describe(self, value: Value) -> Shape:
        if value is NULL:
            return (_EMPTY,)
        if type(value) is Boxed:
            is_constant = value.constant is not MISSING
            return (
                (_CONSTANT, value.constant)
                if is_constant
                else (_OBJECT, self._word(value.pointer.root))
            )
        if type(value) is Union:
            return _CHOICE, self._word(value.tag), *map(self.shape, value.options)
        if type(value) is Virtual:
            return self._virtual(value)
        if type(value) is not Scalar:
            raise TypeError(f"a {type(value).__name__} has no way back to the interpreter")
        if value.original is not MISSING:
            return _CONSTANT, value.original
        number, words = value.type, list(map(self._word, value.parts))
        if number.family == "b":
            return _CHOICE, *words, (_CONSTANT, number.cls(False)), (_CONSTANT, number.cls(True))
        if number.is_numpy:
            return _SCALAR, number.cls, words[0], words[-1]
        return _PYTHON[number.family], *words

    def _virtual(self, value: Virtual) -> Shape:
        kind, items = value.kind, value.items
        if is_record(value):
            return _CALL, operator.getitem, *map(self.shape, items[:2])
        if kind == "time":
            return _CALL, value.detail.cls, self.shape(items[0]), (_CONSTANT, value.detail.detail)
        if kind == "view":
            words = (self._word(each.part) for each in items[1:])
            return _VIEW, numpy().dtype(value.detail[0].cls), self._word(items[0].pointer), *words
        if kind in ("indexing", "reversing"):
            # A subclass's own methods may have changed since the loop began.
            cls: Any = getattr(items[0], "checked", None)
            make = cls.__iter__ if cls in (list, tuple) else iter
            fresh: Shape = _CALL, make if kind == "indexing" else reversed, self.shape(items[0])
            return _INDEXED, fresh, self._word(items[1].part)
        if kind == "raised":
            return _RAISED, value.detail, self._word(items[0].part), *map(self.shape, items[1:])
        shapes = list(map(self.shape, items))
        if kind == "unwound":
            return _UNWOUND, *shapes
        if kind == "handled":
            return _HANDLED, *shapes
        if kind == "instance":
            return _INSTANCE, value.detail.cls, value.detail.places, *shapes
        if kind == "method":
            cls = getattr(items[0], "checked", None)
            is_builtin = cls in (types.MethodDescriptorType, types.WrapperDescriptorType)
            if is_builtin:  # Given no class, CPython crashes on some methods.
                return _CALL, cls.__get__, *shapes, (_CONSTANT, object)
            return _CALL, types.MethodType, *shapes
        if kind == "suspended":
            return _GENERATOR, value.detail[0].address, value.detail[1], *shapes
        if kind == "zip" and value.detail:
            return _CALL, _STRICT_ZIP, *shapes
        if kind in ("entries", "map"):
            return _CALL, value.detail, *shapes
        if kind == "scanning":
            return _CALL, resume_iterator, (_CONSTANT, value.detail), *shapes
        if kind == "list":
            return _CALL, list, (_TUPLE, *shapes)
        if kind == "cell":
            return _CELL, *shapes
        if kind == "function":
            return _FUNCTION, value.detail.code, bytes(value.detail.fields), *shapes
        if kind == "counting":
            return _CALL, iter, (_CALL, range, *shapes)
        if kind == "stepping":
            whole = _CALL, range, *shapes[2:]
            rest = _CALL, slice, shapes[0], (_CONSTANT, None)
            return _CALL, iter, (_CALL, range.__getitem__, whole, rest)
        if kind == "grid":
            # NumPy's iterator is made on first use, since no Python may run during an exit.
            calls = (
                _CALL,
                itertools.starmap,
                (_CONSTANT, value.detail),
                (_TUPLE, (_TUPLE, *shapes[2:])),
            )
            fresh = _CALL, itertools.chain.from_iterable, calls
            return _CALL, itertools.islice, fresh, shapes[0], (_CONSTANT, None)
        return (_TUPLE, *shapes) if kind == "tuple" else (_CALL, _MAKERS[kind], *shapes)


def snapshot(state: State, after_generic: bool = False) -> FrameState:
    """After a generic form, the run-time knows the step, and the results are in the frame."""
    describer, frames = Describer(), []
    for frame in state.frames:
        slots = tuple(
            (_UNCHANGED,)
            if frame.holding(index) == CURRENT and not has_iterator(value)
            else describer.shape(value)
            for index, value in enumerate(frame.slots)
        )
        index = -1 if after_generic and frame is state.frames[-1] else frame.index
        function = (_EMPTY,) if frame.pushed == CURRENT else describer.shape(frame.function)
        frames.append((frame.script.address, index, function, slots))
    return owning(FrameState(((), *frames), list(describer.words)), state.owned)


def owning(base: FrameState, owned: Collection[Op]) -> FrameState:
    """The same frames, for an exit that has these references to let go of."""
    args = base.args[:]
    places = {each.root: index for index, each in enumerate(args)} if owned else {}
    for pointer in owned:
        if places.setdefault(pointer.root, len(args)) == len(args):
            args.append(pointer)
    return FrameState((tuple(places[each.root] for each in owned), *base.frames[1:]), args, owned)


def _object_places(shape: Shape) -> Iterator[int]:
    kind, *parts = shape
    if kind in (_OBJECT, _VIEW):
        yield parts[kind == _VIEW]
    elif kind != _CONSTANT:
        for part in parts[2:] if kind == _INSTANCE else parts:
            yield from _object_places(part) if type(part) is tuple else ()


def objects_in(state: FrameState) -> list[Op]:
    owned, *frames = state.frames
    described = (shape for _, _, function, slots in frames for shape in (function, *slots))
    places = *owned, *(place for shape in described for place in _object_places(shape))
    return [state.args[place] for place in places]
