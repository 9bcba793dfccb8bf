"""Attributes and methods. An instance's attribute has a fixed place, under a check on its class."""

from __future__ import annotations

import collections
import types
from collections.abc import Sequence
from typing import Any

from pyhook.compiler import MISSING, class_lookup

from ..frontend.steps import CALLABLE_FIRST
from ..ir.graph import STRUCTURE, TABLES, Op, named
from ..specialise import boxing, classes, references
from ..specialise.builder import Builder, Unsupported
from ..specialise.classes import ELSEWHERE, NO_PLACE
from ..specialise.guesses import WIDE, Guess, distinct, guess_of, is_mutable
from ..specialise.registry import Inline, function, instruction
from ..specialise.values import (
    NULL,
    Boxed,
    Value,
    Virtual,
    guesses_for,
    has_iterator,
    is_virtual,
    sole_guess,
)
from . import calls, slots
from .variables import outside

_METHOD_DESCRIPTOR = 1 << 17
_TUPLE_FIELD = type(collections.namedtuple("_", "field").field)  # type: ignore[attr-defined]


def _owners(owner: Value) -> Sequence[Guess]:
    """None has few attributes, so it is left to an exit."""
    guesses = guesses_for(owner) if type(owner) in (Boxed, Virtual) else ()
    return () if WIDE in guesses else [x for x in guesses if x.cls is not type(None)]


def _pointer(b: Builder, owner: Boxed, guesses: Sequence[Guess]) -> Op:
    if len(guesses) == 1:
        return b.narrow(owner, guesses[0].cls)
    return b.narrow_to_any(owner, [each.cls for each in guesses])


def _by_class(b: Builder, pointer: Op, guesses: Sequence[Guess], words: Sequence[Op]) -> Op:
    result = words[-1]
    for guess, word in zip(guesses, words[:-1], strict=False):
        if word is not words[-1]:
            result = b.select(b.has_class(pointer, guess.cls), word, result)
    return result


def _inline_values(b: Builder, pointer: Op, guesses: Sequence[Guess]) -> Op:
    key = "values", pointer.root
    if any(each.detail for each in guesses):
        raise Unsupported
    if key not in b.state.memo:
        b.remember(
            key, b.present(b.emit("inline_values", "ptr", pointer, reads=STRUCTURE), "layout")
        )
    return b.state.memo[key]  # type: ignore[no-any-return]


def _slot(b: Builder, owner: Boxed, name: str, access: str) -> tuple[Op, Op, Op] | None:
    """The word that holds the attribute, the owner's pointer, and the inline index or -1."""
    guesses = _owners(owner)
    places = [classes.place_of(b, each.cls, name, access) for each in guesses]
    if not places or {NO_PLACE, ELSEWHERE} & set(places) or min(places) < 0 <= max(places):
        return None
    pointer = _pointer(b, owner, guesses)
    if places[0] < 0:
        offset = _by_class(b, pointer, guesses, [b.const(-each) for each in places])
        return b.offset(pointer, offset), pointer, b.const(-1)
    index = _by_class(b, pointer, guesses, list(map(b.const, places)))
    return b.offset(_inline_values(b, pointer, guesses), b.binary("mul", index, 8)), pointer, index


def _shared(b: Builder, owner: Value, name: str) -> list[Any]:
    """For each of the owner's classes, the descriptor that its attribute comes from."""
    guesses = _owners(owner)
    found = [class_lookup(each.cls, name) for each in guesses]
    if b.attempt(_is_never_hidden, b, owner, name) is None:
        if type(owner) is not Boxed or len({id(each) for each in found}) != 1:
            raise Unsupported
        cache = b.name_cache(name, guesses[0].cls)
        memory = STRUCTURE | named(name)
        actual = b.call("find_descriptor", "ptr", cache, owner.pointer, reads=memory)
        b.check(b.binary("icmp eq", actual, b.object(found[0])), "descriptor")
    return found


def _is_never_hidden(b: Builder, owner: Value, name: str) -> bool | None:
    guesses, has_values = _owners(owner), []
    for guess in guesses:
        cls, is_data = guess.cls, hasattr(type(class_lookup(guess.cls, name)), "__set__")
        if not is_mutable(cls):
            if cls.__dictoffset__ or (
                cls.__flags__ & 1 << 9
                and not is_data
                and cls.__getattribute__ is not object.__getattribute__
            ):
                return None
        elif is_data:
            if not classes.inherits(b, cls, cls.__mro__[-1], "__getattribute__"):
                return None
        elif classes.place_of(b, cls, name) != NO_PLACE:
            return None
        has_values.append(is_mutable(cls) and not is_data and bool(cls.__dictoffset__))
        classes.lookup(b, cls, name)
    if type(owner) is Boxed:
        pointer = _pointer(b, owner, guesses)
        if any(has_values):
            if not all(has_values):
                return None
            _inline_values(b, pointer, guesses)
    return True


