"""The details of the virtual objects that have an identity."""

from __future__ import annotations

import array
import types
from typing import NamedTuple

from .guesses import ITEMS, Guess
from .values import Virtual, guesses_for


class InstanceForm(NamedTuple):
    """The items are its attributes, in the order in which they were first set."""

    cls: type
    names: tuple[str, ...] = ()
    places: bytes = b""

    def extended(self, name: str, place: int) -> InstanceForm:
        places = self.places + array.array("h", [place]).tobytes()
        return InstanceForm(self.cls, (*self.names, name), places)

    def guess(self, value: Virtual) -> Guess:
        guess = Guess(self.cls, False)
        guess.parts = dict(zip(self.names, map(guesses_for, value.items), strict=True))
        return guess


class CellForm:
    """The one item is its contents, or NULL."""

    def guess(self, value: Virtual) -> Guess:
        guess = Guess(types.CellType)
        guess.parts[ITEMS] = guesses_for(value.items[0])
        return guess


class FunctionForm(NamedTuple):
    """The items are the function that makes it, and the tuple of its cells."""

    code: types.CodeType
    made: Guess

    def guess(self, _: Virtual) -> Guess:
        return self.made


CELL = CellForm()
