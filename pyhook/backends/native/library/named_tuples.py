"""Making and replacing the instances of named tuples, and of other subclasses of `tuple`."""

from __future__ import annotations

import collections
import types
from typing import Any

from pyhook.compiler import class_lookup

from ..ir.graph import FRAMES
from ..specialise import boxing, classes, references
from ..specialise.builder import Builder, class_guess
from ..specialise.guesses import is_mutable
from ..specialise.registry import FINDERS, function
from ..specialise.values import Boxed, Value, Virtual, guesses_for, is_virtual
from . import calls, containers, sequences, subclasses
from .containers import calling, exact_pointer_to, items_of

_STOCK: Any = vars(collections.namedtuple("Sample", "")).copy()


def _generated_new(cls: type) -> Any:
    new = class_lookup(cls, "__new__")
    made = new.__func__ if type(new) is staticmethod else None
    return made if type(made) is types.FunctionType and "_tuple_new" in made.__globals__ else None


@FINDERS.append
def _named_tuple(callee: Any) -> Any:
    is_named = type(callee) is type and issubclass(callee, tuple) and _generated_new(callee)
    return _construct_named if is_named else None


def _construct_named(b: Builder, /, *given: Value, **named: Value) -> Any:
    cls = b.callee
    if not classes.inherits(b, cls, object, "__init__"):
        return None
    classes.lookup(b, cls, "__new__")
    return calls.inline(b, b.constant(_generated_new(cls)), [b.constant(cls), *given], named)


@function(tuple.__new__)
def _new_tuple(b: Builder, wanted: Value, items: Value, /) -> Value | None:
    if (cls := subclasses.class_for_new(b, wanted)) is None:
        return None
    if is_virtual(items, "tuple") and next(x for x in cls.__mro__ if not is_mutable(x)) is tuple:
        parts = [boxing.own(b, each) for each in boxing.storable(b, *items.children())]
        words = b.run, b.object(cls), b.buffer(*parts), len(parts)
        pointer = references.adopt(b, b.call("box_named_tuple", "ptr", *words, writes=FRAMES))
        b.state.anchor = None if items.pointers else b.state.anchor
        made = containers.fresh(b, pointer, cls, items_of(items))
    elif type(items) is Boxed:
        operands = calling(b, tuple.__new__, b.object(cls), exact_pointer_to(b, items, tuple, list))
        made = containers.make(b, cls, items_of(items), "call_builtin", *operands)
    else:
        return None
    made.guesses[0].detail = bool(cls.__dictoffset__)
    for place, each in enumerate(items.children()):
        containers.note(made, guesses_for(each), place)
    return made


@FINDERS.append
def _replacing(callee: Any) -> Any:
    is_stock = type(callee) is types.FunctionType and callee.__code__ is _STOCK["_replace"].__code__
    return _replace if is_stock else None


def _replace(b: Builder, source: Value, /, **named: Value) -> Value | None:
    """As long as `_make` is the one that came with it."""
    cls, fields = class_guess(source) or tuple, b.callee.__closure__
    if type(source) is not Boxed or not issubclass(cls, tuple) or not is_mutable(cls):
        return None
    owner = next((x for x in cls.__mro__ if vars(x).get("_replace") is b.callee), None)
    make = classes.lookup(b, cls, "_make")
    maker = make.__func__ if type(make) is classmethod else None
    if owner is None or make is not vars(owner).get("_make"):
        return None
    names = fields[b.callee.__code__.co_freevars.index("field_names")].cell_contents
    is_stock = getattr(maker, "__code__", None) is _STOCK["_make"].__func__.__code__
    if not is_stock or cls.__dictoffset__ or not named.keys() <= set(names):
        return None
    if not classes.inherits(b, cls, tuple, "__getattribute__", "__iter__", "__len__"):
        return None
    profiled, b.profiled = b.profiled, ()
    items = zip(names, sequences.tuple_items(b, source, len(names)), strict=True)
    b.profiled = profiled
    return _new_tuple(b, b.constant(cls), Virtual("tuple", *(named.get(*each) for each in items)))
