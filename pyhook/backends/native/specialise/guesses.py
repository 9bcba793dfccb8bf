"""What an object is expected to be. Compiled code checks each guess that it uses."""

from __future__ import annotations

import array
import collections
import contextlib
import enum
import functools
import gc
import itertools
import operator
import threading
import types
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

from pyhook.compiler import MISSING, class_lookup, own_attribute, unwrap

from .._runtime import generator_state, needs_stand_in, storage_of
from ..frontend.adaptors import ADAPTORS
from ..ir.types import layout_of, number_type, numpy

ITEMS = ...  # the key of a list's items, a cell's contents and an iterator's sequence
VALUES = None  # the key of a dict's values; its ITEMS are its keys
FUNCTION = "<function>"  # the key of what has made a generator, or of what a `map` calls
SOURCE, SECOND = "<source>", "<second>"  # the keys of the iterators in a `map`, `filter` or `zip`
MAX_GUESSES = 6
HEAP_TYPE, IMMUTABLE_TYPE = 1 << 9, 1 << 8
MAX_TUPLE = 32
_MAX_DEPTH = 5
_SAMPLES = 8
_compile = threading.local()
_MAX_METHODS = 40
_MAX_KEYWORDS = 8
LIST_ITERATOR, TUPLE_ITERATOR, RANGE_ITERATOR = (type(iter(x)) for x in ([0], (0,), range(0)))
REVERSE_ITERATOR = type(reversed([0]))
SEQUENCE_ITERATOR = type(iter(type("Indexed", (), {"__getitem__": len})()))
TEXT_ITERATORS = tuple(type(iter(x)) for x in ("a", "é", b"a", bytearray(1)))
CACHED = type(functools.cache(len))
NAMED_TYPES = (
    type, types.ModuleType, types.BuiltinFunctionType, types.MethodDescriptorType,
    types.WrapperDescriptorType,
)  # fmt: skip
_GENERATORS = ("random", "numpy.random.mtrand", "numpy.random._generator")


class Storage(enum.IntEnum):
    """Of an instance's attributes. Code for a later one takes the earlier ones too."""

    INLINE = 0
    SHARED_DICT = 1  # one that shares the class's names, as after `vars`
    OWN_DICT = 2


class Guess:
    """It may refer to the example that it was made from, but only while a compile lasts."""

    __slots__ = ("cls", "detail", "example", "keys", "length", "parts", "place", "shape")

    def __init__(self, cls: Any, detail: Hashable = None, example: Any = MISSING) -> None:
        self.cls = cls
        # An array's number type, rank and density; a type code; a tuple's length; a function's
        # or a generator's code; a method wrapper's name; the identity of a module, class or library
        # function; an `itemgetter`'s count; an instance's storage; or whether
        # an iterator of `itertools` needs a stand-in.
        self.detail: Any = detail
        self.example = example
        self.parts: dict[Any, tuple[Guess, ...]] = {}
        self.shape: tuple[int, ...] = ()  # of an array, if it has been seen
        self.length: int | None = None  # of a list, when it was seen
        self.keys: tuple[str, ...] | None = ()  # of a dict of keywords; None if they vary
        self.place: Any = None  # where a guard can find the example

    @property
    def key(self) -> Hashable:
        is_code = type(self.detail) is types.CodeType
        return id(self.cls), id(self.detail) if is_code else self.detail

    def part(self, key: Any) -> tuple[Guess, ...]:
        """For an index, an attribute's name, or ITEMS."""
        if key not in self.parts and self.example is not MISSING:
            self.parts[key] = distinct(map(guess_of, _read(self.example, key)))
        return self.parts.get(key, ())

    def detached(self, names: Iterable[str] | None = None, depth: int = 0) -> Guess:
        """One that keeps no data alive, and still knows the items and these attributes."""
        is_function = self.cls is types.FunctionType
        is_kept = is_named(self.example) or is_function
        copy = Guess(self.cls, self.detail, self.example if is_kept else MISSING)
        copy.shape, copy.keys, copy.length = self.shape, self.keys, self.length
        is_hollow = is_function and self.example is not MISSING and not is_permanent(self.example)
        if is_hollow:
            copy.example = _hollow(self.example)
        compared = _names_in_comparisons(self.cls) if depth < _MAX_DEPTH - 1 else set()
        is_deep = depth >= (_MAX_DEPTH if names is not None else 2)
        if (is_deep and not compared) or number_type(self.cls):
            return copy
        keys: Any = [ITEMS, *(range(self.detail or 0) if self.cls is tuple else ())]
        if compared and issubclass(self.cls, tuple) and self.example is not MISSING:
            keys += range(min(tuple.__len__(self.example), MAX_TUPLE))
        keys += [VALUES] * issubclass(self.cls, dict) + ["__wrapped__", VALUES] * (
            self.cls is CACHED
        )
        if is_hollow:
            keys = _FIELDS[self.cls]
        elif is_kept:
            return copy
        elif names is not None and depth < 2 and (self.cls.__dictoffset__ or is_mutable(self.cls)):
            keys += {*names, *_names_in_methods(self.cls)}
        for key in [*keys, *compared, *_FIELDS.get(self.cls, ())]:
            copy.parts[key] = tuple(each.detached(names, depth + 1) for each in self.part(key))
        return copy


