"""Guards on NumPy, torch, Paddle and JAX values."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

from pyhook import _core
from pyhook.guards._arguments import Argument
from pyhook.guards._base import ExpectingGuard, GuardBase

Dims = Sequence[int | None]

_FLAGS = ("read-only", "misaligned", "requires_grad", "conjugate", "negative", "weak", "inference")
# Any other dtype is NumPy's.
_LIBRARY_DTYPES = (
    ("torch", "dtype"),
    ("paddle", "DataType"),
    ("paddle", "VarType"),
    ("jax", "KeyTy"),
)


class View(NamedTuple):
    """A tensor as the guards see it; include/pyhook/tensor_view.h explains the fields."""

    kind: int
    allocated: bool
    flags: int
    device: int
    layout: int
    dtype: Any
    shape: tuple[int, ...] | None
    strides: tuple[int, ...]


def view_of(value: object) -> View | None:
    """None for what is no tensor."""
    found = _core.view_tensor(value)
    return None if found is None else View(*found)


def _sizes(dims: Any, argument: Argument) -> tuple[int, ...]:
    """With -1 for any size."""
    if not isinstance(dims, list | tuple):
        raise argument.wrong("a list of ints and None", dims)
    return tuple(-1 if size is None else argument.count(size, smallest=-1) for size in dims)


def _dims_text(sizes: tuple[int, ...]) -> str:
    return str([None if size < 0 else size for size in sizes])


def _is_library_dtype(dtype: object) -> bool:
    cls = type(dtype)
    library = cls.__module__.partition(".")[0]
    return (library, cls.__name__) in _LIBRARY_DTYPES


def _numpy_dtype(dtype: Any, argument: Argument) -> Any:
    import numpy

    if not isinstance(dtype, numpy.dtype | type | str):
        raise argument.wrong("a dtype", dtype)
    try:
        converted = numpy.dtype(dtype)
    except TypeError:
        raise TypeError(
            f"{argument} must be a dtype, not the {type(dtype).__name__} {dtype!r}"
        ) from None
    if converted.kind == "O" and isinstance(dtype, type) and dtype not in (object, numpy.object_):
        raise argument.wrong("a dtype", dtype)  # NumPy takes any class for `object`
    return converted


class DtypeMatchGuard(GuardBase):
    """A tensor, or a NumPy scalar, of this dtype."""

    __slots__ = ("_dtype",)

    def __init__(self, dtype: object) -> None:
        if not _is_library_dtype(dtype):
            dtype = _numpy_dtype(dtype, Argument(self, 1, "dtype"))
        elif type(dtype).__name__ == "VarType":  # Paddle's older name for the same thing
            dtype = sys.modules["paddle"].pir.core.vartype_to_datatype.get(dtype, dtype)
        self._dtype = dtype
        self._native = _core.dtype_guard(dtype, False)

    def _expected(self) -> object:
        return self._dtype

    def _arguments_text(self) -> str:
        return str(self._dtype)


class NumPyDtypeMatchGuard(DtypeMatchGuard):
    """A NumPy array or scalar of this dtype, byte order included."""

    __slots__ = ()

    def __init__(self, dtype: object) -> None:
        self._dtype = _numpy_dtype(dtype, Argument(self, 1, "dtype"))
        self._native = _core.dtype_guard(self._dtype, True)


class ShapeMatchGuard(GuardBase):
    """A tensor of this shape. None or -1 is any size from `min_non_specialized_number` up."""

    __slots__ = ("_sizes", "_smallest")

    _NUMPY_ONLY = False

    def __init__(self, dims: Dims, min_non_specialized_number: int = 0) -> None:
        self._sizes = _sizes(dims, Argument(self, 1, "dims"))
        self._smallest = Argument(self, 2, "min_non_specialized_number").count(
            min_non_specialized_number
        )
        self._native = _core.shape_guard(self._sizes, self._smallest, self._NUMPY_ONLY)

    def _arguments_text(self) -> str:
        return _dims_text(self._sizes) + (f", {self._smallest}" if self._smallest else "")


class NumPyArrayShapeMatchGuard(ShapeMatchGuard):
    """The same, for a NumPy array only."""

    __slots__ = ()

    _NUMPY_ONLY = True


class IsNotDenseTensorHoldAllocationMatchGuard(GuardBase):
    """A tensor that is not a dense one with a buffer: lazy, cleared, undefined or sparse."""

    __slots__ = ()

    def __init__(self) -> None:
        self._native = _core.no_allocation_guard()


class TensorMatchGuard(GuardBase):
    """The example's type, dtype, device, shape, strides, and the flags that change results.

    `dims` replaces the shape. Where it lets a size vary, the strides must keep their layout.
    """

    __slots__ = ("_sizes", "_type", "_view")

    def __init__(self, example: Any, *, dims: Dims | None = None) -> None:
        view = _core.view_tensor(example)
        if view is None:
            raise Argument(self, 1, "example").wrong("a tensor", example)
        sizes = None if dims is None else _sizes(dims, Argument(self, 2, "dims"))
        self._native = _core.tensor_guard(example, sizes)
        self._view = View(*view)
        self._sizes = sizes or self._view.shape or ()
        self._type = weakref.ref(type(example))

    def _arguments_text(self) -> str:
        cls, view = self._type(), self._view
        parts = [cls.__name__ if cls else "?", str(view.dtype), _dims_text(self._sizes)]
        parts += [f"strides {list(view.strides)}"] * bool(view.strides)
        parts += [name for bit, name in enumerate(_FLAGS) if view.flags >> bit & 1]
        return " ".join(parts + ["with no data"] * (not view.allocated))


class KindGuard(ExpectingGuard):
    """The example's type; for a tensor, its dtype and rank too. Refusals are remembered by it."""

    __slots__ = ("_view",)

    def __init__(self, example: object) -> None:
        self._native = _core.kind_guard(example)
        try:
            view = _core.view_tensor(example)
        except Exception:  # then its type is all that is known
            view = None
        self._view = View(*view) if view else None

    def _arguments_text(self) -> str:
        text, view = super()._arguments_text(), self._view
        return f"{text} {view.dtype} of rank {len(view.shape or ())}" if view else text


class NumPyArrayValueMatchGuard(ExpectingGuard):
    """A NumPy value with the shape and the elements that `array` has now, of any dtype."""

    __slots__ = ()

    def __init__(self, array: Any) -> None:
        import numpy

        if not isinstance(array, numpy.ndarray | numpy.generic):
            raise Argument(self, 1, "array").wrong("a NumPy array", array)
        self._native = _core.array_value_guard(numpy.array(array, order="C"), _same_elements)


def _same_elements(value: Any, kept: Any) -> bool:
    """For what C++ cannot compare as bytes: a scalar, another dtype, or objects."""
    import numpy

    if not isinstance(value, numpy.ndarray | numpy.generic) or value.shape != kept.shape:
        return False
    # As Python numbers, since NumPy would round a large int to compare it with a float.
    pairs = zip(numpy.asarray(value).ravel().tolist(), kept.ravel().tolist(), strict=True)
    return all(_same_element(left, right) for left, right in pairs)


def _same_element(left: Any, right: Any) -> bool:
    import math

    if left == right:
        is_zero = isinstance(left, int | float) and left == 0
        return not is_zero or math.copysign(1, left) == math.copysign(1, right.real)
    return bool(left != left and right != right)
