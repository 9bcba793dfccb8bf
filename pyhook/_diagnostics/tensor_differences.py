"""Words for a tensor guard that failed. They come from metadata alone."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from pyhook import guards as g
from pyhook._diagnostics.events import Difference
from pyhook._diagnostics.wording import changed, said
from pyhook.guards._settings import SettingsGuard
from pyhook.guards._show import class_name, dtype_text, is_numpy, show, view_of
from pyhook.guards._tensors import KindGuard, View

_KINDS = ("dense", "distributed", "sparse or otherwise not dense")
# In the order of `TensorView::Flag`: the attribute, and whether it is the flag's opposite.
_FLAGS = (
    (".flags.writeable", True),
    (".flags.aligned", True),
    (".requires_grad", False),
    (".is_conj()", False),
    (".is_neg()", False),
    (".weak_type", False),
    (".is_inference()", False),
)


def tensor_differences(guard: g.GuardBase, name: str, value: Any) -> Iterator[Difference]:
    found = view_of(value)
    view = None if found is None else View(*found)
    if isinstance(guard, g.TensorMatchGuard):
        cls = guard._type()
        if cls is not type(value):
            yield changed("type", f"type({name})", class_name(type(value)), show(cls))
        elif view is not None:
            yield from _whole(guard, name, view)
    elif isinstance(guard, SettingsGuard):
        before = guard.settings[guard._expected()]
        for setting, now in guard.settings.get(value, {}).items():
            if now != before[setting]:
                yield changed("value", setting, now, before[setting])
    elif isinstance(guard, KindGuard):
        yield from _kind(guard, name, value, view)
    elif isinstance(guard, g.DtypeMatchGuard):
        dtype = view.dtype if view else value.dtype if is_numpy(value, "generic") else None
        new, old = dtype_text(dtype), dtype_text(guard._dtype)
        if dtype is None or new == old:
            yield _wrong_type(name, value, f"an array of {guard._dtype}")
        else:
            yield changed("dtype", f"{name}.dtype", new, old)
    elif isinstance(guard, g.ShapeMatchGuard):
        old = _shape_text(guard._sizes, guard._smallest)
        if view is None or _fits(view.shape, guard._sizes, guard._smallest):
            yield _wrong_type(name, value, f"an array of shape {old}")
        else:
            yield changed("shape", f"{name}.shape", _shape_text(view.shape), old)
    elif isinstance(guard, g.IsNotDenseTensorHoldAllocationMatchGuard):
        if view is None:
            yield _wrong_type(name, value, "a tensor with no data")
        else:
            yield _allocation(name, has_data=True)


def _kind(guard: KindGuard, name: str, value: object, new: View | None) -> Iterator[Difference]:
    cls, old = guard._expected(), View(*guard._view) if guard._view else None
    if cls is not type(value):
        yield changed("type", f"type({name})", class_name(type(value)), show(cls))
    elif new is not None and old is not None:
        if (dtype := dtype_text(new.dtype)) != dtype_text(old.dtype):
            yield changed("dtype", f"{name}.dtype", dtype, dtype_text(old.dtype))
        if (rank := len(new.shape or ())) != len(old.shape or ()):
            yield changed("shape", f"{name}.ndim", str(rank), str(len(old.shape or ())))


def _whole(guard: g.TensorMatchGuard, name: str, new: View) -> Iterator[Difference]:
    old = guard._view
    if new.kind != old.kind:
        yield changed("layout", name, _KINDS[new.kind], _KINDS[old.kind])
        return
    if new.allocated != old.allocated:
        yield _allocation(name, has_data=new.allocated)
    same_dtype = new.dtype is old.dtype or dtype_text(new.dtype) == dtype_text(old.dtype)
    if not same_dtype:
        yield changed("dtype", f"{name}.dtype", dtype_text(new.dtype), dtype_text(old.dtype))
    same_shape = _fits(new.shape, guard._sizes, 0) or (new.shape is None and old.shape is None)
    if not same_shape:
        was = _shape_text(None if old.shape is None else guard._sizes)
        yield changed("shape", f"{name}.shape", _shape_text(new.shape), was)
    if new.device != old.device:
        yield said("device", name, "is on another device")
    if new.layout != old.layout:
        yield said("layout", name, "has another layout")
    for bit, (attribute, is_opposite) in enumerate(_FLAGS):
        if (new.flags ^ old.flags) >> bit & 1:
            if attribute == ".requires_grad" and "paddle" in type(new.dtype).__module__:
                attribute, is_opposite = ".stop_gradient", True
            now = bool(new.flags >> bit & 1) != is_opposite
            yield changed("flags", name + attribute, str(now), str(not now))
    # Strides follow from the dtype and the shape, and are news only when they do so differently.
    nothing_else = same_dtype and same_shape and (new.shape == old.shape or new[:5] == old[:5])
    if new.strides != old.strides and (nothing_else or (same_shape and _order(new) != _order(old))):
        yield changed("strides", f"{name}.strides", str(new.strides), str(old.strides))


def _order(view: View) -> list[int]:
    return sorted(range(len(view.strides)), key=lambda axis: -abs(view.strides[axis]))


def _allocation(name: str, *, has_data: bool) -> Difference:
    if has_data:
        return said("allocation", name, "holds data, held none", "data", "no data")
    return said("allocation", name, "holds no data, held some", "no data", "data")


def _wrong_type(name: str, value: object, old: str) -> Difference:
    return changed("type", name, show(value), old)


def _fits(shape: tuple[int, ...] | None, sizes: tuple[int, ...], smallest: int) -> bool:
    if shape is None or len(shape) != len(sizes):
        return False
    return all(a >= smallest if b < 0 else a == b for a, b in zip(shape, sizes, strict=True))


def _shape_text(sizes: tuple[int, ...] | None, smallest: int = 0) -> str:
    if sizes is None:
        return "undefined"
    free = f"{smallest} or more" if smallest else "any"
    parts = [free if size < 0 else str(size) for size in sizes]
    return f"({', '.join(parts)}{',' * (len(parts) == 1)})"
