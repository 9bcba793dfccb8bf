"""How the instances of each class are guarded."""

from __future__ import annotations

import _thread
import collections
import functools
import gc
import types
from typing import Any, NamedTuple

from pyhook import _core

from . import objects
from .rules import Kind, Library, RuleBook

IDENTITIES = (
    type, types.FunctionType, types.ModuleType, types.BuiltinFunctionType, types.CodeType,
    types.MethodWrapperType, types.GetSetDescriptorType, types.MemberDescriptorType,
    types.MappingProxyType, property, staticmethod, classmethod, _core.Dispatcher,
    _core.BoundDispatcher, *objects.C_METHODS,
)  # fmt: skip
# What these hold is guarded along with them.
PARTS: dict[int, tuple[str, ...]] = {
    id(types.MethodType): ("__func__", "__self__"),
    id(functools.partial): ("func", "args", "keywords"),
    id(slice): ("start", "stop", "step"),
}
# What these hold cannot change, so their identity vouches for it.
FIXED_PARTS: dict[int, tuple[str, ...]] = {
    id(property): ("fget", "fset", "fdel"),
    id(staticmethod): ("__func__",),
    id(classmethod): ("__func__",),
    id(types.BuiltinFunctionType): ("__self__",),
    id(types.MethodWrapperType): ("__self__",),
}
_CONTAINERS = frozenset(
    map(id, (list, dict, collections.OrderedDict, collections.defaultdict, set, frozenset))
)
_ATTRIBUTES_ONLY = frozenset(map(id, (object, types.SimpleNamespace, _thread._local)))


class Sort(NamedTuple):
    cls: type
    base: Any  # the class written in C that lays its instances out
    mutable: bool  # the class can be changed
    library: Library | None  # set for tensors
    is_value: bool
    by_identity: bool
    is_container: bool
    is_hidden: bool  # instances have state that no guard can see
    is_read_whole: bool  # its methods are not followed, so they may read any attribute
    is_wrapper: bool


def sort_of(cls: type, rules: RuleBook) -> Sort:
    classes = objects.mro(cls)
    ids = list(map(id, classes))
    base = objects.native_base(cls)
    library = next(filter(None, map(rules.tensor_types.get, ids)), None)
    holds_value = id(base) in objects.SCALAR_TYPES or not rules.value_types.isdisjoint(ids)
    is_value = holds_value and not _core.is_python_class(cls)
    by_identity = (
        issubclass(cls, IDENTITIES)
        or not rules.by_identity.isdisjoint(ids)
        or (holds_value and not is_value)
        or objects.is_cython_function(cls)
    )
    is_container = id(base) in _CONTAINERS or issubclass(base, tuple)
    is_plain = id(base) in _ATTRIBUTES_ONLY
    is_known = is_plain or is_container or is_value or by_identity or id(base) in PARTS
    is_trusted = is_plain and any(
        rules.find(each)[0].kind is Kind.PURE for each in classes if _core.is_python_class(each)
    )
    return Sort(
        cls,
        base,
        objects.is_mutable_class(cls),
        library,
        is_value,
        by_identity,
        is_container,
        is_hidden=not is_known and library is None,
        is_read_whole=is_trusted or base is types.SimpleNamespace,
        is_wrapper=id(cls) in rules.wrappers,
    )


def parts_of(holder: Any, sort: Sort) -> list[Any]:
    """What a method, partial, property or other wrapper holds."""
    if issubclass(sort.base, _core.Dispatcher):
        return [holder._function]
    if issubclass(sort.base, _core.BoundDispatcher):
        return [holder.__wrapped__]
    if sort.base is types.MappingProxyType:
        return [objects.unproxied(holder)]
    if sort.is_wrapper:
        return [each for each in gc.get_referents(holder) if type(each) is types.FunctionType]
    names = PARTS.get(id(sort.base)) or FIXED_PARTS.get(id(sort.base), ())
    return [objects.namespace(sort.base)[name].__get__(holder) for name in names]
