"""Guards on each step of Python's attribute lookup, taken without running the program's code."""

import _thread
import gc
import types
from typing import Any, NamedTuple

from pyhook import _core
from pyhook import guards as g
from pyhook._state import contents, objects
from pyhook._state.builder import GuardBuilder
from pyhook._state.effects import EffectKind
from pyhook._state.objects import is_a
from pyhook._state.paths import Place, Step
from pyhook.guards._lookups import MISSING, CallExpr, class_lookup, own_attribute

# These lead to outside state by a way that cannot be guarded.
BACK_DOORS = frozenset(
    {"__globals__", "__builtins__", "__closure__", "cell_contents", "__subclasses__"}
    | {"f_globals", "f_locals", "f_builtins", "f_back"}
)
ALL_ATTRIBUTES = "*"  # It is among the written names once the call has changed `__dict__` itself.
_ANNOTATES_LAZILY = hasattr(types.FunctionType, "__annotate__")
_FIELDS = (types.MemberDescriptorType, types.GetSetDescriptorType)
_FORWARDING_VALUES = (types.GenericAlias, types.UnionType)


class Lookup(NamedTuple):
    """What reading an attribute gives, as far as that is known without running code."""

    value: Any = MISSING  # MISSING if there is none, or if code computes it
    runs: tuple[Any, ...] = ()  # what is called with the owner, now or as its bound method
    is_called: bool = False  # `runs` are called by the lookup itself
    stored: tuple[Any, Step] | None = None  # who holds the value or the descriptor, and how


def read(builder: GuardBuilder, owner: Any, name: str) -> Lookup:
    """Guards `owner.name`."""
    cls = type(owner)
    getter = builder.class_attribute(cls, "__getattribute__")
    if type(getter) is types.WrapperDescriptorType:
        lookup = read_natively(builder, getter.__objclass__, owner, name)
    else:
        lookup = Lookup(runs=(getter,), is_called=True)
    if lookup.is_called or (lookup.value is MISSING and not lookup.runs):
        fallback = builder.class_attribute(cls, "__getattr__")
        if fallback is not MISSING:
            return Lookup(runs=(*lookup.runs, fallback), is_called=True)
    return lookup


def read_natively(builder: GuardBuilder, implementer: type, owner: Any, name: str) -> Lookup:
    """Guards `implementer.__getattribute__(owner, name)`, where that is written in C."""
    if name in BACK_DOORS:
        builder.add_effect(EffectKind.READ, name, "leads to state that cannot be guarded")
        return Lookup()
    if implementer is type:
        return _read_of_class(builder, owner, name)
    if implementer is super:
        return read_inherited(builder, owner.__thisclass__, owner.__self__, name)
    if implementer is types.MethodType and class_lookup(implementer, name) is MISSING:
        return read(builder, owner.__func__, name)
    if implementer is types.ModuleType:
        lookup = _read_of_instance(builder, owner, name)
        if lookup.value is MISSING and not lookup.runs:
            fallback = read_own(builder, owner, "__getattr__")
            return lookup if fallback is MISSING else Lookup(runs=(fallback,), is_called=True)
        return lookup
    if implementer is _thread._local and name == "__dict__":
        place = builder.place_of(owner)
        return Lookup(thread_dict(builder, place) if place else MISSING)
    is_generic = implementer in (types.MethodType, _thread._local)
    if is_generic or _core.has_generic_attributes(implementer):
        return _read_of_instance(builder, owner, name)
    if not (builder.is_value(owner) or is_a(owner, _FORWARDING_VALUES)):
        if is_a(owner, type):  # Its metaclass is from an extension module.
            return _read_of_class(builder, owner, name)
        subject = f".{name} of a {objects.class_name(type(owner))}"
        builder.add_effect(EffectKind.READ, subject, "C code computes")
    return Lookup()


