"""Guards on NumPy, torch, Paddle and JAX values."""

import math
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

from pyhook import _core
from pyhook.guards._arguments import Argument
from pyhook.guards._base import ExpectingGuard, GuardBase
from pyhook.guards._differences import Difference, array_differences, changed, said
from pyhook.guards._libraries import REGISTERED
from pyhook.guards._show import class_name, dtype_text, is_numpy, show
from pyhook.guards._views import KINDS, View, try_view_of, view_of

Dims = Sequence[int | None]

_FLAG_WORDS = {"read_only": "read-only", "weak_type": "weak"}
_KIND_WORDS = {
    KINDS.dense: "dense",
    KINDS.distributed: "distributed",
    KINDS.other: "sparse or otherwise not dense",
}


def _sizes(dims: Any, argument: Argument) -> tuple[int, ...]:
    """The sizes as C++ takes them, where -1 is any size."""
    if not isinstance(dims, list | tuple):
        raise argument.wrong("a list of ints and None", dims)
    return tuple(-1 if size is None else argument.count(size, smallest=-1) for size in dims)


def _dims_text(sizes: tuple[int, ...]) -> str:
    return str([None if size < 0 else size for size in sizes])


def _shape_text(sizes: tuple[int, ...] | None, smallest: int = 0) -> str:
    if sizes is None:
        return "undefined"
    free = f"{smallest} or more" if smallest else "any"
    parts = [free if size < 0 else str(size) for size in sizes]
    return f"({', '.join(parts)}{',' * (len(parts) == 1)})"


def _fits(shape: tuple[int, ...] | None, sizes: tuple[int, ...], smallest: int = 0) -> bool:
    if shape is None or len(shape) != len(sizes):
        return False
    return all(a >= smallest if b < 0 else a == b for a, b in zip(shape, sizes, strict=True))


def _axis_order(view: View) -> list[int]:
    return sorted(range(len(view.strides)), key=lambda axis: -abs(view.strides[axis]))


def _dtype_differences(name: str, new: object, old: object) -> list[Difference]:
    texts = dtype_text(new), dtype_text(old)
    return [] if texts[0] == texts[1] else [changed("dtype", f"{name}.dtype", *texts)]


def _allocation_difference(name: str, *, has_data: bool) -> Difference:
    if has_data:
        return said("allocation", name, "holds data, held none", "data", "no data")
    return said("allocation", name, "holds no data, held some", "no data", "data")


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
        raise argument.wrong("a dtype", dtype)  # NumPy reads any other class as `object`.
    return converted


class DtypeMatchGuard(GuardBase):
    """A tensor, or a NumPy scalar, of this dtype."""

    _IS_ON_METADATA = True

    def __init__(self, dtype: object) -> None:
        library = REGISTERED.get(type(dtype).__module__.partition(".")[0])
        if library is None or type(dtype).__name__ not in library.dtype_classes:
            dtype = _numpy_dtype(dtype, Argument(self, 1, "dtype"))
        elif library.canonical_dtype is not None:
            dtype = library.canonical_dtype(dtype)
        self._dtype = dtype
        self._make("dtype", dtype, False)

    def _arguments_text(self) -> str:
        return str(self._dtype)

    def _differences(self, name: str, value: Any) -> Iterator[Difference]:
        view = try_view_of(value)
        dtype = view.dtype if view else value.dtype if is_numpy(value, "generic") else None
        found = [] if dtype is None else _dtype_differences(name, dtype, self._dtype)
        yield from found or [changed("type", name, show(value), f"an array of {self._dtype}")]


class NumPyDtypeMatchGuard(DtypeMatchGuard):
    """A NumPy array or scalar of this dtype, byte order included."""

    def __init__(self, dtype: object) -> None:
        self._dtype = _numpy_dtype(dtype, Argument(self, 1, "dtype"))
        self._make("dtype", self._dtype, True)


class ShapeMatchGuard(GuardBase):
    """A tensor of this shape. None or -1 is any size from `min_non_specialized_number` up."""

    _IS_ON_METADATA = True
    _NUMPY_ONLY = False

    def __init__(self, dims: Dims, min_non_specialized_number: int = 0) -> None:
        self._sizes = _sizes(dims, Argument(self, 1, "dims"))
        self._smallest = Argument(self, 2, "min_non_specialized_number").count(
            min_non_specialized_number
        )
        self._make("shape", self._sizes, self._smallest, self._NUMPY_ONLY)

    def _arguments_text(self) -> str:
        return _dims_text(self._sizes) + (f", {self._smallest}" if self._smallest else "")

    def _differences(self, name: str, value: object) -> Iterator[Difference]:
        view, old = try_view_of(value), _shape_text(self._sizes, self._smallest)
        if view is None or _fits(view.shape, self._sizes, self._smallest):
            yield changed("type", name, show(value), f"an array of shape {old}")
        else:
            yield changed("shape", f"{name}.shape", _shape_text(view.shape), old)


class NumPyArrayShapeMatchGuard(ShapeMatchGuard):
    """A `ShapeMatchGuard` that only a NumPy array passes."""

    _NUMPY_ONLY = True


class IsNotDenseTensorHoldAllocationMatchGuard(GuardBase):
    """A tensor that is not a dense one with a buffer: lazy, cleared, undefined or sparse."""

    def __init__(self) -> None:
        self._make("no_allocation")

    def _differences(self, name: str, value: object) -> Iterator[Difference]:
        if try_view_of(value) is None:
            yield changed("type", name, show(value), "a tensor with no data")
        else:
            yield _allocation_difference(name, has_data=True)


