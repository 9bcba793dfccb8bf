"""Guards on each step of Python's attribute lookup, taken without running the program's code."""

from __future__ import annotations

import _thread
import gc
import types
from typing import Any, NamedTuple

from pyhook import _core
from pyhook import guards as g
from pyhook.guards._lookups import MISSING, CallExpr, OwnAttributeExpr, class_lookup, own_attribute

from . import contents, objects
from .ledger import Ledger
from .objects import is_a
from .sources import Source

# These lead to outside state by a way that cannot be guarded.
BACK_DOORS = frozenset(
    {"__globals__", "__builtins__", "__closure__", "cell_contents", "__subclasses__"}
    | {"f_globals", "f_locals", "f_builtins", "f_back"}
)
_FORWARDING_VALUES = (types.GenericAlias, types.UnionType)


class Lookup(NamedTuple):
    """What reading an attribute gives, as far as that is known without running code."""

    value: Any = MISSING  # MISSING if there is none, or if code computes it
    runs: tuple[Any, ...] = ()  # what is called with the owner, now or as its bound method
    is_called: bool = False  # `runs` are called by the lookup itself


def read(ledger: Ledger, owner: Any, name: str) -> Lookup:
    """Guards `owner.name`."""
    cls = type(owner)
    getter = ledger.class_attribute(cls, "__getattribute__")
    if type(getter) is types.WrapperDescriptorType:
        lookup = read_natively(ledger, getter.__objclass__, owner, name)
    else:
        lookup = Lookup(runs=(getter,), is_called=True)
    if lookup.is_called or (lookup.value is MISSING and not lookup.runs):
        fallback = ledger.class_attribute(cls, "__getattr__")
        if fallback is not MISSING:
            return Lookup(runs=(*lookup.runs, fallback), is_called=True)
    return lookup


def read_natively(ledger: Ledger, implementer: type, owner: Any, name: str) -> Lookup:
    """Guards `implementer.__getattribute__(owner, name)`, where that is written in C."""
    if name in BACK_DOORS:
        ledger.doubt(f"reads {name}, which leads to state that cannot be guarded")
        return Lookup()
    if implementer is type:
        return _read_of_class(ledger, owner, name)
    if implementer is super:
        return read_inherited(ledger, owner.__thisclass__, owner.__self__, name)
    if implementer is types.MethodType and class_lookup(implementer, name) is MISSING:
        return read(ledger, owner.__func__, name)
    if implementer is types.ModuleType:
        lookup = _read_of_instance(ledger, owner, name)
        if lookup.value is MISSING and not lookup.runs:
            fallback = read_own(ledger, owner, "__getattr__")
            return lookup if fallback is MISSING else Lookup(runs=(fallback,), is_called=True)
        return lookup
    if implementer is _thread._local and name == "__dict__":
        source = ledger.source_of(owner)
        return Lookup(thread_dict(ledger, source) if source else MISSING)
    if implementer in (types.MethodType, _thread._local) or _core.has_generic_attributes(
        implementer
    ):
        return _read_of_instance(ledger, owner, name)
    if not (ledger.is_value(owner) or is_a(owner, _FORWARDING_VALUES)):
        if is_a(owner, type):  # a metaclass from an extension module
            return _read_of_class(ledger, owner, name)
        ledger.doubt(f"reads .{name} of a {objects.class_name(type(owner))}, which C code computes")
    return Lookup()


def thread_attributes(local: object) -> dict[str, object]:
    attributes: dict[str, object] = _thread._local.__getattribute__(local, "__dict__")  # type: ignore[arg-type]
    return attributes


def thread_dict(ledger: Ledger, source: Source) -> dict[str, object]:
    """The current thread's attributes of a `threading.local`."""
    attributes = thread_attributes(source.value)
    if (step := ("other", "__dict__")) not in source.children:
        expr = CallExpr(thread_attributes, source.expr)
        expr.label = label = f"{source.label}.__dict__"
        ledger.adopt(attributes, source.child(step, expr, label))
    return attributes


def read_own(ledger: Ledger, owner: object, name: str) -> Any:
    """The entry in the instance's or module's own dict, or MISSING."""
    source = ledger.source_of(owner)
    if source is not None and is_a(owner, _thread._local):
        return contents.read_key(ledger, thread_dict(ledger, source), name)
    if not objects.has_instance_dict(type(owner)):
        return MISSING
    value = own_attribute(owner, name)
    step = ("attribute", name)
    if (
        source is not None
        and step not in source.children
        and (id(objects.storage_of(owner)), name) not in ledger.written
    ):
        expr = OwnAttributeExpr(source.expr, name)
        ledger.adopt(value, source.child(step, expr, f"{source.label}.{name}"))
    return value


def is_data_descriptor(ledger: Ledger, found: object) -> bool:
    cls = type(found)
    return found is not MISSING and (
        ledger.class_attribute(cls, "__set__") is not MISSING
        or ledger.class_attribute(cls, "__delete__") is not MISSING
    )


def _read_of_instance(ledger: Ledger, owner: Any, name: str) -> Lookup:
    cls = type(owner)
    found = class_lookup(cls, name)
    # A tensor's methods are not expected to be patched on one tensor, and checking costs each hit.
    is_tensor_method = ledger.sort(cls).library is not None and callable(found)
    if not is_tensor_method and not is_data_descriptor(ledger, found):
        own = read_own(ledger, owner, name)
        if own is not MISSING:
            guard_no_data_descriptor(ledger, cls, name)
            return Lookup(own)
    return _bind(ledger, ledger.class_attribute(cls, name), owner, name)


