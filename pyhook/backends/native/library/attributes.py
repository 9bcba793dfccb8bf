"""Loads of attributes. An instance's has a fixed place, under a check on its class."""

from __future__ import annotations

import collections
import functools
import sys
import types
from typing import Any, NamedTuple

from pyhook.compiler import MISSING, class_lookup

from ..frontend import callers, protocols
from ..frontend.steps import CALLABLE_FIRST
from ..ir.graph import ATOMS, FRAMES, STRUCTURE, Op, named
from ..specialise import boxing, classes, namespaces, references
from ..specialise.builder import Builder, Unsupported
from ..specialise.classes import ELSEWHERE, NO_PLACE
from ..specialise.guesses import Guess, distinct, is_mutable
from ..specialise.profiles import as_seen, is_often_computed
from ..specialise.registry import Inline, function, instruction
from ..specialise.values import Boxed, Scalar, Value, Virtual, is_virtual, sole_guess
from . import callbacks, calls, containers, inherited, methods, owners
from .variables import outside

_TUPLE_FIELD = type(collections.namedtuple("_", "field").field)  # type: ignore[attr-defined]
# Their attributes are in a dict.
PLAIN = object, types.SimpleNamespace, types.ModuleType, BaseException
_PLAIN_GETTERS = {
    (module, name)
    for module, names in {
        "builtins": "complex float int range slice",
        "array": "array",
        "collections": "deque defaultdict",
        "datetime": "date datetime time timedelta",
        "functools": "partial",
        "re": "Match Pattern",
        "xml.etree.ElementTree": "Element",
    }.items()
    for name in names.split()
}
_ONLY_READ = "NOP", "LOAD_FAST", "LOAD_CONST", "LOAD_ATTR", "RETURN_VALUE"
_DESCRIPTOR_METHODS = "__get__", "__set__", "__delete__"
_FUNCTION_TEXTS = "__name__", "__qualname__", "__doc__", "__module__"


class _Slot(NamedTuple):
    address: Op  # of the word that holds the attribute
    owner: Op
    inline_index: Op  # or -1
    may_be_in_dict: bool = False


def find_slot(
    b: Builder, owner: Boxed, name: str, access: str, is_for_store: bool = False
) -> _Slot | None:
    places = [classes.place_of(b, each.cls, name, access) for each in owners.guesses(owner)]
    if not places or {NO_PLACE, ELSEWHERE} & set(places) or min(places) < 0 <= max(places):
        return None
    pointer = owners.pointer(b, owner)
    word = owners.by_class(b, owner, [b.const(abs(each)) for each in places])
    if places[0] < 0:
        return _Slot(b.offset(pointer, word), pointer, b.const(-1))
    if has_dict := owners.has_dict(owner):
        values = owners.values_anywhere(b, owner, is_for_store)
    else:
        values = owners.inline_values(b, owner)
    return _Slot(b.offset(values, b.binary("mul", word, 8)), pointer, word, has_dict)


def _expected(owner: Value, name: str) -> tuple[Guess, ...]:
    return distinct(part for each in owners.guesses(owner) for part in each.part(name))


def all_use(owner: Value, access: str, *bases: type) -> bool:
    """Whether each of its classes has this special method from one of these builtins."""
    plain = {id(class_lookup(each, access)) for each in bases}
    found = owners.held(owner, access)
    return bool(found) and plain.issuperset(map(id, found))


def through_property(b: Builder, accessor: str, hook: str, owner: Value, *value: Value) -> Any:
    """The getter's or the setter's call, unless a class has the `hook` that could intervene."""
    name, guesses = b.step.value, owners.guesses(owner)
    held = owners.held(owner, name)
    if not owners.are_one(held) or type(held[0]) is not property:
        return None
    for each in guesses:
        if issubclass(each.cls, (type, types.ModuleType)):
            return None
        if not classes.inherits(b, each.cls, object, hook):
            return None
    owners.check_class(b, owner)
    callee = owners.function_in(b, owners.descriptors(b, owner, name)[0], accessor)
    return calls.inline(b, callee, [owner, *value])