def thread_dict(builder: GuardBuilder, place: Place) -> dict[str, object]:
    """The current thread's attributes of a `threading.local`."""
    read = _thread._local.__getattribute__
    attributes: dict[str, object] = read(place.value, "__dict__")
    if ("computed", "__dict__") not in place.children:
        expr = CallExpr(read, place.expr, g.ConstantExprNode("__dict__"))
        builder.track(attributes, place.at("computed", "__dict__", expr))
    return attributes


def read_own(builder: GuardBuilder, owner: object, name: str) -> Any:
    """The entry in the instance's or module's own dict, or MISSING."""
    place = builder.place_of(owner)
    if place is not None and is_a(owner, _thread._local):
        return contents.read_key(builder, thread_dict(builder, place), name)
    if not objects.has_instance_dict(type(owner)):
        return MISSING
    value = own_attribute(owner, name)
    slots = ((id(objects.storage_of(owner)), each) for each in (name, ALL_ATTRIBUTES))
    if place is not None and builder.written.isdisjoint(slots):
        builder.track(value, place.at("attribute", name))
    return value


def is_data_descriptor(builder: GuardBuilder, found: object) -> bool:
    cls = type(found)
    return found is not MISSING and (
        builder.class_attribute(cls, "__set__") is not MISSING
        or builder.class_attribute(cls, "__delete__") is not MISSING
    )


def _read_of_instance(builder: GuardBuilder, owner: Any, name: str) -> Lookup:
    cls = type(owner)
    if not is_data_descriptor(builder, class_lookup(cls, name)):
        own = read_own(builder, owner, name)
        if own is not MISSING:
            guard_no_data_descriptor(builder, cls, name)
            return Lookup(own, stored=(owner, Step("attribute", name)))
    return _bind(builder, cls, owner, name)


def guard_no_data_descriptor(builder: GuardBuilder, cls: type, name: str) -> None:
    """The class's entry is hidden by the instance's, so only its type matters."""
    found = class_lookup(cls, name)
    if found is MISSING:
        builder.class_attribute(cls, name)
    elif builder.traits(cls).mutable and (id(cls), name) not in builder.written:
        place = builder.track_constant(cls).at("class attribute", name)
        if not place.is_read and place.first_time("type"):
            builder.require(g.TypeMatchGuard(type(found)), place.expr)


def _read_of_class(builder: GuardBuilder, cls: type, name: str) -> Lookup:
    in_metaclass = builder.class_attribute(type(cls), name)
    is_shadowed = is_data_descriptor(builder, in_metaclass)
    if not is_shadowed and builder.class_attribute(cls, name) is not MISSING:
        return _bind(builder, cls, None, name)
    return _bind(builder, type(cls), cls, name)


def read_inherited(builder: GuardBuilder, after: type, owner: Any, name: str) -> Lookup:
    """Guards `super(after, owner).name`."""
    of_class = is_a(owner, type) and any(each is after for each in objects.mro(owner))
    builder.guard_bases(owner if of_class else type(owner))
    classes = iter(objects.mro(owner if of_class else type(owner)))
    any(each is after for each in classes)
    for cls in classes:
        builder.class_attribute(cls, name)
        if name in objects.namespace(cls):
            return _bind(builder, cls, None if of_class else owner, name)
    return Lookup()


def _bind(builder: GuardBuilder, holder: type, instance: Any, name: str) -> Lookup:
    """Applies the descriptor protocol. `instance` is None for a read from the class."""
    lookup = _get(builder, builder.class_attribute(holder, name), instance, name)
    return lookup._replace(stored=lookup.stored or (holder, Step("class attribute", name)))