WIDE = Guess(object)  # an integer that is too large to unbox


def is_mutable(cls: type) -> bool:
    return cls.__flags__ & (HEAP_TYPE | IMMUTABLE_TYPE) == HEAP_TYPE


def may_be_swapped(cls: type) -> bool:
    """Whether an instance's `__class__` can be assigned."""
    return is_mutable(cls) or cls is types.ModuleType


def is_permanent(function: types.FunctionType) -> bool:
    """Whether it is likely to be the only function of its code, and to hold no data."""
    code = function.__code__
    is_nested = "<locals>" in code.co_qualname or code.co_name.startswith("<")
    return not is_nested and code.co_freevars in ((), ("__class__",))


def _hollow(function: types.FunctionType) -> types.FunctionType:
    """The same code and globals, with no defaults and with empty cells."""
    cells = tuple(types.CellType() for _ in function.__code__.co_freevars)
    return types.FunctionType(function.__code__, function.__globals__, closure=cells)


def _names_in_methods(cls: type) -> set[str]:
    members = (member for base in cls.__mro__[:-1] for member in list(vars(base).values()))
    codes = [each.__code__ for each in members if type(each) is types.FunctionType]
    return {name for code in codes[:_MAX_METHODS] for name in code.co_names}


def _names_in_comparisons(cls: type) -> set[str]:
    """No profile is taken of the methods that a container calls."""
    names = ("__hash__", "__eq__", "__lt__") if is_mutable(cls) else ()
    methods = (class_lookup(cls, name) for name in names)
    return {
        x for each in methods if type(each) is types.FunctionType for x in each.__code__.co_names
    }


def is_named(value: Any) -> bool:
    """Whether code is specialised on its identity."""
    cls = type(value)
    if issubclass(cls, types.BuiltinFunctionType) and value.__self__ is not None:
        # The draws of a hidden generator are used as a module's functions are.
        owner = type(value.__self__)
        return issubclass(owner, (type, types.ModuleType)) or owner.__module__ in _GENERATORS
    np = numpy()
    is_numpys = np is not None and issubclass(cls, (np.ufunc, type(np.sum), np.dtype))
    return is_numpys or issubclass(cls, NAMED_TYPES) or unwrap(value) is not value


@contextlib.contextmanager
def examples_kept() -> Iterator[None]:
    """The compiler's own objects form cycles, which must not put off the program's finalisers."""
    outer = getattr(_compile, "guesses", None)
    guesses: list[Guess] = []
    _compile.guesses = guesses
    try:
        yield
    finally:
        _compile.guesses = outer
        for guess in guesses:
            if type(guess.example) is not types.FunctionType:
                guess.example = guess.example if is_named(guess.example) else MISSING
            elif not is_permanent(guess.example):
                guess.example = _hollow(guess.example)


def _is_opaque(metaclass: type) -> bool:
    """Whether a look at one of its classes would run the program's code."""
    return is_mutable(metaclass) and any(
        class_lookup(metaclass, name) is not class_lookup(type, name)
        for name in ("__getattribute__", "__eq__", "__hash__")
    )


def guess_of(value: Any) -> Guess:
    cls, np = type(value), numpy()
    if _is_opaque(type(cls)) or (issubclass(cls, type) and _is_opaque(cls)):
        return Guess(object)
    detail: Any = None
    if np is not None and cls in (np.ndarray, np.memmap):
        detail = layout_of(np.asarray(value))
    elif cls is array.array:
        detail = value.typecode
    elif cls is tuple:
        detail = len(value) if len(value) <= MAX_TUPLE else None
    elif cls is types.FunctionType:
        detail = value.__code__
    elif cls is types.GeneratorType:
        detail = value.gi_code
    elif cls is types.MethodWrapperType:
        detail = value.__name__
    elif cls is operator.itemgetter:
        detail = len(value.__reduce__()[1])
    elif cls is CACHED:
        detail = "unbounded" if cls.cache_info(value).maxsize is None else "bounded"
    elif is_named(value):
        detail = id(value)
    elif cls is types.BuiltinFunctionType:
        detail = type(value.__self__), value.__name__
    elif issubclass(cls, types.BuiltinFunctionType):  # A method that is told its class.
        detail = type(value.__self__)
    elif cls is types.MethodType and type(value.__func__) is types.FunctionType:
        detail = value.__func__.__code__
    elif is_mutable(cls):
        detail = Storage(storage_of(value))
    elif cls in ADAPTORS:
        detail = needs_stand_in(value)
    guess = Guess(cls, detail, value)
    if (made := getattr(_compile, "guesses", None)) is not None:
        made.append(guess)
    guess.shape = value.shape if np is not None and cls is np.ndarray else ()
    guess.length = len(value) if cls is list else None
    if cls is dict and len(value) <= _MAX_KEYWORDS:
        keys = tuple(value)
        guess.keys = keys if all(type(x) is str and x.isidentifier() for x in keys) else ()
    return guess


