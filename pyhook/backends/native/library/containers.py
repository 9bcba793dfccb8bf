"""What the rules for containers share. src/native/containers.h is the other side."""

from __future__ import annotations

import collections
import types
import weakref
from collections.abc import Iterable, Sequence
from typing import Any

from pyhook.compiler import MISSING, class_lookup

from ..ir.graph import ATOMS, FRAMES, LISTS, STRUCTURE, TABLES, Op
from ..ir.types import INT
from ..specialise import boxing, classes, comparing, references
from ..specialise.builder import Builder, Unsupported, class_guess
from ..specialise.guesses import ITEMS, VALUES, Guess, distinct, is_mutable
from ..specialise.helpers import made_here
from ..specialise.registry import function
from ..specialise.values import (
    ITERATORS,
    Boxed,
    Scalar,
    Value,
    Virtual,
    guesses_for,
    is_virtual,
    walk,
)

DEQUE = collections.deque
SETS = set, frozenset
VIEWS: dict[type, Any] = {type(each({})): each for each in (dict.keys, dict.values, dict.items)}
CONTENTS = STRUCTURE | LISTS | ATOMS | TABLES  # all that a comparison may read
RELATIONS = "<", "<=", "==", "!=", ">", ">="  # in CPython's order
_HOLDERS = list, tuple, dict, *SETS, DEQUE, collections.defaultdict, collections.Counter, *VIEWS
_MADE_ITEMS = {range: int, str: str, bytes: int, bytearray: int}
_NOT_BUILTIN = "generator", "suspended", "map", "grid"  # These virtual iterators may run Python.
_KNOWN_BY_NAME = {
    "numpy": ("int64", "float64"),
    "re": ("Pattern",),
    "datetime": ("date", "datetime", "timedelta"),
}
_LONGEST_KEY = 8
ABSENT = object()  # Unlike MISSING, this is in no program's dict.


def guesses_of(value: Value) -> list[Guess]:
    """None is no container, so it is left to an exit."""
    return [each for each in guesses_for(value) if each.cls is not type(None)]


def is_a(value: Value, *bases: type) -> bool:
    guesses = guesses_of(value)
    return bool(guesses) and all(issubclass(each.cls, bases) for each in guesses)


def is_exactly(value: Value, *wanted: type) -> bool:
    guesses = guesses_of(value)
    return bool(guesses) and all(each.cls in wanted for each in guesses)


def pointer_to(b: Builder, value: Value, bases: type | Sequence[type], *names: str) -> Op:
    """After a check that it is one of these builtins, or keeps these methods of it."""
    guesses, bases = guesses_of(value), [bases] if isinstance(bases, type) else bases
    if type(value) is not Boxed or not is_a(value, *bases):
        raise Unsupported
    for guess in guesses:
        base = next(each for each in bases if issubclass(guess.cls, each))
        if not classes.inherits(b, guess.cls, base, *names):
            raise Unsupported
    if len(guesses) == 1:
        return b.narrow(value, guesses[0].cls)
    return b.narrow_to_any(value, [each.cls for each in guesses])


def exact_pointer_to(b: Builder, value: Value, *wanted: type) -> Op:
    if not is_exactly(value, *wanted):
        raise Unsupported
    return boxing.lend(b, value)[0] if type(value) is Virtual else pointer_to(b, value, wanted)


def parts_of(value: Value, key: Any = ITEMS) -> tuple[Guess, ...]:
    return distinct(part for each in guesses_for(value) for part in each.part(key))


def items_of(value: Value) -> tuple[Guess, ...]:
    """The guesses for what iterating over it gives."""
    if type(value) is Virtual and value.kind in ("entries", "scanning"):
        if value.detail is dict.items:
            return (Guess(tuple, 2),)
        return parts_of(value.items[0], VALUES if value.detail is dict.values else ITEMS)
    if is_virtual(value, "indexing", "reversing"):
        return items_of(value.children()[0])
    made = int if is_virtual(value, "counting", "stepping") else _MADE_ITEMS.get(class_guess(value))
    return (Guess(made),) if made else parts_of(value)


def note(container: Value, guesses: Iterable[Guess], key: Any = ITEMS) -> None:
    """A container that the code has made learns from what is put in it."""
    for guess in guesses_for(container):
        if guess.example is MISSING:
            guess.parts[key] = distinct([*guess.part(key), *guesses])


def with_keys(items: dict[str, Value]) -> Guess:
    """For a dict that has just these items."""
    guess = Guess(dict)
    guess.keys = tuple(items)
    guess.parts = {(name,): guesses_for(value) for name, value in items.items()}
    guess.parts[VALUES] = distinct(each for part in guess.parts.values() for each in part)
    guess.parts[ITEMS] = (Guess(str),)
    return guess


