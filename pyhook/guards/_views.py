"""A tensor's metadata, in the same form for every library."""

from types import SimpleNamespace
from typing import Any, NamedTuple

from pyhook import _core

KINDS = SimpleNamespace(**_core.TENSOR_KINDS)
FLAGS = SimpleNamespace(**_core.TENSOR_FLAGS)

_codes: dict[object, object] = {}


class View(NamedTuple):
    """A tensor as the guards see it; include/pyhook/tensor_view.h explains the fields."""

    kind: int  # one of KINDS
    allocated: bool
    flags: int = 0  # bits of FLAGS
    device: int = 0
    layout: int = 0
    dtype: Any = None
    shape: tuple[int, ...] | None = None
    strides: tuple[int, ...] = ()


def view_of(value: object) -> View | None:
    """Gives None if the value is not a tensor."""
    fields = _core.view_fields(value)
    return None if fields is None else View(**fields)


def try_view_of(value: object) -> View | None:
    """Also gives None if the library raises while it describes the tensor."""
    try:
        return view_of(value)
    except Exception:
        return None


def code_for(description: object) -> int:
    """A number that only equal descriptions get. With a hash, two different ones could match."""
    return id(_codes.setdefault(description, object()))