def generator_of(function: Guess) -> Guess:
    guess = Guess(types.GeneratorType, function.detail)
    guess.parts[FUNCTION] = (function,)
    return guess


def distinct(guesses: Iterable[Guess]) -> tuple[Guess, ...]:
    """Past the limit, the last one stands for anything else."""
    found: dict[Hashable, Guess] = {}
    for each in guesses:
        is_array = each.cls.__name__ == "ndarray" and each.detail
        key = each.detail[:2] if is_array else tuple if each.cls is tuple else each.key
        is_ranked = type(each.detail) in (bool, Storage)
        key = id(each.cls) if is_ranked else key
        earlier = found.setdefault(key, each)
        if is_ranked:
            found[key] = each if each.detail > earlier.detail else earlier
        elif earlier.key != each.key and each.cls is tuple:
            found[key] = Guess(tuple)
            found[key].parts[ITEMS] = distinct(earlier.part(ITEMS) + each.part(ITEMS))
        elif earlier.key != each.key and not each.detail[2]:
            found[key] = each  # Code for any strides takes dense arrays too.
    return tuple(found.values())[: MAX_GUESSES + 1]


def refined(guesses: Iterable[Guess], seen: Iterable[Guess]) -> tuple[Guess, ...]:
    """Those that were seen, in the form of the first, which may know more."""
    known = {each.key: each for each in guesses}
    return tuple(known.get(each.key, each) for each in seen)


def _read(value: Any, key: Any) -> list[Any]:
    """Runs none of the program's code."""
    cls = type(value)
    if cls is types.GeneratorType and key == FUNCTION:
        return list((generator_state(value) or ())[:1])
    if cls in (map, filter, zip) and key in _FIELDS[cls]:
        parts = value.__reduce__()[1]
        return [parts[_FIELDS[cls].index(key)]] if len(parts) == 2 else []
    if type(key) is str:
        return _attribute(value, key)
    for base, part, iterate in _SAMPLED:
        if key is part and issubclass(cls, base):
            # The iterator is made and used in one call, so no thread can resize the value between.
            lazy = itertools.chain.from_iterable(map(iterate, [value]))
            return list(itertools.islice(lazy, _SAMPLES))
    if cls is dict:
        pairs = zip(list(value), list(value.values()), strict=False)
        return [item for name, item in pairs if type(name) is str and (name,) == key]
    if issubclass(cls, list) and key is ITEMS and cls is not list:
        return list.__getitem__(value, slice(_SAMPLES))
    if cls is list or issubclass(cls, tuple):
        items = value if cls in (list, tuple) else tuple.__getitem__(value, slice(None))
        if key is not ITEMS:
            return list(items[key : key + 1 or None]) if type(key) is int else []
        return [*items[:_SAMPLES], *items[:: len(items) // _SAMPLES + 1], *items[-1:]]
    if key is ITEMS and cls is operator.itemgetter:
        return list(value.__reduce__()[1])
    if key is ITEMS and cls is types.CellType:
        try:
            return [value.cell_contents]
        except ValueError:
            return []
    if key is ITEMS and (cls is enumerate or (cls.__name__, cls.__flags__ & 1 << 9) in _ITERATORS):
        return list(value.__reduce__()[1][:1])
    return []


def _results(cached: Any) -> Iterable[Any]:
    """An unbounded cache is the first dict that its function refers to."""
    return next(each for each in gc.get_referents(cached) if type(each) is dict).values()


_SAMPLED: tuple[tuple[type, Any, Any], ...] = (
    (dict, VALUES, dict.values),
    (CACHED, VALUES, _results),
    *((each, ITEMS, each.__iter__) for each in (dict, set, frozenset, collections.deque)),
)
_ITERATORS = {(name, 0) for name in ("list_iterator", "tuple_iterator", "iterator")}
_ITERATORS |= {(each.__name__, 0) for each in (*TEXT_ITERATORS, REVERSE_ITERATOR)}


def _attribute(value: Any, name: str) -> list[Any]:
    shared = class_lookup(type(value), name)
    if type(shared) is types.MemberDescriptorType or name in _FIELDS.get(type(value), ()):
        try:
            return [shared.__get__(value)]
        except AttributeError:
            return []
    found = class_lookup(value, name) if type(value) is type else own_attribute(value, name)
    if found is MISSING and class_lookup(type(shared), "__get__") is MISSING:
        found = shared
    return [] if found is MISSING or type(found) is types.ClassMethodDescriptorType else [found]


_FIELDS: dict[type, tuple[str, ...]] = {
    types.FunctionType: ("__defaults__", "__kwdefaults__"),
    types.BuiltinFunctionType: ("__self__",),
    types.GeneratorType: (FUNCTION,),
    map: (FUNCTION, SOURCE),
    filter: (FUNCTION, SOURCE),
    zip: (SOURCE, SECOND),
    types.MethodWrapperType: ("__self__",),
    collections.defaultdict: ("default_factory",),
    types.MethodType: ("__self__", "__func__"),
    functools.partial: ("func", "args", "keywords"),
}
