"""Tells the kernel how each kind is laid out in words. src/native/layout.h is the other side."""

from __future__ import annotations

from typing import Any

import numpy as np

from . import _kinds as k
from ._abi import ABI
from ._scope import Scope

Layout = tuple[Any, ...]

_PYTHON_NUMBERS = {"i": ABI.form_integer, "f": ABI.form_real, "c": ABI.form_complex}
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
                return ABI.form_boolean, (kind.cls(False), kind.cls(True))
            return (ABI.form_scalar if kind.numpy else _PYTHON_NUMBERS[kind.family]), kind.cls
        if isinstance(kind, k.Array):
            return ABI.form_array, np.dtype(kind.dtype)
        if isinstance(kind, k.Buffer):
            return ABI.form_buffer, (kind.cls, kind.format)
        if isinstance(kind, k.Boxed):
            return ABI.form_boxed, None if kind.cls is BaseException else kind.cls
        if isinstance(kind, k.Group):
            maker = _MADE_BY_CALL.get(kind.tag)
            return ABI.form_call if maker else ABI.form_tuple, maker
        if isinstance(kind, k.Constant):
            return ABI.form_constant, kind.value
        if isinstance(kind, k.Outside):
            return ABI.form_constant, self._scope.object_at(kind.path)
        if kind == k.NEVER:
            return ABI.form_constant, object()  # which no value fits
        return ABI.form_choice if isinstance(kind, k.Union) else ABI.form_list, None