def _field(b: Builder, wrapper: Any, name: str = "__func__") -> Boxed:
    """The function inside a property, a static method or a class method."""
    field = {"fget": "property.getter", "fset": "property.setter"}.get(name, "object.end")
    inner = b.constant(getattr(wrapper, name))
    if type(inner) is not Boxed or inner.constant is None:
        raise Unsupported
    actual = b.load("ptr", b.object(wrapper), field, STRUCTURE)
    b.check(b.binary("icmp eq", actual, inner.pointer), "descriptor")
    return inner


def _call_slots(callee: Value, owner: Value = NULL) -> list[Value]:
    return [callee, owner] if CALLABLE_FIRST or owner is not NULL else [NULL, callee]


def _bound(b: Builder, found: Any, owner: Value, cls: type) -> tuple[Value, Value] | None:
    """The callable, and its first argument or NULL."""
    if type(found) is staticmethod:
        return _field(b, found), NULL
    if type(found) is classmethod and type(found.__func__).__flags__ & _METHOD_DESCRIPTOR:
        return _field(b, found), b.constant(cls)
    return (b.constant(found), owner) if type(found).__flags__ & _METHOD_DESCRIPTOR else None


def _of_class(b: Builder, owner: Value, name: str) -> tuple[Value, Value] | None:
    guess = sole_guess(owner)
    if type(owner) is not Boxed or guess is None or not issubclass(guess.cls, type):
        return None
    cls = b.identify(owner)
    if not classes.inherits(b, guess.cls, type, "__getattribute__", name):
        return None
    if is_mutable(guess.cls):
        b.narrow(owner, guess.cls)
    found = class_lookup(cls, name)
    is_callable = (
        type(found) in (staticmethod, classmethod) or type(found).__flags__ & _METHOD_DESCRIPTOR
    )
    if not is_callable or hasattr(type(class_lookup(type, name)), "__set__"):
        return None
    return _bound(b, classes.lookup(b, cls, name), NULL, cls)


def _of_super(b: Builder, owner: Value, name: str) -> tuple[Value, Value] | None:
    after, instance = owner.children()
    guesses = _owners(instance)
    assert type(after) is Boxed
    found = [classes.lookup_after(b, each.cls, after.constant, name) for each in guesses]
    if len(set(map(id, found))) != 1 or name == "__class__":
        return None
    if type(instance) is Boxed:
        _pointer(b, instance, guesses)
    is_one_class = len(guesses) == 1 or type(found[0]) is not classmethod
    return _bound(b, found[0], instance, guesses[0].cls) if is_one_class else None


def _method_of(b: Builder, owner: Value, name: str) -> tuple[Value, Value] | None:
    if is_virtual(owner, "super"):
        return _of_super(b, owner, name)
    guesses = _owners(owner)
    if not guesses or any(issubclass(each.cls, (type, types.ModuleType)) for each in guesses):
        return _of_class(b, owner, name)
    if is_virtual(owner, "instance") and name in owner.detail.names:  # type: ignore[attr-defined]
        return None
    held = [class_lookup(each.cls, name) for each in guesses]
    if len(guesses) == 1 and type(held[0]) in (staticmethod, classmethod):
        if type(owner) is Boxed:
            _pointer(b, owner, guesses)
        return _bound(b, _shared(b, owner, name)[0], owner, guesses[0].cls)
    if not all(type(each).__flags__ & _METHOD_DESCRIPTOR for each in held):
        return None
    if any(
        each.parts.get(name) or (each.example is not MISSING and each.part(name))
        for each in guesses
    ):
        return None
    methods = _shared(b, owner, name)
    if len(set(map(id, methods))) == 1:
        return b.constant(methods[0]), owner
    assert type(owner) is Boxed
    chosen = _by_class(b, owner.pointer, guesses, list(map(b.object, methods)))
    return Boxed(chosen, distinct(map(guess_of, methods)), is_safe=True), owner


@instruction("LOAD_METHOD")
def _method(b: Builder, owner: Value) -> list[Value] | None:
    if found := b.attempt(_method_of, b, owner, b.step.value):
        return _call_slots(*found)
    value = _stored(b, owner) or _looked_up(b, owner)
    return _call_slots(value) if value else None


