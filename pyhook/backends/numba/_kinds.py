"""Kinds: the exact types that compiled code knows its values by.

Numba's own types cannot serve, since they do not tell `int` from `numpy.int64`, and make a float
of a variable that is an int on one path. Kinds are plain data, so they can be stored on disk.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pyhook.compiler import Refusal

from ._abi import ABI

# The steps from an argument, or from the decorated function, to a value outside the call.
Path = tuple[tuple[str, Any], ...]

MAX_OPTIONS = 16
MAX_WORDS = 1024
MAX_NESTING = 12


class Kind:
    """The base of all kinds."""


@dataclass(frozen=True)
class Number(Kind):
    dtype: str
    numpy: bool = True

    @property
    def family(self) -> str:
        """One of "b", "i", "u", "f" and "c", as `dtype.kind` has it."""
        return self.dtype[0]

    @property
    def bits(self) -> int:
        return 1 if self.family == "b" else np.dtype(self.dtype).itemsize * 8

    @property
    def cls(self) -> Any:
        python = {"b": bool, "i": int, "f": float, "c": complex}
        return np.dtype(self.dtype).type if self.numpy else python[self.family]


@dataclass(frozen=True)
class Constant(Kind):
    value: Any = field(compare=False)
    spelling: Hashable = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "spelling", spell(self.value))


@dataclass(frozen=True)
class Array(Kind):
    dtype: str
    rank: int
    dense: bool  # the last stride is the item size
    writable: bool = True
    counted: bool = True  # False where the call's inputs keep it alive
    origins: frozenset[Path] = frozenset()  # the inputs whose memory it may share


@dataclass(frozen=True)
class Buffer(Kind):
    """An `array.array`, `bytearray` or `bytes`."""

    cls: type
    format: str
    origins: frozenset[Path] = frozenset()


@dataclass(frozen=True)
class List(Kind):
    item: Kind
    written: bool = False


@dataclass(frozen=True)
class OpenList(Kind):
    """A list whose item kind is still being inferred, in the cell of this number."""

    cell: int


@dataclass(frozen=True)
class Boxed(Kind):
    """A Python object that only the interpreter works on."""

    cls: type


@dataclass(frozen=True)
class Group(Kind):
    """A tuple, or anything else made of a fixed row of values: a slice, an iterator, a closure."""

    tag: str
    items: tuple[Kind, ...]
    detail: Any = None


@dataclass(frozen=True)
class Outside(Kind):
    """An object outside the call that is resolved while compiling, such as a module or a helper."""

    path: Path
    role: str
    name: str  # of a library function; for a helper, a digest of its code


@dataclass(frozen=True)
class Union(Kind):
    options: tuple[Kind, ...]


@dataclass(frozen=True)
class Unbound(Kind):
    """What a variable holds before it is assigned."""


def spell(value: Any) -> Hashable:
    """Equal for constants that behave the same: unlike `==`, it tells 0.0 from -0.0 and False."""
    if type(value) in (tuple, frozenset):
        return type(value)(map(spell, value))  # type: ignore[no-any-return]
    return value if type(value) is str else pickle.dumps(value)


BOOL = Number("bool", numpy=False)
INT = Number("int64", numpy=False)
FLOAT = Number("float64", numpy=False)
COMPLEX = Number("complex128", numpy=False)
NONE = Constant(None)
NEVER = Union(())
UNBOUND = Unbound()

_DTYPES = (
    "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
    "float32", "float64", "complex128",
)  # fmt: skip
NUMBERS: dict[type, Number] = {
    kind.cls: kind for kind in (BOOL, INT, FLOAT, COMPLEX, *map(Number, _DTYPES))
}


def options(kind: Kind) -> tuple[Kind, ...]:
    return kind.options if isinstance(kind, Union) else (kind,)


def children(kind: Kind) -> tuple[Kind, ...]:
    if isinstance(kind, Group):
        return kind.items
    if isinstance(kind, List):
        return (kind.item,)
    return kind.options if isinstance(kind, Union) else ()


def walk(kind: Kind) -> Iterator[Kind]:
    yield kind
    for child in children(kind):
        yield from walk(child)


def rebuild(kind: Kind, change: Callable[[Kind], Kind]) -> Kind:
    """`kind` with `change` applied to each of its children."""
    if isinstance(kind, Group):
        return replace(kind, items=tuple(map(change, kind.items)))
    if isinstance(kind, List):
        return replace(kind, item=change(kind.item))
    return Union(tuple(map(change, kind.options))) if isinstance(kind, Union) else kind


def counted(kind: Kind) -> Kind:
    """The form that a value takes in a list or as a result, where it owns its arrays."""
    return replace(kind, counted=True) if isinstance(kind, Array) else rebuild(kind, counted)


def width(kind: Kind) -> int:
    """The 8-byte words that a value takes."""
    if isinstance(kind, Number):
        return 2 if kind.family == "c" else 1
    if isinstance(kind, Array):
        return int(ABI.array_sizes) + 2 * kind.rank
    if isinstance(kind, Buffer):
        return int(ABI.buffer_width)
    if isinstance(kind, Group):
        return sum(map(width, kind.items))
    if isinstance(kind, Union):
        return 1 + max(map(width, kind.options), default=0)
    return int(isinstance(kind, (List, OpenList, Boxed)))


def family(kind: Kind) -> Hashable:
    """Kinds of one family share an option of a union."""
    if isinstance(kind, Array):
        return ("array", kind.dtype, kind.rank)
    if isinstance(kind, Buffer):
        return ("buffer", kind.cls, kind.format)
    if isinstance(kind, Group):
        return (kind.tag, len(kind.items), kind.detail)
    return "list" if isinstance(kind, (List, OpenList)) else kind


def join(left: Kind, right: Kind, merge: Callable[[Any, Any], Kind] | None = None) -> Kind:
    """The narrowest kind that holds both. `merge` joins two open lists."""
    if left == right:
        return left
    found = {family(option): option for option in options(left)}
    for option in options(right):
        key = family(option)
        found[key] = _join_relatives(found[key], option, merge) if key in found else option
    if len(found) > MAX_OPTIONS:
        raise Refusal(f"a variable takes more than {MAX_OPTIONS} types")
    joined = tuple(found.values())
    return joined[0] if len(joined) == 1 else Union(joined)


def _join_relatives(left: Any, right: Any, merge: Callable[[Any, Any], Kind] | None) -> Kind:
    if isinstance(left, Array):
        return replace(
            left,
            dense=left.dense and right.dense,
            writable=left.writable and right.writable,
            counted=left.counted or right.counted,
            origins=left.origins | right.origins,
        )
    if isinstance(left, Buffer):
        return replace(left, origins=left.origins | right.origins)
    if isinstance(left, Group):
        pairs = zip(left.items, right.items, strict=True)
        return replace(left, items=tuple(join(one, other, merge) for one, other in pairs))
    if isinstance(left, List):
        return List(join(left.item, right.item))
    return merge(left, right) if isinstance(left, OpenList) and merge else left


def check_size(kind: Kind, depth: int = 0) -> None:
    if depth > MAX_NESTING:
        raise Refusal(f"a value is nested more than {MAX_NESTING} deep")
    for child in children(kind):
        check_size(child, depth + 1)
    if depth == 0 and width(kind) > MAX_WORDS:
        raise Refusal(f"a tuple holds more than {MAX_WORDS} numbers")


def describe(kind: Kind) -> str:
    """The kind as a user would name it."""
    if isinstance(kind, Number):
        return f"numpy.{kind.dtype}" if kind.numpy else str(kind.cls.__name__)
    if isinstance(kind, Array):
        return f"{kind.dtype}[{', '.join(':' * kind.rank)}]"
    if isinstance(kind, Constant):
        return "None" if kind.value is None else type(kind.value).__name__
    if isinstance(kind, (Buffer, Boxed)):
        return kind.cls.__name__
    if isinstance(kind, List):
        return f"list[{describe(kind.item)}]"
    if isinstance(kind, Group):
        items = ", ".join(map(describe, kind.items))
        return f"tuple[{items}]" if kind.tag == "tuple" else kind.tag
    if isinstance(kind, Union):
        return " | ".join(map(describe, kind.options)) or "nothing"
    if isinstance(kind, Outside):
        return kind.name if kind.role == "library" else kind.role
    return "list" if isinstance(kind, OpenList) else "unbound"