def _get(builder: GuardBuilder, found: Any, instance: Any, name: str) -> Lookup:
    cls = type(found)
    getter = MISSING if found is MISSING else builder.class_attribute(cls, "__get__")
    if getter is MISSING:
        return Lookup(found)
    if type(getter) is not types.WrapperDescriptorType:
        return Lookup(runs=(found, getter), is_called=True)
    implementer = getter.__objclass__
    if implementer is staticmethod or implementer is classmethod:
        function = objects.namespace(implementer)["__func__"].__get__(found)
        if implementer is classmethod:
            return Lookup(runs=(found, function))
        return Lookup(function, stored=(found, Step("field", "__func__")))
    if instance is None:
        return Lookup(found)
    if implementer is property:
        return Lookup(runs=(property.__dict__["fget"].__get__(found),), is_called=True)
    if is_data_descriptor(builder, found):
        value = read_field(builder, found, instance, name)
        return Lookup(value, stored=(instance, Step("field", name)))
    return Lookup(runs=(found,))


def field_value(descriptor: Any, owner: object) -> Any:
    try:
        return descriptor.__get__(owner, type(owner))
    except AttributeError:
        return MISSING


def class_dict(cls: type) -> object:
    return gc.get_referents(objects.namespace(cls))[0]


def read_field(builder: GuardBuilder, descriptor: Any, owner: Any, name: str) -> Any:
    """Guards a slot, or an attribute that a getter written in C gives."""
    if name == "__class__":
        return type(owner)
    place = builder.place_of(owner)
    traits = builder.traits(type(owner))
    is_stored = type(descriptor) is types.MemberDescriptorType or name == "__dict__"
    if place is None or (traits.library and not is_stored) or (id(owner), name) in builder.written:
        return MISSING
    if traits.is_hidden and not is_stored:
        builder.add_effect(EffectKind.READ, f"{place.label}.{name}", "C code computes")
        return MISSING
    if is_a(owner, type) and name == "__dict__":
        builder.track_constant(class_dict(owner), f"{place.label}.__dict__")
        return objects.namespace(owner)
    if is_a(owner, type) and not builder.traits(owner).mutable:
        return field_value(descriptor, owner)
    if type(descriptor).__name__ == "_tuplegetter":
        return contents.read_index(builder, owner, descriptor.__reduce__()[1][0])
    if name == "__doc__" and is_a(owner, type):  # The getter would call a descriptor.
        return builder.class_attribute(owner, name)
    is_lazy = type(owner) is not types.FunctionType or _ANNOTATES_LAZILY
    if name == "__annotations__" and is_lazy:  # The program's code may compute it on first use.
        builder.add_effect(EffectKind.READ, f"{place.label}.__annotations__")
        return MISSING
    value = field_value(descriptor, owner)
    if type(owner) is types.CodeType and name == "co_varnames" and place.pinned:
        return value  # It never changes, and each read would make a new tuple.
    if name == "__dict__":
        builder.dict_owners[id(value)] = place
    if ("field", name) in place.children:
        return value
    label = f"{place.label}.{name}"
    if not builder.is_value(value) and value is not field_value(descriptor, owner):
        builder.add_effect(EffectKind.READ, label, "C code makes afresh from hidden state")
        return MISSING
    getter = class_lookup(type(owner), "__getattribute__")
    ordinary = type(getter) is types.WrapperDescriptorType
    expr = None
    if value is MISSING or not ordinary or class_lookup(type(owner), name) is not descriptor:
        # Stamps can vouch for the descriptor's own getter, which raises if there is no value.
        is_plain = value is not MISSING and type(descriptor) in _FIELDS
        read = type(descriptor).__get__ if is_plain else field_value
        expr = CallExpr(read, g.ConstantExprNode(descriptor), place.expr)
    builder.track(value, place.at("field", name, expr))
    return value


def read_all(builder: GuardBuilder, owner: Any) -> list[object]:
    """Guards every attribute that an instance of a Python class stores, and gives the values."""
    if builder.place_of(owner) is None:
        return [each for each in gc.get_referents(owner) if each is not type(owner)]
    return [
        read_field(builder, descriptor, owner, name)
        for cls in objects.mro(type(owner))
        if _core.is_python_class(cls) or cls is types.SimpleNamespace
        for name, descriptor in objects.namespace(cls).copy().items()
        if name == "__dict__" or type(descriptor) is types.MemberDescriptorType
    ]