def are_plain(guesses: Iterable[Guess], *names: str, depth: int = 0) -> bool:
    """Whether these special methods are likely to run no Python. The routines make sure."""
    for guess in guesses:
        methods = [class_lookup(guess.cls, name) for name in names]
        if not all(type(each) is types.WrapperDescriptorType for each in methods):
            if comparing.accepts(guess, names):
                continue
            return False
        if not all(_is_known(each.__objclass__) for each in methods):
            return False
        is_nested = guess.cls in (tuple, list, *SETS) and depth < 2
        if is_nested and not are_plain(guess.part(ITEMS), *names, depth=depth + 1):
            return False
    return True


def _is_known(cls: type) -> bool:
    numbers = int, float, complex
    plain = object, *numbers, str, bytes, tuple, list, dict, *SETS, type(None), weakref.ref
    return cls in plain or cls.__name__ in _KNOWN_BY_NAME.get(cls.__module__, ())


def are_keys(guesses: Iterable[Guess]) -> bool:
    return are_plain(guesses, "__hash__", "__eq__")


def key_words(b: Builder, key: Value) -> tuple[Op, Op]:
    """As `Key` in src/cpython/tables.h has them. An int or a short tuple is not allocated."""

    def is_word(value: Value) -> bool:
        return type(value) is Scalar and value.type is INT

    # An unhashable guess is that of another call of the helper that has given the key.
    if not are_keys(x for x in guesses_for(key) if class_lookup(x.cls, "__hash__") is not None):
        raise Unsupported
    if type(key) is Scalar and is_word(key):
        return b.const(0, "ptr"), key.part
    if not is_virtual(key, "tuple") or not 0 < len(key.children()) <= _LONGEST_KEY:
        return boxing.lend(b, key)[0], b.const(0)
    items: Any = key.children()
    lent = iter(boxing.lend(b, *(each for each in items if not is_word(each))))
    form = len(items) + sum(is_word(each) << 8 + place for place, each in enumerate(items))
    return b.buffer(*(each.part if is_word(each) else next(lent) for each in items)), b.const(form)


def value_for(b: Builder, table: Op, key: Value, otherwise: Op) -> Op:
    """What a dict holds, borrowed. Null where that is unknown."""
    memory, name = STRUCTURE | TABLES, getattr(key, "constant", None)
    if is_virtual(key, "character"):
        code = b.index(key.children()[0])
        return b.call("value_for_character", "ptr", table, code, otherwise, reads=memory)
    if type(name) is str:
        hint = b.leaf("table", "ptr", b.task.table.add((name, "hint"), None, 0))
        return b.call("value_for_name", "ptr", table, b.object(name), hint, otherwise, reads=memory)
    pointer, word = key_words(b, key)
    if pointer.known == 0:
        return b.call("value_for_int", "ptr", table, word, otherwise, reads=memory)
    if word.known != 0 or comparing.is_needed():
        return comparing.call(
            b, "value_for_key", "ptr", table, pointer, word, otherwise, reads=memory
        )
    if is_exactly(key, str, int):
        return b.call("value_for_object", "ptr", table, pointer, otherwise, reads=memory)
    hashed = b.call("hash_of", "i64", pointer, word, reads=STRUCTURE)  # once, for all its lookups
    return b.call("value_for_hashed", "ptr", table, pointer, hashed, otherwise, reads=memory)


def find(b: Builder, table: Op, key: Value, reason: str = "element") -> tuple[Op, Op]:
    """Whether a dict has the key, and if so its value. `d[k]` after `k in d` is the same lookup."""
    found = b.present(value_for(b, table, key, b.object(ABSENT)), reason)
    return b.binary("icmp ne", found, b.object(ABSENT)), found


def truth_of(b: Builder, answer: Op, is_negated: Any = False) -> Scalar:
    """Of a routine's answer, which is negative where it cannot tell."""
    b.check(b.binary("icmp sge", answer, 0), "element")
    return b.boolean(b.binary("icmp eq" if is_negated else "icmp ne", answer, 0))


def require(b: Builder, routine: str, *operands: Op) -> None:
    """The test may take long, so it must not move to where it was not needed."""
    holds = b.call(routine, "i64", *operands, writes=FRAMES)
    b.check(b.binary("icmp ne", holds, 0), "element")


def change(
    b: Builder, routine: str, *operands: Op | int, writes: int, frees: bool = False
) -> Value:
    """Calls a routine that has an effect, and gives None."""
    _effect(b, routine, "i64", operands, writes, frees)
    return b.constant(None)


