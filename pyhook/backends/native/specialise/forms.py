"""The details of the virtual objects that have an identity."""

from __future__ import annotations

import array
import types
from typing import NamedTuple

from .guesses import ITEMS, Guess, distinct
from .values import Value, Virtual, guesses_for

DEFAULTS, KEYWORD_DEFAULTS, CLOSURE = 1, 2, 8
FIELD_PARTS = {DEFAULTS: "__defaults__", KEYWORD_DEFAULTS: "__kwdefaults__", CLOSURE: ITEMS}


class InstanceForm(NamedTuple):
    """The items are its attributes, in the order in which they were first set."""

    cls: type
    names: tuple[str, ...] = ()
    places: bytes = b""

    def extended(self, name: str, place: int) -> InstanceForm:
        places = self.places + array.array("h", [place]).tobytes()
        return InstanceForm(self.cls, (*self.names, name), places)

    def without(self, index: int) -> InstanceForm:
        names, places = list(self.names), array.array("h", self.places)
        del names[index], places[index]
        return InstanceForm(self.cls, tuple(names), places.tobytes())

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


class ListForm:
    def guess(self, value: Virtual) -> Guess:
        guess = Guess(list)
        guess.parts[ITEMS] = distinct(x for each in value.items for x in guesses_for(each))
        return guess


class FunctionForm(NamedTuple):
    """The items are the function that makes it, and then the values of its fields."""

    code: types.CodeType
    made: Guess
    fields: tuple[int, ...] = ()  # by CPython's flags for them

    def field(self, function: Virtual, flag: int) -> Value | None:
        return dict(zip(self.fields, function.items[1:], strict=True)).get(flag)

    def guess(self, _: Virtual) -> Guess:
        return self.made


CELL, GATHERED = CellForm(), ListForm()
