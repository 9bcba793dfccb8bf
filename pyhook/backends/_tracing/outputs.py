"""Rebuilds a traced result around the tensors of each hit.

Every mutable object that the traced call made is made anew, so that a caller who changes one
result (as decoding changes a key-value cache) never changes the next.
"""

import collections
import enum
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from pyhook.backends._tracing.codegen import FunctionWriter
from pyhook.compiler import Refusal

_IMMUTABLE = frozenset(
    {bool, int, float, complex, str, bytes, range, types.NoneType, types.EllipsisType}
)
_CONTAINERS = (collections.OrderedDict, dict, list, tuple, set, frozenset, object)
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8


def _is_struct_sequence(cls: type) -> bool:
    return cls.__base__ is tuple and "n_sequence_fields" in vars(cls)


def _storage_type(cls: type) -> type | None:
    """The built-in type that holds all of an instance but its attributes, if there is one."""
    base: Any = cls
    while base.__flags__ & _HEAP_TYPE and not base.__flags__ & _IMMUTABLE_TYPE:
        if isinstance(vars(base).get("__new__"), types.BuiltinFunctionType):
            return None  # An extension's class has state of its own.
        base = base.__base__
    return base if base in _CONTAINERS and not hasattr(cls, "__del__") else None


def _items(value: Any, storage: Any) -> list[Any]:
    if issubclass(storage, dict):
        return [part for item in storage.items(value) for part in item]
    return [] if storage is object else list(storage.__iter__(value))


def _slots(value: object) -> Iterator[tuple[types.MemberDescriptorType, object]]:
    for cls in type(value).__mro__:
        if "__slots__" in vars(cls):
            for member in vars(cls).values():
                if isinstance(member, types.MemberDescriptorType):
                    try:
                        yield member, member.__get__(value)
                    except AttributeError:
                        continue  # The slot was never set.


def attributes_of(value: object) -> Any:
    try:
        return object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}


def is_same_leaf(traced: object, real: object, plain_types: tuple[type, ...] = ()) -> bool:
    """For leaves that are not tensors. Those that their `repr` describes must be equal too."""
    is_plain = type(real) in (bool, int, float, complex, str, bytes, *plain_types)
    return type(traced) is type(real) and (not is_plain or repr(traced) == repr(real))


def leaves(result: object, is_leaf: Callable[[object], bool]) -> list[Any]:
    """The values in `result` that are not looked into, in an order that its structure fixes."""
    found: list[Any] = []
    seen: set[int] = set()
    pending = [result]
    while pending:
        value = pending.pop()
        storage = tuple if isinstance(value, tuple) else _storage_type(type(value))
        if is_leaf(value) or storage is None or isinstance(value, enum.Enum):
            found.append(value)
        elif storage is tuple or id(value) not in seen:
            seen.add(id(value))
            slots = [held for _, held in _slots(value)]
            pending += reversed([*_items(value, storage), *attributes_of(value).values(), *slots])
    return found


class ResultWriter:
    """Writes the statements that make a result like the traced one.

    `leaf` gives the expression for a tensor, an outside object or a value of the library's own,
    and None for anything else.
    """

    def __init__(self, body: FunctionWriter, leaf: Callable[[Any], str | None]) -> None:
        self._body = body
        self._leaf = leaf
        self._written: dict[int, str] = {}
        self._under_way: set[int] = set()

    def write(self, value: Any) -> str:
        """An expression for `value`; what it needs first is added to the function."""
        if type(value) in _IMMUTABLE:
            return self._body.constant(value)
        if id(value) not in self._written:
            if id(value) in self._under_way:
                raise Refusal("the result contains itself")
            self._under_way.add(id(value))
            expression = self._leaf(value) or self._build(value)
            self._written[id(value)] = self._body.variable(expression)
        return self._written[id(value)]

    def _joined(self, values: Iterable[Any]) -> str:
        return "".join(f"{self.write(value)}, " for value in values)

    def _display(self, pairs: Iterable[tuple[Any, Any]]) -> str:
        return "{" + "".join(f"{self.write(k)}: {self.write(v)}, " for k, v in pairs) + "}"

    def _build(self, value: Any) -> str:
        cls, constant = type(value), self._body.constant
        if isinstance(value, (type, enum.Enum, types.ModuleType)):
            return constant(value)
        if cls is tuple:
            return f"({self._joined(value)})"
        if cls is list:
            return f"[{self._joined(value)}]"
        if cls is dict:
            return self._display(value.items())
        if cls in (set, frozenset) or _is_struct_sequence(cls):
            return f"{constant(cls)}(({self._joined(value)}))"
        if cls is types.SimpleNamespace:
            return f"{constant(cls)}(**{self._display(vars(value).items())})"
        storage = _storage_type(cls)
        if storage is None or storage in (set, frozenset):
            raise Refusal(f"the result holds a {cls.__qualname__}, which cannot be made anew")
        return self._instance(value, storage)

    def _instance(self, value: Any, storage: Any) -> str:
        """Fills a bare instance directly: its class's own code has already run, in the trace."""
        body, constant = self._body, self._body.constant
        contents = f", ({self._joined(_items(value, tuple))})" if storage is tuple else ""
        name = body.variable(f"{constant(storage.__new__)}({constant(type(value))}{contents})")
        if storage is list:
            body.add(f"list.extend({name}, ({self._joined(_items(value, list))}))")
        elif issubclass(storage, dict):
            store = constant(storage.__setitem__)
            for key, item in storage.items(value):
                body.add(f"{store}({name}, {self.write(key)}, {self.write(item)})")
        if attributes := attributes_of(value):
            display = self._display(attributes.items())
            body.add(f"{constant(object.__setattr__)}({name}, '__dict__', {display})")
        for member, held in _slots(value):
            body.add(f"{constant(member)}.__set__({name}, {self.write(held)})")
        return name