def take(
    b: Builder,
    routine: str,
    *operands: Op | int,
    writes: int,
    guesses: Sequence[Guess],
    frees: bool = False,
) -> Value:
    """The same for one that gives a new reference. It is too late then to check its type."""
    return b.boxed(
        references.adopt(b, _effect(b, routine, "ptr", operands, writes, frees)), guesses
    )


def _effect(b: Builder, routine: str, machine: str, operands: Any, writes: int, frees: bool) -> Op:
    if frees:
        references.before_freeing(b)
    b.before_effect()
    b.anchor()
    result = comparing.call(b, routine, machine, *operands, writes=writes)
    b.succeeded(result, "element")
    return result


def calling(b: Builder, callee: Any, *pointers: Op) -> tuple[Op | int, ...]:
    """The operands of `call_builtin` and its kin."""
    return b.run, b.object(callee), b.buffer(*pointers), len(pointers)


def make(b: Builder, cls: type, items: Iterable[Guess], routine: str, *operands: Op | int) -> Boxed:
    """A new container of exactly this class, from a routine that has no other effect."""
    made = b.present(comparing.call(b, routine, "ptr", *operands, writes=FRAMES), "element")
    return fresh(b, references.adopt(b, made), cls, items)


def fresh(b: Builder, pointer: Op, cls: type, items: Iterable[Guess]) -> Boxed:
    guess = made_here(b, cls)
    guess = guess if guess.cls is cls else Guess(cls)
    seen = [x for x in b.frame.script.profile.get((b.frame.index, 0), ()) if x.cls is cls]
    guess.parts[ITEMS] = distinct(
        [*guess.part(ITEMS), *items, *(y for x in seen for y in x.part(ITEMS))]
    )
    if cls is tuple and len(seen) == 1 and seen[0].detail is not None:
        guess = seen[0]
    checked = None if is_mutable(cls) else cls
    return Boxed(pointer, (guess,), ((b.context, None),), checked, is_safe=True)


def holds_its_items(guess: Guess) -> bool:
    is_tuple = (
        issubclass(guess.cls, tuple) and class_lookup(guess.cls, "__iter__") is tuple.__iter__
    )
    return is_tuple or guess.cls in _HOLDERS or guess.cls in _MADE_ITEMS


def is_container(value: Value) -> bool:
    """Whether it is likely to be a builtin that iterating over does not change."""
    guesses = guesses_of(value)
    return bool(guesses) and all(map(holds_its_items, guesses))


def is_private_iterator(value: Value) -> bool:
    """Whether it is virtual throughout, so that an exit would start it again."""
    if not is_virtual(value, *ITERATORS) or is_virtual(value, *_NOT_BUILTIN):
        return False
    if is_virtual(value, "zip", "enumerate"):
        return all(type(x) is Scalar or is_private_iterator(x) for x in value.children())
    source = value.children()[0]
    return type(source) is Scalar or (is_container(source) and class_guess(source) is not bytearray)


def gives_tuples(value: Value) -> bool:
    """Whether it is a virtual iterator whose tuples a loop need not allocate."""
    return is_virtual(value, "zip", "enumerate") and is_private_iterator(value)


def lend_iterable(b: Builder, value: Value) -> Op:
    """As `boxing.lend`, which takes no virtual iterator."""
    if not is_virtual(value, *ITERATORS):
        return boxing.lend(b, value)[0]
    if any(is_virtual(each, *_NOT_BUILTIN) for each in walk(value)):
        raise Unsupported
    (value,) = boxing.escape(b, value)
    # An iterator lets go of its sequence at its end, so it must not get the state's own reference.
    owned = {k: v for k, v in value.pointers.items() if k in b.state.owned}
    made = references.adopt(b, boxing.own(b, value))
    references.hold(b, owned)
    return made


def source_of(b: Builder, value: Value) -> Op:
    """A container with the same items. Making it has no effect."""
    if is_container(value):
        return boxing.lend(b, value)[0]
    if not is_private_iterator(value):
        raise Unsupported
    return make(b, list, (), "call_consuming", *calling(b, list, lend_iterable(b, value))).pointer


def _size(b: Builder, value: Value, *names: str) -> Op:
    if is_virtual(value, "entries"):
        value, names = value.children()[0], ()
    base = SETS if is_a(value, *SETS) else (dict, DEQUE)
    field = "set.size" if base is SETS else "object.size"
    return b.load("i64", pointer_to(b, value, base, *names), field, STRUCTURE | TABLES)


@function(len)
def length(b: Builder, value: Value, /) -> Value:
    return b.integer(_size(b, value, "__len__"))


def has_items(b: Builder, value: Value) -> Value | None:
    if len(guesses_of(value)) < len(guesses_for(value)):
        return None
    size = b.attempt(_size, b, value, "__bool__", "__len__")
    return size and b.boolean(b.binary("icmp ne", size, 0))