def _named(b: Builder, owner: Value, getter: Inline | Value | None) -> Any:
    """An `AttributeError` that leaves the getter is told the object and the name."""
    if type(getter) is not Inline or all(step.name in _ONLY_READ for step in getter.script.steps):
        return getter
    return calls.within(b, protocols.get_attribute, [owner, b.constant(b.step.value)], getter)


def _from_descriptor(b: Builder, owner: Value, getter: Inline | Value | None) -> Any:
    """For a class with no hook. CPython's lookup for a call leaves the error as it is."""
    return getter if b.step.name == "LOAD_METHOD" else _named(b, owner, getter)


@instruction("LOAD_ATTR")
def _in_place(b: Builder, owner: Value, name: str = "") -> Value | None:
    name = name or b.step.value
    if type(owner) is Virtual and owner.kind == "instance":
        form = owner.detail
        is_set = name in form.names and classes.place_of(b, form.cls, name) != ELSEWHERE
        value = owner.children()[form.names.index(name)] if is_set else None
        # Its guesses may be those of a container that holds other things elsewhere.
        return as_seen(b, value) if value and b.step.name == "LOAD_ATTR" else value
    has_default = any(each is not MISSING for each in owners.held(owner, name))
    if type(owner) is not Boxed or not (slot := find_slot(b, owner, name, "__getattribute__")):
        return None
    if has_default and slot.inline_index.known != -1 and b.has_ever_failed("unset"):
        return None
    address, memory = slot.address, STRUCTURE | named(name)
    return b.stored(
        lambda _: b.present(b.load("ptr", address, 0, memory), "unset"), _expected(owner, name)
    )


@instruction("LOAD_ATTR")
def _property(b: Builder, owner: Value) -> Any:
    return _from_descriptor(b, owner, through_property(b, "fget", "__getattr__", owner))


@instruction("LOAD_ATTR")
def _property_or_missing(b: Builder, owner: Value) -> Any:
    """If the getter raises `AttributeError`, `__getattr__` is asked."""
    hooks = owners.held(owner, "__getattr__")
    if not owners.are_one(hooks) or type(hooks[0]) is not types.FunctionType:
        return None
    for each in owners.guesses(owner):
        classes.lookup(b, each.cls, "__getattr__")
    getter = through_property(b, "fget", "__getattribute__", owner)
    arguments = [owner, b.constant(b.step.value), b.constant(hooks[0])]
    return _named(b, owner, calls.within(b, protocols.get_or_ask, arguments, getter))


@instruction("LOAD_ATTR")
def _inherited_property(b: Builder, owner: Value) -> Any:
    if owners.guesses(owner):
        return None
    getter = owners.function_in(b, inherited.plain_property(b, owner, b.step.value), "fget")
    return _from_descriptor(b, owner, calls.inline(b, getter, [owner]))


def python_descriptor(b: Builder, owner: Value, *hooks: str) -> Any:
    """What the class has for the step, if that is written in Python and no hook intervenes."""
    name, guesses = b.step.value, owners.guesses(owner)
    held = owners.held(owner, name)
    if len(guesses) != 1 or not is_mutable(type(held[0])) or issubclass(guesses[0].cls, type):
        raise Unsupported
    if not classes.inherits(b, guesses[0].cls, object, *hooks):
        raise Unsupported
    owners.check_class(b, owner)
    return classes.lookup(b, guesses[0].cls, name)


@instruction("LOAD_ATTR")
def _through_descriptor(b: Builder, owner: Value) -> Any:
    """One that no instance can hide, as an enum's `value` is."""
    descriptor = python_descriptor(b, owner, "__getattr__", "__getattribute__")
    if classes.lookup(b, type(descriptor), "__set__") is MISSING:
        return None
    cls = b.constant(owners.guesses(owner)[0].cls)
    getter = calls.special(b, "__get__", b.constant(descriptor), owner, cls)
    return _from_descriptor(b, owner, getter)


