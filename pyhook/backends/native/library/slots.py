"""Stores into a word that holds a reference: an item, an attribute or a cell's contents."""

from __future__ import annotations

import math

from pyhook.compiler import MISSING

from ..ir.graph import FRAMES, Op
from ..ir.types import FLOAT, INT
from ..specialise import boxing, identity, references
from ..specialise.builder import Builder, are_numbers
from ..specialise.values import Scalar, Value, guesses_for, options_of


def store(
    b: Builder,
    slot: Op,
    value: Value,
    memory: int,
    memory_of_atoms: int,
    owner: tuple[Op, Op | int] | None = None,
) -> None:
    """A slot that may be empty comes with its owner, and its inline index or -1."""
    are_atoms = all(type(each) is Scalar or are_numbers(each) for each in options_of(value))
    is_atom = are_atoms and not b.has_failed("store")
    value = identity.for_storing(b, value)
    b.before_effect()
    if is_atom:
        references.secure_atoms(b)
        b.anchor()
    if owner is not None:
        b.emit("fill", "i1", slot, *owner, writes=memory_of_atoms)
    if is_atom:
        b.succeeded(_store_number(b, slot, value, memory_of_atoms), "store")
        return
    old = b.emit("load", "ptr", slot, writes=FRAMES)
    b.store(boxing.own(b, value), slot, 0, memory | memory_of_atoms)
    references.adopt(b, old)
    b.state.anchor = None


def _store_number(b: Builder, slot: Op, value: Value, memory: int) -> Op:
    """It fails unless the old value is an atom, so nothing else is freed."""
    if type(value) is not Scalar:
        # The state keeps its own references, since an exit may still need the object.
        owned, b.state.owned = b.state.owned, {}
        box, b.state.owned = boxing.own(b, value), owned
        return b.emit(
            "store_shared", "i64", slot, box, b.object(guesses_for(value)[0].cls), writes=memory
        )
    if value.type is FLOAT:
        reused = b.object(float)  # the class of a box that may take the new value
        if b.task.feedback.has_named_infinity:
            is_infinite = b.binary("fcmp oeq", b.intrinsic("fabs", value.part), math.inf)
            reused = b.select(is_infinite, 0, reused)
        return b.emit("store_float", "i64", slot, value.part, reused, writes=memory)
    if value.type is INT and value.original is MISSING:
        if not b.state.loops or (b.site[0], "digits") in b.task.feedback.failed:
            return b.call("store_int", "i64", slot, value.part, writes=memory)
        return b.emit("store_int", "i64", slot, value.part, *map(b.object, (int, 0)), writes=memory)
    operands = slot, boxing.own(b, value), b.object(value.type.cls)
    return b.emit("store_shared", "i64", *operands, writes=memory)
