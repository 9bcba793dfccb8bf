"""What a variable or a slot of the stack holds, as far as the compiler knows."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Any

from pyhook.compiler import MISSING

from ..ir.graph import Op
from ..ir.types import Number, number_type
from .guesses import ITEMS, Guess, distinct, generator_of

ITERATORS = (
    "counting",
    "stepping",
    "indexing",
    "reversing",
    "scanning",
    "enumerate",
    "zip",
    "grid",
    "generator",
    "suspended",
    "map",
)
# These have an identity that the program can rely on, or change in place.
MUTABLE = ("instance", "cell", "function", "list")
_NO_POINTERS: dict[Op, bool] = {}


class Value:
    """Used as it is for an unbound variable, and for the empty slot of a call."""

    __slots__ = ()

    @property
    def pointers(self) -> dict[Op, bool]:
        """The references in it, each with whether it may be null."""
        return _NO_POINTERS

    @property
    def family(self) -> Hashable:
        """Values of one family can be merged without a tag."""
        return None

    def children(self) -> tuple[Value, ...]:
        return ()


NULL = Value()


class Scalar(Value):
    __slots__ = ("original", "parts", "type")

    def __init__(self, type: Number, *parts: Op, original: Any = MISSING) -> None:
        self.type, self.parts, self.original = type, parts, original

    @property
    def part(self) -> Op:
        return self.parts[0]

    @property
    def family(self) -> Hashable:
        return self.type


class Raw(Value):
    """A machine word inside a virtual object."""

    __slots__ = ("part",)

    def __init__(self, part: Op) -> None:
        self.part = part

    @property
    def family(self) -> Hashable:
        return self.part.type


class Boxed(Value):
    """A reference, which is borrowed unless the state owns it."""

    __slots__ = ("checked", "constant", "guesses", "is_safe", "origins", "pointer", "samples")

    def __init__(
        self,
        pointer: Op,
        guesses: tuple[Guess, ...] = (),
        origins: tuple[Hashable, ...] = (),
        checked: type | None = None,
        is_safe: bool = False,
    ) -> None:
        self.pointer, self.guesses = pointer, guesses
        self.origins = origins  # where it came from, for what exits learn about its type
        self.checked = checked  # its exact class, if that is certain and cannot be assigned
        self.is_safe = is_safe  # No store of an atom can free it.
        self.constant: Any = MISSING
        self.samples: tuple[Guess, ...] = ()  # some of what it was, if that is too much to guess

    @property
    def pointers(self) -> dict[Op, bool]:
        root = self.pointer.root
        return _NO_POINTERS if root.block is None or self.constant is not MISSING else {root: False}

    @property
    def family(self) -> Hashable:
        return "boxed"

    def expecting(self, guesses: tuple[Guess, ...]) -> Boxed:
        return Boxed(self.pointer, guesses, self.origins, self.checked, self.is_safe)


class Virtual(Value):
    """An object that is not allocated, such as a tuple, view, iterator or instance.

    It never changes: a store puts another one in each of its places.
    """

    __slots__ = ("_pointers", "detail", "items", "kind")

    def __init__(self, kind: str, *items: Value, detail: Any = None) -> None:
        self.kind, self.detail = kind, detail
        self.items: tuple[Any, ...] = items
        self._pointers: dict[Op, bool] | None = None

    @property
    def pointers(self) -> dict[Op, bool]:
        if self._pointers is None:
            self._pointers = {k: v for each in self.items for k, v in each.pointers.items()}
        return self._pointers

    @property
    def family(self) -> Hashable:
        # An iterator's rule has to know the form of what it iterates over.
        is_exact = self.kind in ITERATORS and self.kind != "suspended"
        inner = tuple(each.family for each in self.items) if is_exact else len(self.items)
        cls = getattr(self.items[0], "checked", None) if self.kind == "indexing" else None
        return self.kind, self.detail, inner, cls

    def children(self) -> tuple[Value, ...]:
        return self.items


class Union(Value):
    __slots__ = ("_pointers", "options", "tag")

    def __init__(self, tag: Op, options: tuple[Value, ...]) -> None:
        self.tag, self.options = tag, options
        self._pointers: dict[Op, bool] | None = None

    @property
    def pointers(self) -> dict[Op, bool]:
        """A word that the present option does not use is null, or equal to one that it does."""
        if self._pointers is None:
            self._pointers = {key: True for each in self.options for key in each.pointers}
        return self._pointers

    def children(self) -> tuple[Value, ...]:
        return self.options


class Deferred(Value):
    """The result of a whole-array operation, until something needs its memory. It has no way back
    to the interpreter, so it lives only while exits go to a point before it.
    """

    __slots__ = ()
    lasts = False  # It may wait in variables too, and across the calls of inlined helpers.

    def guess(self) -> Guess:
        raise NotImplementedError

    def force(self, builder: Any) -> Value:
        raise NotImplementedError


def walk(value: Value) -> Iterator[Value]:
    yield value
    for child in value.children():
        yield from walk(child)


def options_of(value: Value) -> tuple[Value, ...]:
    return value.options if type(value) is Union else (value,)


def is_virtual(value: Value, *kinds: str) -> bool:
    return type(value) is Virtual and value.kind in kinds


def is_lazy(value: Value) -> bool:
    """Whether it is a virtual iterator whose items come from Python code."""
    return is_virtual(value, "generator", "suspended", "map")


def errors_in(value: Value) -> bool:
    return any(is_virtual(each, "raised", "handled") for each in options_of(value))


def is_plain(value: Value) -> bool:
    """Whether it borrows nothing, and its box has no finaliser."""
    if type(value) is Boxed:
        return value.constant is not MISSING or value.checked is type(None)
    return not is_virtual(value, *MUTABLE) and all(map(is_plain, value.children()))


def is_record(value: Value) -> bool:
    """Whether it is a view of one element of a structured array."""
    return type(value) is Virtual and value.kind == "view" and type(value.detail) is Number


def is_none(value: Value) -> bool:
    return type(value) is Boxed and value.checked is type(None)


def has_iterator(value: Value) -> bool:
    return any(is_virtual(each, *ITERATORS) for each in options_of(value))


_CLASSES = {"tuple": tuple, "slice": slice, "range": range, "character": str}


def guesses_for(value: Value) -> tuple[Guess, ...]:
    """What its box would be."""
    if type(value) is Boxed:
        return value.guesses
    if type(value) is Scalar:
        return (Guess(value.type.cls),)
    if isinstance(value, Deferred):
        return (value.guess(),)
    if type(value) is not Virtual:
        return distinct(each for option in value.children() for each in guesses_for(option))
    if value.kind == "view" and not is_record(value):
        return (Guess(value.items[0].checked, value.detail),)
    if value.kind in MUTABLE:
        return (value.detail.guess(value),)
    if value.kind == "entries":
        return (Guess(type(value.detail({}))),)
    if value.kind == "generator":
        return (generator_of(guesses_for(value.items[0])[0]),)
    if value.kind not in _CLASSES:
        return ()
    guess = Guess(_CLASSES[value.kind])
    if value.kind == "tuple":
        guess.detail, guess.parts = len(value.items), dict(enumerate(map(guesses_for, value.items)))
        guess.parts[ITEMS] = distinct(each for part in guess.parts.values() for each in part)
    return (guess,)


def sole_guess(value: Value) -> Guess | None:
    """The one guess besides None, which few typed forms would take."""
    guesses = guesses_for(value)
    if len(guesses) > 1:
        guesses = tuple(each for each in guesses if each.cls is not type(None))
    return guesses[0] if len(guesses) == 1 else None


def number_guess(value: Value) -> Number | None:
    if type(value) is Scalar:
        return number_type(value.type.cls)
    guess = sole_guess(value) if type(value) is Boxed else None
    return number_type(guess.cls) if guess else None
