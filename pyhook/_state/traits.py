"""How the instances of each class are guarded."""

import _thread
import collections
import functools
import gc
import types
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from pyhook import _core
from pyhook._state import objects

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


@dataclass(frozen=True, eq=False)
class LibraryTraits:
    """How one package's values are guarded. A type matches a class that has it in its MRO."""

    name: str
    tensor_types: tuple[type, ...] = ()
    value_types: tuple[type, ...] = ()  # immutable, and guarded by value
    by_identity: tuple[type, ...] = ()  # guarded by identity, and not by type alone
    sealed: tuple[type, ...] = ()  # Nothing inside is the program's, so none is looked into.
    compares_ids: tuple[str, ...] = ()  # modules that take an `id` only to tell objects apart
    metadata: frozenset[str] = frozenset()  # tensor attributes that TensorMatchGuard covers
    unguardable: frozenset[str] = frozenset()  # tensor attributes that no snapshot covers
    traced: frozenset[str] = frozenset()  # tensor attributes whose writes a trace answers for
    modes: tuple[Callable[[], object], ...] = ()  # settings that change what operations give
    contents: Callable[[Any], Any] | None = None  # a tensor's data as a NumPy array
    wrappers: tuple[type, ...] = ()  # callables written in C that may hold a Python function
    scalar_types: tuple[type, ...] = ()  # values whose operators read the settings
    # Given the analysis, a label, guard and expression for each setting as it was on entry.
    settings: Callable[[Any], Iterable[tuple[str, Any, Any]]] | None = None
    # Why a pure function may read more if given these values: one call's, or else a whole scan's.
    hidden_input: Callable[[list[Any], bool], str | None] | None = None


class KnownTypes:
    """The traits of the libraries that are loaded, merged."""

    def __init__(self, libraries: Sequence[LibraryTraits]) -> None:
        self.libraries = libraries
        self.tensor_types = {id(cls): one for one in libraries for cls in one.tensor_types}
        self.value_types = {id(cls) for one in libraries for cls in one.value_types}
        self.wrappers = {id(cls) for one in libraries for cls in one.wrappers}
        self.sealed = {id(cls) for one in libraries for cls in one.sealed}
        self.by_identity = {id(cls) for one in libraries for cls in one.by_identity}

    def is_unfollowed(self, cls: type) -> bool:
        """Whether its methods are not followed, so that they may read any attribute."""
        return False


class ClassTraits(NamedTuple):
    cls: type
    base: Any  # the class written in C that lays its instances out
    mutable: bool  # The class can be changed.
    library: LibraryTraits | None  # set for tensors
    is_value: bool
    by_identity: bool
    is_container: bool
    is_hidden: bool  # Instances have state that no guard can see.
    is_read_whole: bool  # Its methods are not followed, so they may read any attribute.
    is_wrapper: bool


def traits_of(cls: type, known: KnownTypes) -> ClassTraits:
    classes = objects.mro(cls)
    ids = list(map(id, classes))
    base = objects.native_base(cls)
    library = next(filter(None, map(known.tensor_types.get, ids)), None)
    holds_value = id(base) in objects.SCALAR_TYPES or not known.value_types.isdisjoint(ids)
    is_value = holds_value and not _core.is_python_class(cls)
    by_identity = (
        issubclass(cls, IDENTITIES)
        or not known.by_identity.isdisjoint(ids)
        or (holds_value and not is_value)
        or objects.is_cython_function(cls)
    )
    is_container = id(base) in _CONTAINERS or issubclass(base, tuple)
    is_plain = id(base) in _ATTRIBUTES_ONLY
    is_known = is_plain or is_container or is_value or by_identity or id(base) in PARTS
    is_trusted = is_plain and any(
        known.is_unfollowed(each) for each in classes if _core.is_python_class(each)
    )
    return ClassTraits(
        cls,
        base,
        objects.is_mutable_class(cls),
        library,
        is_value,
        by_identity,
        is_container,
        is_hidden=not is_known and library is None,
        is_read_whole=is_trusted or base is types.SimpleNamespace,
        is_wrapper=id(cls) in known.wrappers,
    )


def parts_of(holder: Any, traits: ClassTraits) -> list[Any]:
    """What a method, partial, property or other wrapper holds."""
    if issubclass(traits.base, _core.Dispatcher):
        return [holder._function]
    if issubclass(traits.base, _core.BoundDispatcher):
        return [holder.__wrapped__]
    if traits.base is types.MappingProxyType:
        return [objects.unproxied(holder)]
    if traits.is_wrapper:
        return [each for each in gc.get_referents(holder) if type(each) is types.FunctionType]
    names = PARTS.get(id(traits.base)) or FIXED_PARTS.get(id(traits.base), ())
    return [objects.namespace(traits.base)[name].__get__(holder) for name in names]
