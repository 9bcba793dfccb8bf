"""Keeps places for the attributes that a class's methods set only later.

CPython gives each new instance less room for new names than the last. Once that is used up, an
instance that gets another attribute moves into a dict, where nothing has a fixed place.
"""

from __future__ import annotations

import dis
import itertools
from collections.abc import Iterator
from types import CodeType, FunctionType

from pyhook.compiler import MISSING, class_lookup, unwrap

from .._runtime import reserve_place, room_for_names
from .guesses import is_mutable

_MOST_NAMES = 28  # CPython shares at most 30, and some may come from outside.


def _stored_in_self(code: CodeType) -> Iterator[str]:
    if dis.opmap["STORE_ATTR"] not in code.co_code[::2]:  # Decoding takes far longer.
        return
    instructions = (x for x in dis.get_instructions(code) if x.opname != "EXTENDED_ARG")
    for load, store in itertools.pairwise(instructions):
        if store.opname == "STORE_ATTR" and load.opname.startswith(("LOAD_FAST", "LOAD_DEREF")):
            owner = load.argval[-1] if type(load.argval) is tuple else load.argval
            if owner in code.co_varnames[:1]:
                yield store.argval


def _methods(cls: type) -> Iterator[CodeType]:
    for base in filter(is_mutable, cls.__mro__):
        members = map(unwrap, list(vars(base).values()))
        yield from (each.__code__ for each in members if type(each) is FunctionType)


def reserve_places(cls: type) -> None:
    """A name that the class holds is left out, since most instances go without their own."""
    if room_for_names(cls) < 2:
        return
    stored = {name: None for code in _methods(cls) for name in _stored_in_self(code)}
    names = [name for name in stored if class_lookup(cls, name) is MISSING]
    for name in names if len(names) <= _MOST_NAMES else ():
        reserve_place(cls, name)
