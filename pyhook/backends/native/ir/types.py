"""The exact types of unboxed numbers. Python's `int` is not `numpy.int64`."""

from __future__ import annotations

import functools
import sys
from typing import Any, NamedTuple

from .. import _runtime


class Number(NamedTuple):
    cls: Any
    family: str  # "b", "i", "u", "f" or "c", as `dtype.kind` has it, or "l" for LONG
    bits: int  # of each part
    is_numpy: bool = False

    @property
    def machine(self) -> str:
        if self.family in "fc":
            return "double" if self.bits == 64 else "float"
        return f"i{self.bits}"

    @property
    def size(self) -> int:
        return max(self.bits // 8, 1) * (2 if self.family == "c" else 1)

    @property
    def limits(self) -> tuple[int, int]:
        half = 1 << self.bits - 1
        return (-half, half - 1) if self.family == "i" else (0, 2 * half - 1)


PAIR = "<2 x double>"  # a machine type
BOOL, INT = Number(bool, "b", 1), Number(int, "i", 64)
FLOAT, COMPLEX = Number(float, "f", 64), Number(complex, "c", 64)
# A Python int in three words, the lowest first. `Builder.number` makes an INT of it.
LONG = Number(int, "l", 64)
LONG_BITS = 126  # Objects of up to this size are unboxed.
_NUMBERS = {id(each.cls): each for each in (BOOL, INT, FLOAT, COMPLEX)}


@functools.cache
def _adopt(module: Any) -> Any:
    if int(module.__version__.partition(".")[0]) < 2:
        return None
    _runtime.set_numpy(module._core._multiarray_umath._ARRAY_API)
    for dtype in map(module.dtype, "?bhilBHILfdD"):
        bits = {"b": 1, "c": 64}.get(dtype.kind, 8 * dtype.itemsize)
        _NUMBERS[id(dtype.type)] = Number(dtype.type, dtype.kind, bits, True)
    return module


def numpy() -> Any:
    """NumPy 2, if the program has imported it. Other versions get the generic forms."""
    module = sys.modules.get("numpy")
    return _adopt(module) if "ndarray" in getattr(module, "__dict__", ()) else None


def number_type(cls: type) -> Number | None:
    return _NUMBERS.get(id(cls))
