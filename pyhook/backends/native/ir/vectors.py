"""What a fused whole-array operation does to one element. Its loops do that to a vector of them."""

from __future__ import annotations

from typing import NamedTuple

from .graph import Op


class Fold(NamedTuple):
    name: str  # "fadd", "add", "fmin", "smax" and so on
    term: Op
    identity: Op
    slot: int


class Formula(NamedTuple):
    """Among its operations, "element" reads a slot, and "number" is one of the call's scalars.

    A "half" reads one part of a slot's complex element.
    """

    ops: list[Op]
    slots: int  # the arrays that it reads, and then those that it writes
    repeating: list[int]  # the slots that may be broadcast along a row
    stores: list[tuple[int, Op]]
    doubt: Op  # whether only NumPy can be trusted with this element
    fold: Fold | None = None
    is_whole: bool = False  # The fold is over all axes.


def joined(*parts: Op) -> Op:
    """An element. A complex one is in no block, and only holds its two parts."""
    return Op("complex", parts[0].type, list(parts)) if parts[1:] else parts[0]


def parts_of(element: Op) -> list[Op]:
    return element.args if element.name == "complex" else [element]