class TensorMatchGuard(GuardBase):
    """The example's type, dtype, device, shape, strides, and the flags that change results.

    `dims` reslots the shape. Where it lets a size vary, the strides must keep their layout.
    """

    def __init__(self, example: Any, *, dims: Dims | None = None) -> None:
        view = view_of(example)
        if view is None:
            raise Argument(self, 1, "example").wrong("a tensor", example)
        sizes = None if dims is None else _sizes(dims, Argument(self, 2, "dims"))
        self._make("tensor", example, sizes)
        self._view = view
        self._sizes = sizes or self._view.shape or ()
        self._type = weakref.ref(type(example))

    def _arguments_text(self) -> str:
        cls, view = self._type(), self._view
        parts = [cls.__name__ if cls else "?", str(view.dtype), _dims_text(self._sizes)]
        parts += [f"strides {list(view.strides)}"] * bool(view.strides)
        parts += [
            _FLAG_WORDS.get(n, n) for n, bit in _core.TENSOR_FLAGS.items() if view.flags & bit
        ]
        return " ".join(parts + ["with no data"] * (not view.allocated))

    def _differences(self, name: str, value: object) -> Iterator[Difference]:
        new, old = try_view_of(value), self._view
        if (cls := self._type()) is not type(value):
            yield changed("type", f"type({name})", class_name(type(value)), show(cls))
        elif new is not None and new.kind != old.kind:
            yield changed("layout", name, _KIND_WORDS[new.kind], _KIND_WORDS[old.kind])
        elif new is not None:
            yield from self._field_differences(name, new, _core.library_of(value))

    def _field_differences(self, name: str, new: View, library: str) -> Iterator[Difference]:
        old = self._view
        if new.allocated != old.allocated:
            yield _allocation_difference(name, has_data=new.allocated)
        yield from (other_dtype := _dtype_differences(name, new.dtype, old.dtype))
        same_shape = _fits(new.shape, self._sizes) or (new.shape is None and old.shape is None)
        if not same_shape:
            was = _shape_text(None if old.shape is None else self._sizes)
            yield changed("shape", f"{name}.shape", _shape_text(new.shape), was)
        if new.device != old.device:
            yield said("device", name, "is on another device")
        if new.layout != old.layout:
            yield said("layout", name, "has another layout")
        for flag, bit in _core.TENSOR_FLAGS.items():
            if (new.flags ^ old.flags) & bit:
                attribute = REGISTERED[library].flag_attributes.get(flag, flag)
                now = bool(new.flags & bit) != attribute.startswith("not ")
                yield changed("flags", f"{name}.{attribute.removeprefix('not ')}", now, not now)
        # Strides change with the dtype and the shape, so those alone do not make them a cause.
        same_rest = new._replace(dtype=old.dtype, shape=old.shape, strides=old.strides) == old
        is_only_cause = not other_dtype and (new.shape == old.shape or same_rest)
        is_cause = same_shape and (is_only_cause or _axis_order(new) != _axis_order(old))
        if new.strides != old.strides and is_cause:
            yield changed("strides", f"{name}.strides", new.strides, old.strides)


class KindGuard(ExpectingGuard):
    """The example's type, and a tensor's dtype and rank. It guards the entry of a refusal."""

    def __init__(self, example: object) -> None:
        self._make("kind", example)
        self._view = try_view_of(example)

    def _arguments_text(self) -> str:
        text, view = super()._arguments_text(), self._view
        return f"{text} {view.dtype} of rank {len(view.shape or ())}" if view else text

    def _differences(self, name: str, value: object) -> Iterator[Difference]:
        new, old = try_view_of(value), self._view
        if (cls := self._expected()) is not type(value):
            yield changed("type", f"type({name})", class_name(type(value)), show(cls))
        elif new is not None and old is not None:
            yield from _dtype_differences(name, new.dtype, old.dtype)
            if (rank := len(new.shape or ())) != (old_rank := len(old.shape or ())):
                yield changed("shape", f"{name}.ndim", rank, old_rank)


class NumPyArrayValueMatchGuard(ExpectingGuard):
    """A NumPy value with the shape and the elements that `array` has now, of any dtype."""

    def __init__(self, array: Any) -> None:
        import numpy

        if not isinstance(array, numpy.ndarray | numpy.generic):
            raise Argument(self, 1, "array").wrong("a NumPy array", array)
        self._make("array_value", numpy.array(array, order="C"), _same_elements)

    def _differences(self, name: str, value: object) -> Iterator[Difference]:
        return array_differences(name, value, self._expected(), dtype_counts=False)


def _same_elements(value: Any, kept: Any) -> bool:
    """Compares what C++ cannot compare as bytes: a scalar, another dtype, or objects."""
    import numpy

    if not isinstance(value, numpy.ndarray | numpy.generic) or value.shape != kept.shape:
        return False
    # They are compared as Python numbers, since NumPy would round a large int to a float.
    pairs = zip(numpy.asarray(value).ravel().tolist(), kept.ravel().tolist(), strict=True)
    return all(_same_element(left, right) for left, right in pairs)


def _same_element(left: Any, right: Any) -> bool:
    if left == right:
        is_zero = isinstance(left, int | float) and left == 0
        return not is_zero or math.copysign(1, left) == math.copysign(1, right.real)
    return bool(left != left and right != right)