@instruction("LOAD_ATTR")
def _stored_or_computed(b: Builder, owner: Value) -> Any:
    """By a descriptor that the instance may hide, such as a `cached_property`."""
    if not is_often_computed(b):
        return None
    (owner,) = boxing.escape(b, owner)
    if type(owner) is not Boxed:
        return None
    name, descriptor = b.step.value, python_descriptor(b, owner, "__getattr__", "__getattribute__")
    get, *others = (classes.lookup(b, type(descriptor), x) for x in _DESCRIPTOR_METHODS)
    if type(get) is not types.FunctionType or any(each is not MISSING for each in others):
        return None
    cls, held = owners.guesses(owner)[0].cls, Boxed(b.object(descriptor))
    b.narrow(held, type(descriptor))
    operands = b.name_cache(name, cls), owners.pointer(b, owner)
    stored, found = (
        b.call(routine, "ptr", *operands, reads=STRUCTURE | ATOMS | named(name))
        for routine in ("find_attribute", "find_descriptor")
    )
    is_stored = b.binary("icmp ne", stored, 0)
    check = b.check(b.any(is_stored, b.binary("icmp eq", found, held.pointer)), "descriptor")
    value = b.boxed(b.after(check, b.select(is_stored, stored, b.object(None))), ())
    given = b.constant(get), b.constant(descriptor), owner, b.constant(cls)
    getter = callbacks.enter(b, callers.get_or_compute, *given, b.boolean(is_stored), value)
    return _from_descriptor(b, owner, getter)


@instruction("LOAD_ATTR")
def _through_descriptor_of_class(b: Builder, owner: Value) -> Any:
    name, guess = b.step.value, sole_guess(owner)
    if type(owner) is not Boxed or guess is None or not issubclass(type(guess.example), type):
        return None
    held = class_lookup(guess.example, name)
    if not is_mutable(type(held)) or class_lookup(guess.cls, name) is not MISSING:
        return None
    cls = b.identify(owner)
    b.narrow(owner, guess.cls)
    if not classes.inherits(b, guess.cls, type, "__getattribute__", name):
        return None
    descriptor = b.constant(classes.lookup(b, cls, name))
    getter = calls.special(b, "__get__", descriptor, b.constant(None), b.constant(cls))
    if (hook := classes.lookup(b, guess.cls, "__getattr__")) is not MISSING:
        arguments = [owner, b.constant(name), b.constant(hook)]
        is_plain = type(hook) is types.FunctionType
        getter = calls.within(b, protocols.get_or_ask, arguments, getter) if is_plain else None
    return _named(b, owner, getter)


@instruction("LOAD_ATTR")
def _class(b: Builder, owner: Value) -> Value | None:
    if b.step.value == "__class__" and type(owner) is Scalar and not owner.type.is_numpy:
        return b.constant(owner.type.cls)
    held = owners.held(owner, b.step.value)
    if len(held) != 1 or held[0] is not class_lookup(object, "__class__"):
        return None
    owners.check_class(b, owner)
    owners.descriptors(b, owner, b.step.value)
    return b.constant(owners.guesses(owner)[0].cls)


@instruction("LOAD_ATTR")
def _tuple_field(b: Builder, owner: Value, name: str = "") -> Value | None:
    name = name or b.step.value
    held = owners.held(owner, name)
    if type(owner) is not Boxed or not owners.are_one(held) or type(held[0]) is not _TUPLE_FIELD:
        return None
    guesses = owners.guesses(owner)
    if not all(issubclass(each.cls, tuple) for each in guesses):
        return None
    index = owners.descriptors(b, owner, name)[0].__reduce__()[1][0]
    pointer = owners.pointer(b, owner)
    at = b.binary("mul", b.position(b.const(index), b.load("i64", pointer, "object.size")), 8)
    expected = distinct(part for each in guesses for part in each.part(index))
    return b.stored(lambda _: b.load("ptr", b.offset(pointer, "tuple.items"), at), expected)


def _lies_ready(descriptor: Any) -> bool:
    """A member of a class written in C is seldom a plain pointer."""
    if type(descriptor) is types.MemberDescriptorType:
        return is_mutable(descriptor.__objclass__)
    return type(descriptor) is functools.cached_property