def guard_no_data_descriptor(ledger: Ledger, cls: type, name: str) -> None:
    """The class's entry is hidden by the instance's, so only its kind matters."""
    found = class_lookup(cls, name)
    if found is MISSING:
        ledger.class_attribute(cls, name)
    elif ledger.sort(cls).mutable and (id(cls), name) not in ledger.written:
        source = ledger.class_source(cls, name)
        if not source.is_read and source.first_time("type"):
            ledger.require(g.TypeMatchGuard(type(found)), source.expr)


def _read_of_class(ledger: Ledger, cls: type, name: str) -> Lookup:
    in_metaclass = ledger.class_attribute(type(cls), name)
    if not is_data_descriptor(ledger, in_metaclass):
        found = ledger.class_attribute(cls, name)
        if found is not MISSING:
            return _bind(ledger, found, None, name)
    return _bind(ledger, in_metaclass, cls, name)


def read_inherited(ledger: Ledger, after: type, owner: Any, name: str) -> Lookup:
    """Guards `super(after, owner).name`."""
    of_class = is_a(owner, type) and any(each is after for each in objects.mro(owner))
    ledger.guard_bases(owner if of_class else type(owner))
    classes = iter(objects.mro(owner if of_class else type(owner)))
    any(each is after for each in classes)
    for cls in classes:
        found = ledger.class_attribute(cls, name)
        if name in objects.namespace(cls):
            return _bind(ledger, found, None if of_class else owner, name)
    return Lookup()


def _bind(ledger: Ledger, found: Any, instance: Any, name: str) -> Lookup:
    """Applies the descriptor protocol. `instance` is None for a read from the class."""
    cls = type(found)
    getter = MISSING if found is MISSING else ledger.class_attribute(cls, "__get__")
    if getter is MISSING:
        return Lookup(found)
    if type(getter) is not types.WrapperDescriptorType:
        return Lookup(runs=(found, getter), is_called=True)
    implementer = getter.__objclass__
    if implementer is staticmethod or implementer is classmethod:
        function = objects.namespace(implementer)["__func__"].__get__(found)
        return Lookup(function) if implementer is staticmethod else Lookup(runs=(found, function))
    if instance is None:
        return Lookup(found)
    if implementer is property:
        return Lookup(runs=(property.__dict__["fget"].__get__(found),), is_called=True)
    if is_data_descriptor(ledger, found):
        return Lookup(read_field(ledger, found, instance, name))
    return Lookup(runs=(found,))


def field_value(descriptor: Any, owner: object) -> Any:
    try:
        return descriptor.__get__(owner, type(owner))
    except AttributeError:
        return MISSING


def class_dict(cls: type) -> object:
    return gc.get_referents(objects.namespace(cls))[0]


def read_field(ledger: Ledger, descriptor: Any, owner: Any, name: str) -> Any:
    """Guards a slot, or an attribute that a getter written in C gives."""
    if name == "__class__":
        return type(owner)
    source = ledger.source_of(owner)
    sort = ledger.sort(type(owner))
    is_stored = type(descriptor) is types.MemberDescriptorType or name == "__dict__"
    if source is None or (sort.library and not is_stored) or (id(owner), name) in ledger.written:
        return MISSING
    if sort.is_hidden and not is_stored:
        ledger.doubt(f"reads {source.label}.{name}, which C code computes")
        return MISSING
    if is_a(owner, type) and name == "__dict__":
        ledger.trust(class_dict(owner), f"{source.label}.__dict__")
        return objects.namespace(owner)
    if is_a(owner, type) and not ledger.sort(owner).mutable:
        return field_value(descriptor, owner)
    if type(descriptor).__name__ == "_tuplegetter":
        return contents.read_index(ledger, owner, descriptor.__reduce__()[1][0])
    if name == "__doc__" and is_a(owner, type):  # the getter would call a descriptor
        return ledger.class_attribute(owner, name)
    if name == "__annotations__":  # may be computed by the program's code on first use
        ledger.doubt(f"reads {source.label}.__annotations__")
        return MISSING
    value = field_value(descriptor, owner)
    if (step := ("attribute", name)) in source.children:
        return value
    label = f"{source.label}.{name}"
    if not ledger.is_value(value) and value is not field_value(descriptor, owner):
        ledger.doubt(f"reads {label}, which C code makes afresh from hidden state")
        return MISSING
    getter = class_lookup(type(owner), "__getattribute__")
    ordinary = type(getter) is types.WrapperDescriptorType
    expr: g.ExprNodeBase
    if value is not MISSING and ordinary and class_lookup(type(owner), name) is descriptor:
        expr = g.AttributeExprNode(source.expr, name)
    else:
        expr = CallExpr(field_value, g.ConstantExprNode(descriptor), source.expr)
        expr.label = label
    ledger.adopt(value, source.child(step, expr, label))
    return value


def read_all(ledger: Ledger, owner: Any) -> list[object]:
    """Guards every attribute that an instance of a Python class stores, and gives the values."""
    is_outside = ledger.source_of(owner) is not None
    if not is_outside:
        return [each for each in gc.get_referents(owner) if each is not type(owner)]
    return [
        read_field(ledger, descriptor, owner, name)
        for cls in objects.mro(type(owner))
        if _core.is_python_class(cls) or cls is types.SimpleNamespace
        for name, descriptor in objects.namespace(cls).items()
        if name == "__dict__" or type(descriptor) is types.MemberDescriptorType
    ]