@instruction("LOAD_ATTR")
def _stored(b: Builder, owner: Value) -> Value | None:
    name = b.step.value
    if type(owner) is Virtual and owner.kind == "instance":
        is_set = name in owner.detail.names
        if is_set and classes.place_of(b, owner.detail.cls, name) != ELSEWHERE:
            return owner.items[owner.detail.names.index(name)]  # type: ignore[no-any-return]
        return None

    def load(owner: Boxed) -> Value | None:
        found = _slot(b, owner, name, "__getattribute__")
        guesses = distinct(part for each in _owners(owner) for part in each.part(name))
        memory = STRUCTURE | named(name)
        return found and b.stored(
            lambda _: b.present(b.load("ptr", found[0], 0, memory), "unset"), guesses
        )

    return b.attempt(load, owner) if type(owner) is Boxed else None


@instruction("LOAD_ATTR")
def _computed(b: Builder, owner: Value) -> Value | Inline | None:
    guesses, name = _owners(owner), b.step.value
    held = {id(found): found for found in (class_lookup(each.cls, name) for each in guesses)}
    shared = held.popitem()[1] if len(held) == 1 else None
    if type(shared) is property and not any(hasattr(each.cls, "__getattr__") for each in guesses):
        for each in guesses:
            classes.lookup(b, each.cls, "__getattr__")
        return calls.inline(b, _field(b, _shared(b, owner, name)[0], "fget"), [owner])  # type: ignore[no-any-return]
    if len(guesses) == 1 and shared is class_lookup(object, "__class__"):
        _shared(b, owner, name)
        if type(owner) is Boxed:
            _pointer(b, owner, guesses)
        return b.constant(guesses[0].cls)
    if type(shared) is _TUPLE_FIELD and type(owner) is Boxed and issubclass(guesses[0].cls, tuple):
        index = _shared(b, owner, name)[0].__reduce__()[1][0]
        pointer = b.narrow(owner, guesses[0].cls)
        items = b.offset(pointer, "tuple.items")
        at = b.binary("mul", b.position(b.const(index), b.load("i64", pointer, "object.size")), 8)
        return b.stored(lambda _: b.load("ptr", items, at), guesses[0].part(index))
    callee, first = _method_of(b, owner, name) or (None, NULL)
    if callee is None or first is NULL:
        return callee
    known = getattr(callee, "constant", None)
    builtin = known if type(known) is types.MethodDescriptorType else None
    is_function = all(each.cls is types.FunctionType for each in guesses_for(callee))
    is_bound = (builtin or is_function) and not has_iterator(first)
    return Virtual("method", callee, first, detail=builtin) if is_bound else None


@instruction("LOAD_ATTR")
def _looked_up(b: Builder, owner: Value) -> Value | None:
    """By name: in a module, a class, or an instance's own dict."""
    name, owners = b.step.value, _owners(owner)
    if (
        not owners
        or is_virtual(owner, "super")
        or not (type(owner) is Boxed or is_virtual(owner, "instance"))
    ):
        return None
    guess, guesses = owners[0], distinct(part for each in owners for part in each.part(name))
    plain = object, types.SimpleNamespace, types.ModuleType, type
    if not all(
        any(each.cls.__getattribute__ is cls.__getattribute__ for cls in plain) for each in owners
    ):
        return None
    held = [class_lookup(each.cls, name) for each in owners]
    held += [class_lookup(x.example, name) for x in owners if issubclass(type(x.example), type)]
    is_computed = any(
        hasattr(type(each), "__get__") and type(each) is not types.MemberDescriptorType
        for each in held
    )
    if not guesses and (
        is_computed
        or not b.profiled
        or any(hasattr(x.cls, "__getattr__") and not issubclass(x.cls, type) for x in owners)
    ):
        return None
    if type(owner) is Virtual:
        if is_computed or classes.place_of(b, guess.cls, name) == ELSEWHERE:
            return None
        if class_lookup(type(guess.cls), name) is not MISSING:
            return None
        owner = b.constant(guess.cls)
    assert type(owner) is Boxed
    b.expected, cache, pointer = guesses, b.name_cache(name, guess.cls), owner.pointer

    def find(_: int = 0) -> Op:
        return b.call("find_attribute", "ptr", cache, pointer, reads=STRUCTURE | named(name))

    if guess.cls is types.ModuleType and guess.example is not MISSING and guesses:
        b.narrow(owner, guess.cls)
        return outside(b, find(), guess, "attribute", name, guesses[0].example)
    b.rely_on(guess)
    return b.stored(lambda _: b.present(find()), guesses)


