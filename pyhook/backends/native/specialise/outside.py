"""The guards on the outside state that compiled code relies on.

They choose among entries, and explain a miss. Compiled code does not trust them: it checks what it
assumes where it uses it, since a callee or another thread may change anything in mid-call.
"""

from __future__ import annotations

import types
from collections.abc import Hashable

from pyhook import guards as g
from pyhook.compiler import MISSING, GuardBuilder, History, Place

from ..ir.types import numpy
from .guesses import Guess, is_named

FUNCTION = "function"  # Any other place is a parameter's name, or an owner's guess and a step.


class Constants:
    """Which numbers in globals are compiled in."""

    def __init__(self) -> None:
        self._history = History()
        self.varying: set[Hashable] = set()
        self.has_recompiled = False  # After one compile for a changed value, none is a constant.

    def allows(self, key: Hashable, value: object) -> bool:
        if self._history.varies(key, value):
            self.varying.add(key)
        return key not in self.varying and not self.has_recompiled


class Outside:
    def __init__(self, constants: Constants, builder: GuardBuilder | None = None) -> None:
        """A compile that no miss has asked for has no guards to build."""
        self._constants, self._builder = constants, builder
        self._guarded: set[Place] = set()
        self.inputs: dict[str, None] = {}  # the names of the numbers that each call reads

    def close(self) -> None:
        """Lets go of the values that were read."""
        self._builder, self._guarded = None, set()

    def rely_on(self, guess: Guess, where: tuple[str, int], by_value: bool = False) -> None:
        if self._builder is None or guess.place is None:
            return
        self._builder.where = where
        place = self._find(self._builder, guess)
        if place is None or place in self._guarded:
            return
        self._guarded.add(place)
        value, np = guess.example, numpy()
        if by_value:
            self._builder.require(g.ValueMatchGuard(value), place)
        elif np is not None and guess.cls is np.ndarray and guess.detail and value.flags.forc:
            self._builder.require(g.TensorMatchGuard(value, dims=[None] * value.ndim), place)
        elif np is not None and guess.cls is np.ndarray and guess.detail:
            self._builder.require(g.NumPyDtypeMatchGuard(value.dtype), place)
            self._builder.require(g.NumPyArrayShapeMatchGuard([None] * value.ndim), place)
        elif is_named(value) and type(guess.place) is not str:
            self._builder.pin(place)
        elif guess.cls is types.FunctionType:
            code = g.AttributeExprNode(place.expr, "__code__")
            self._builder.require(g.IdMatchGuard(value.__code__), code)

    def _find(self, builder: GuardBuilder, guess: Guess) -> Place | None:
        """None if the value is no longer there, or only the program's own code could find it."""
        if guess.place is FUNCTION:
            return builder.function
        if type(guess.place) is str:
            return builder.variable(guess.place)
        if guess.place is None or guess.example is MISSING:
            return None
        owner, kind, key = guess.place
        if owner.place is FUNCTION:
            place = builder.variable(key) if key not in owner.detail.co_varnames else None
        else:
            start = builder.constant(owner.example) if type(owner.place) is tuple else None
            self.rely_on(owner, builder.where or ("", 0))
            place = start and builder.follow(start, kind, key)
        return place if place is not None and place.value is guess.example else None

    def freezes(self, guess: Guess) -> bool:
        owner, _, name = guess.place
        space = owner.example.__globals__ if owner.cls is types.FunctionType else owner.example
        is_constant = self._constants.allows((id(space), name), guess.example)
        if not is_constant:
            self.inputs[name] = None
        return is_constant
