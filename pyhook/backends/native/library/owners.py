"""The object that an attribute is looked up on: its classes, and what they hold."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pyhook.compiler import MISSING, class_lookup

from ..ir.graph import KEYS, STRUCTURE, Op, named
from ..specialise import classes
from ..specialise.builder import Builder, Unsupported
from ..specialise.classes import NO_PLACE
from ..specialise.guesses import WIDE, Guess, Storage, is_mutable
from ..specialise.values import Boxed, Value, Virtual, guesses_for


def guesses(owner: Value) -> Sequence[Guess]:
    """None has few attributes, so it is left to an exit."""
    found = guesses_for(owner) if type(owner) in (Boxed, Virtual) else ()
    return () if WIDE in found else [each for each in found if each.cls is not type(None)]


def held(owner: Value, name: str) -> list[Any]:
    """What each of its classes has under the name now, or MISSING."""
    return [class_lookup(each.cls, name) for each in guesses(owner)]


def are_one(objects: Sequence[Any]) -> bool:
    return len(set(map(id, objects))) == 1


def has_special(found: Any, name: str) -> bool:
    return class_lookup(type(found), name) is not MISSING


def pointer(b: Builder, owner: Boxed) -> Op:
    """Checks that it has one of its classes."""
    wanted = [each.cls for each in guesses(owner)]
    return b.narrow(owner, wanted[0]) if len(wanted) == 1 else b.narrow_to_any(owner, wanted)


def check_class(b: Builder, owner: Value) -> None:
    if type(owner) is Boxed:
        pointer(b, owner)


def by_class(b: Builder, owner: Boxed, words: Sequence[Op]) -> Op:
    """Chooses among words, of which there is one for each of its classes."""
    checked, result = pointer(b, owner), words[-1]
    for guess, word in zip(guesses(owner), words[:-1], strict=False):
        if word is not words[-1]:
            result = b.select(b.has_class(checked, guess.cls), word, result)
    return result


def inline_values(b: Builder, owner: Boxed) -> Op:
    """Checks that it has no dict of its own."""
    if has_dict(owner):
        raise Unsupported
    checked = pointer(b, owner)
    key = "values", checked.root
    if key not in b.state.memo:
        values = b.emit("inline_values", "ptr", checked, reads=STRUCTURE)
        b.remember(key, b.present(values, "storage"))
    return b.state.memo[key]  # type: ignore[no-any-return]


def has_dict(owner: Value) -> bool:
    return any(each.detail for each in guesses(owner))


def values_anywhere(b: Builder, owner: Boxed, is_for_store: bool) -> Op:
    """Inline ones, or those of a dict that shares the class's names, as after `vars` or `copy`."""
    if any(each.detail is Storage.OWN_DICT for each in guesses(owner)):
        raise Unsupported
    operands = pointer(b, owner), int(is_for_store)
    values = b.emit("values_anywhere", "ptr", *operands, reads=STRUCTURE | KEYS)
    return b.present(values, "storage")


def descriptors(b: Builder, owner: Value, name: str) -> list[Any]:
    """As `held`, with a check that the attribute comes from there. That may not check its class."""
    found = held(owner, name)
    if b.attempt(_is_never_hidden, b, owner, name) is None:
        if type(owner) is not Boxed or not are_one(found):
            raise Unsupported
        cache, memory = b.name_cache(name, guesses(owner)[0].cls), STRUCTURE | named(name)
        actual = b.call("find_descriptor", "ptr", cache, owner.pointer, reads=memory)
        b.check(b.binary("icmp eq", actual, b.object(found[0])), "descriptor")
    return found


def _is_never_hidden(b: Builder, owner: Value, name: str) -> bool | None:
    """By facts about its classes, which cost less than a lookup."""
    could_hide = []  # whether an instance's own dict could
    for guess in guesses(owner):
        cls = guess.cls
        is_data = has_special(classes.lookup(b, cls, name), "__set__")
        if not is_mutable(cls):
            is_plain = classes.has_no_own_attributes(cls)
        elif is_data:
            is_plain = classes.inherits(b, cls, object, "__getattribute__")
        else:
            is_plain = classes.place_of(b, cls, name) == NO_PLACE
        if not is_plain:
            return None
        could_hide.append(not is_data and bool(cls.__dictoffset__))
    if type(owner) is Boxed and any(could_hide):
        if not all(could_hide):
            return None
        inline_values(b, owner)
    check_class(b, owner)
    return True


def function_in(b: Builder, wrapper: Any, name: str = "__func__") -> Boxed:
    """The function inside a property, a static method or a class method."""
    field = {"fget": "property.getter", "fset": "property.setter"}.get(name, "object.end")
    inner = b.constant(getattr(wrapper, name))
    if type(inner) is not Boxed or inner.constant is None:
        raise Unsupported
    actual = b.load("ptr", b.object(wrapper), field, STRUCTURE)
    b.check(b.binary("icmp eq", actual, inner.pointer), "descriptor")
    return inner
