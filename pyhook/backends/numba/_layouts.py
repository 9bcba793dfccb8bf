"""Tells the kernel how each kind is laid out in words. src/native/layout.h is the other side."""

from __future__ import annotations

import enum
from typing import Any

import numpy as np

from . import _kinds as k
from ._scope import Scope

Layout = tuple[Any, ...]

_Form = enum.IntEnum(
    "_Form",
    "constant boolean integer real complex scalar array buffer tuple call choice list boxed",
    start=0,
)
_PYTHON_NUMBERS = {"i": _Form.integer, "f": _Form.real, "c": _Form.complex}
_MADE_BY_CALL = {"range": range, "slice": slice, "character": chr}


class Layouts:
    def __init__(self, scope: Scope, written: frozenset[k.Path]) -> None:
        self._scope = scope
        self._written = written

    def __call__(self, kind: k.Kind) -> Layout:
        form, held = self._form(kind)
        item_size = np.dtype(kind.dtype).itemsize if isinstance(kind, (k.Array, k.Number)) else 0
        if isinstance(kind, (k.Array, k.Buffer)):
            written = not self._written.isdisjoint(kind.origins)
        else:
            written = isinstance(kind, k.List) and kind.written
        shape = (0, False, False)
        if isinstance(kind, k.Array):
            shape = (kind.rank, kind.dense, kind.writable and (written or not kind.origins))
        children = tuple(map(self, k.children(kind)))
        return (form, k.width(kind), held, item_size, *shape, written, children)

    def _form(self, kind: k.Kind) -> tuple[int, Any]:
        if isinstance(kind, k.Number):
            if kind.family == "b":
                return _Form.boolean, (kind.cls(False), kind.cls(True))
            return (_Form.scalar if kind.numpy else _PYTHON_NUMBERS[kind.family]), kind.cls
        if isinstance(kind, k.Array):
            return _Form.array, np.dtype(kind.dtype)
        if isinstance(kind, k.Buffer):
            return _Form.buffer, (kind.cls, kind.format)
        if isinstance(kind, k.Boxed):
            return _Form.boxed, None if kind.cls is BaseException else kind.cls
        if isinstance(kind, k.Group):
            maker = _MADE_BY_CALL.get(kind.tag)
            return _Form.call if maker else _Form.tuple, maker
        if isinstance(kind, k.Constant):
            return _Form.constant, kind.value
        if isinstance(kind, k.Outside):
            return _Form.constant, self._scope.object_at(kind.path)
        if kind == k.NEVER:
            return _Form.constant, object()  # which no value fits
        return _Form.choice if isinstance(kind, k.Union) else _Form.list, None