def _may_be_computed(owner: Value, name: str) -> bool:
    """Whether a descriptor or `__getattr__` is likely to give the value."""
    guesses = owners.guesses(owner)
    held = owners.held(owner, name)
    held += [class_lookup(x.example, name) for x in guesses if issubclass(type(x.example), type)]
    return any(
        owners.has_special(each, "__get__") and not _lies_ready(each) for each in held
    ) or any(
        class_lookup(each.cls, "__getattr__") is not MISSING and not issubclass(each.cls, type)
        for each in guesses
    )


@instruction("LOAD_ATTR")
def by_name(b: Builder, owner: Value) -> Value | None:
    """In a module, a class, or an instance's own dict."""
    name, is_instance = b.step.value, is_virtual(owner, "instance")
    if not (type(owner) is Boxed or is_instance):
        return None
    if not all_use(owner, "__getattribute__", *PLAIN, type, list, dict, set, tuple, str, int):
        return None
    guess, expected = owners.guesses(owner)[0], _expected(owner, name)
    if not expected and (not b.profiled or _may_be_computed(owner, name)):
        return None
    if is_often_computed(b):
        return None
    if type(owner) is Boxed:
        routine, pointer = "find_attribute", owner.pointer
    elif classes.place_of(b, guess.cls, name) != ELSEWHERE:
        routine, pointer = "find_in_class", b.object(guess.cls)
    else:
        return None
    b.expected, cache = expected, b.name_cache(name, guess.cls)

    def find() -> Op:
        return b.call(routine, "ptr", cache, pointer, reads=STRUCTURE | named(name))

    is_module = guess.cls is types.ModuleType and guess.example is not MISSING
    if type(owner) is Boxed and is_module and expected:
        b.narrow(owner, guess.cls)
        is_fixed = owner.constant is guess.example and class_lookup(guess.cls, name) is MISSING
        found = is_fixed and b.attempt(namespaces.find, b, name, vars(guess.example))
        return outside(b, found or b.present(find()), guess, "attribute", name, expected[0].example)
    b.rely_on(guess)
    return b.stored(lambda _: b.present(find()), expected)


@instruction("LOAD_ATTR")
def _of_any_class(b: Builder, owner: Value, name: str = "") -> Value | None:
    """Where the profile has always found it stored."""
    name = name or b.step.value
    if type(owner) is not Boxed or not b.profiled or is_often_computed(b):
        return None
    operands = b.name_cache(name, b.site), owner.pointer
    found = b.call("find_attribute", "ptr", *operands, reads=STRUCTURE | named(name))
    return b.stored(lambda _: b.present(found), ())


@instruction("LOAD_ATTR")
def _missing(b: Builder, owner: Value) -> Any:
    """Where the profile has always come to `__getattr__`."""
    name, guesses, script = b.step.value, owners.guesses(owner), b.frame.script
    if type(owner) is not Boxed or len(guesses) != 1 or owners.held(owner, name)[0] is not MISSING:
        return None
    is_usual = script.computes(b.frame.index) >= b.task.runs(script)[b.frame.index] > 0
    if not is_usual or issubclass(cls := guesses[0].cls, (type, types.ModuleType)):
        return None
    operands = b.name_cache(name, cls), owners.pointer(b, owner)
    is_missing = b.call("is_missing", "i64", *operands, reads=STRUCTURE | named(name))
    b.check(b.binary("icmp ne", is_missing, 0), "override")
    return _named(b, owner, calls.special(b, "__getattr__", owner, b.constant(name)))


@instruction("LOAD_ATTR")
def _builtin_field(b: Builder, owner: Value, name: str = "") -> Value | None:
    name = name or b.step.value
    held = owners.held(owner, name)
    if type(owner) is not Boxed or not owners.are_one(held) or not _is_plain_getter(held[0]):
        return None
    owners.check_class(b, owner)
    descriptor = b.object(owners.descriptors(b, owner, name)[0])
    found = b.call("read_field", "ptr", b.run, descriptor, owner.pointer, writes=FRAMES)
    return b.boxed(references.adopt(b, b.present(found, "field")), ())