def _store(b: Builder, owner: Value, name: str, value: Value, access: str) -> Value | None:
    if has_iterator(value):
        return None
    if type(owner) is Virtual and owner.kind == "instance":
        form, items = owner.detail, list(owner.items)
        place = classes.place_of(b, form.cls, name, access)
        if place in (NO_PLACE, ELSEWHERE):
            return None
        if owner not in boxing.identities_in(value):
            form = form if name in form.names else form.extended(name, place)
            items[form.names.index(name) : form.names.index(name) + 1] = [value]
            boxing.replace(b, owner, Virtual("instance", *items, detail=form))
            return NULL
        owner, value = boxing.escape(b, owner, value)
    if type(owner) is not Boxed or not (found := _slot(b, owner, name, access)):
        return None
    slots.store(b, found[0], value, named(name), named(name), found[1:])
    return NULL


@instruction("STORE_ATTR")
def _store_in_place(b: Builder, value: Value, owner: Value) -> Value | None:
    return _store(b, owner, b.step.value, value, "__setattr__")


@instruction("STORE_ATTR")
def _store_otherwise(b: Builder, value: Value, owner: Value) -> Value | Inline | None:
    guesses, name = _owners(owner), b.step.value
    plain = object.__setattr__, types.SimpleNamespace.__setattr__
    if not guesses or not all(class_lookup(each.cls, "__setattr__") in plain for each in guesses):
        return None
    held = [class_lookup(each.cls, name) for each in guesses]
    if len(guesses) == 1 and type(held[0]) is property:
        classes.lookup(b, guesses[0].cls, "__setattr__")
        setter = _field(b, _shared(b, owner, name)[0], "fset")
        return calls.inline(b, setter, [owner, value])  # type: ignore[no-any-return]
    has_dict = any(each.detail or each.cls is types.SimpleNamespace for each in guesses)
    if type(owner) is not Boxed or any(hasattr(type(each), "__set__") for each in held):
        return None
    if not has_dict and not b.has_failed("layout"):
        return None
    operands = b.name_cache(name, guesses[0].cls), *boxing.lend(b, owner, value)
    references.before_freeing(b)
    stored = b.call("store_attribute", "i64", b.run, *operands, writes=named(name) | TABLES)
    b.succeeded(stored, "lookup")
    return NULL


@function(object.__setattr__)
def _set_attribute(b: Builder, owner: Value, name: Value, value: Value, /) -> Value | None:
    """As a frozen dataclass does."""
    text, guesses = getattr(name, "constant", None), _owners(owner)
    if type(text) is not str or not all(calls.is_plain_class(each.cls) for each in guesses):
        return None
    return _store(b, owner, text, value, "__getattribute__") and b.constant(None)


@function(super)
def _super(b: Builder, *given: Value) -> Value | None:
    frame, code = b.frame, b.frame.script.code
    if not given:
        if not code.co_argcount or "__class__" not in code.co_freevars or frame.script.is_fold:
            return None
        place = frame.script.variables - len(code.co_freevars) + code.co_freevars.index("__class__")
        cell, guess = frame.slots[place], sole_guess(frame.slots[place])
        if type(cell) is not Boxed or guess is None or code.co_varnames[0] in code.co_cellvars:
            return None
        contents = b.load(
            "ptr", b.narrow(cell, types.CellType), "cell.contents", STRUCTURE | named("")
        )
        given = Boxed(b.present(contents), guess.part(...)), frame.slots[0]
    if len(given) != 2 or type(given[0]) is not Boxed or not (guesses := _owners(given[1])):
        return None
    after = b.identify(given[0])
    if not all(any(each is after for each in guess.cls.__mro__) for guess in guesses):
        return None
    if any(issubclass(each.cls, type) or not is_mutable(each.cls) for each in guesses):
        return None
    for each in guesses:
        classes.lookup_after(b, each.cls, after, "__init__")  # Then it stays a subclass.
    if type(given[1]) is Boxed:
        _pointer(b, given[1], guesses)
    return Virtual("super", b.constant(after), given[1])


@instruction("LOAD_SUPER_ATTR")
def _super_attribute(b: Builder, callee: Value, after: Value, instance: Value) -> Value | None:
    if type(callee) is not Boxed or b.identify(callee) is not super:
        return None
    proxy = _super(b, after, instance)
    callee, first = (proxy and _of_super(b, proxy, b.step.value)) or (NULL, NULL)
    if first is NULL:
        return callee if callee is not NULL else None
    return Virtual("method", callee, first)