@instruction("LOAD_ATTR")
def _name_of_class(b: Builder, owner: Value) -> Value | None:
    name, metaclasses = b.step.value, {id(x.cls): x.cls for x in owners.guesses(owner)}.values()
    if name not in ("__name__", "__qualname__") or type(owner) is not Boxed or not metaclasses:
        return None
    if not all(classes.inherits(b, each, type, "__getattribute__", name) for each in metaclasses):
        return None
    if type(owner.constant) is type and not is_mutable(owner.constant):
        return b.constant(sys.intern(getattr(owner.constant, name)))
    pointer = b.narrow_to_any(owner, list(metaclasses))
    descriptor = b.object(class_lookup(type, name))
    found = b.call("read_field", "ptr", b.run, descriptor, pointer, writes=FRAMES)
    return b.boxed(references.adopt(b, b.present(found, "field")), [Guess(str)])


def _is_plain_getter(descriptor: Any) -> bool:
    """Whether it is written in C and runs no Python."""
    if type(descriptor) not in (types.MemberDescriptorType, types.GetSetDescriptorType):
        return False
    cls = descriptor.__objclass__
    if cls is types.MethodType:  # Its `__doc__` asks its function.
        return type(descriptor) is types.MemberDescriptorType
    if cls is BaseException:  # Its traceback and its context may have been put off.
        return descriptor.__name__ not in ("__traceback__", "__context__")
    is_listed = not is_mutable(cls) and (cls.__module__, cls.__name__) in _PLAIN_GETTERS
    return is_listed or (cls is types.FunctionType and descriptor.__name__ in _FUNCTION_TEXTS)


def stored_in(b: Builder, owner: Value, name: str) -> Value | None:
    found: Value | None = b.first_of((_in_place, _tuple_field, _of_any_class), owner, name)
    return found


@instruction("LOAD_METHOD")
def _stored_callable(b: Builder, owner: Value) -> list[Value] | None:
    if not b.profile(int(CALLABLE_FIRST)):  # The call's other slot has always been empty.
        b.profiled = b.profile(int(not CALLABLE_FIRST))
    value = b.first_of((_in_place, _class, _tuple_field, by_name), owner)
    b.profiled = ()
    return methods.call_slots(value) if value else None


@instruction("LOAD_METHOD")
def _computed_callable(b: Builder, owner: Value) -> Any:
    properties = _property, _property_or_missing, _inherited_property
    rules = *properties, _through_descriptor, _stored_or_computed, _missing
    found = b.first_of(rules, owner)
    return found if type(found) is Inline and not found.is_native else None


def text_of(name: Value) -> str:
    text = getattr(name, "constant", None)
    return text if type(text) is str else ""


def _look_up(b: Builder, routine: str, owner: Value, name: Value, default: Value | None) -> Op:
    text = text_of(name)
    if any(type(each) is property for each in (owners.held(owner, text) if text else ())):
        raise Unsupported
    cache = b.name_cache(text, b.site) if text else b.const(0, "ptr")
    pointers = [*boxing.lend(b, owner, name, *filter(None, [default])), b.const(0, "ptr")]
    found = b.call(routine, "ptr", b.run, cache, *pointers[:3], writes=FRAMES)
    return references.adopt(b, b.present(found, "attribute"))


@function(getattr)
def _get_in_place(b: Builder, owner: Value, name: Value, _: Value | None = None, /) -> Any:
    text = text_of(name)
    return b.first_of((_in_place, _builtin_field), owner, text) if text else None


@function(getattr)
def _get_attribute(b: Builder, owner: Value, name: Value, default: Value | None = None, /) -> Value:
    return b.boxed(_look_up(b, "get_attribute", owner, name, default), ())


@instruction("LOAD_ATTR")
def _method_of_any_class(b: Builder, owner: Value) -> Value | None:
    is_method = {each.cls for each in b.profiled} == {types.MethodType}
    if type(owner) is not Boxed or owner.guesses or not is_method:
        return None
    return _get_attribute(b, owner, b.constant(b.step.value))


@function(hasattr)
def _has_attribute(b: Builder, owner: Value, name: Value, /) -> Value:
    found = _look_up(b, "get_attribute_unbound", owner, name, b.constant(containers.ABSENT))
    return b.boolean(b.binary("icmp ne", found, b.object(containers.ABSENT)))
