"""Globals, cells, attributes and a dict's items. Each lookup is made at run time, and moves out of
a loop that runs no Python.
"""

from __future__ import annotations

import collections
import types
from typing import Any

from pyhook.compiler import MISSING, class_lookup

from ..frontend import folds
from ..frontend.steps import CALLABLE_FIRST
from ..ir.emitter import bits_of
from ..ir.graph import STRUCTURE, Op
from ..ir.types import number_type
from ..specialise.builder import HEAP_TYPE, Builder, Unsupported
from ..specialise.guesses import ITEMS, Guess, guess_of
from ..specialise.registry import Inline, instruction
from ..specialise.values import NULL, Boxed, Value, Virtual, guesses_for, number_guess, sole_guess
from . import calls, sequences

_CREATOR, _CELLS = ("creator",), ("cells",)  # parts of the guess for a function that the call makes
_METHOD_DESCRIPTOR = 1 << 17
_TUPLE_FIELD = type(collections.namedtuple("_", "field").field)  # type: ignore[attr-defined]


def _outside(b: Builder, pointer: Op, owner: Guess, kind: str, name: str, example: Any) -> Value:
    """A value in a dict, where no typed store reaches."""
    if example is MISSING:
        raise Unsupported
    guess = guess_of(example)
    guess.place = owner, kind, name
    value = b.boxed(b.present(pointer), [guess], is_safe=True)
    number = number_type(guess.cls)
    if number is None or number_guess(value) is not number or b.has_failed("type"):
        return value
    constant = b.constant(example)
    is_stored = any(name in frame.script.stored_globals for frame in b.state.frames)
    if (
        type(constant) is Boxed
        or is_stored
        or b.has_failed("value")
        or not b.task.outside.freezes(guess)
    ):
        return value
    b.rely_on(guess, by_value=True)
    for pair in zip(b.unboxed(value, constant.type).parts, constant.parts, strict=True):  # type: ignore[attr-defined]
        words = (b.cast("bitcast", each, f"i{bits_of(each.type)}") for each in pair)
        b.check(b.binary("icmp eq", *words), "value")
    return constant


@instruction("LOAD_CONST")
def _constant(b: Builder) -> Value:
    return b.constant(b.step.value)


@instruction("PUSH_NULL")
def _null(b: Builder) -> Value:
    return NULL


@instruction("LOAD_GLOBAL")
def _global(b: Builder) -> Value | None:
    function, name = b.frame.function, b.step.value
    owner = function.guesses[0]
    while owner.example is MISSING:
        (owner,) = owner.parts[_CREATOR]
    spaces = owner.example.__globals__, owner.example.__builtins__
    if any(type(each) is not dict for each in spaces):
        return None
    example = spaces[0].get(name, spaces[1].get(name, MISSING))
    if spaces[0] is vars(folds):
        return b.constant(example)
    found = b.call("find_global", "ptr", b.name_cache(name), function.pointer, reads=STRUCTURE)
    return _outside(b, found, owner, "global", name, example)


@instruction("COPY_FREE_VARS")
def _free_variables(b: Builder) -> Value:
    frame, count = b.frame, b.step.argument
    guess, first = frame.function.guesses[0], frame.script.variables - frame.script.is_fold - count
    cells = b.offset(b.load("ptr", frame.function.pointer, "function.closure"), "tuple.items")
    for index in range(count):
        if guess.example is MISSING:
            guesses = guess.parts[_CELLS][0].part(index)
        else:
            guesses = (guess_of(guess.example.__closure__[index]),)
        frame.slots[first + index] = Boxed(
            b.load("ptr", cells, 8 * index), guesses, checked=types.CellType
        )
    return NULL


@instruction("MAKE_FUNCTION", "SET_CLOSURE")
def _make_function(b: Builder, *operands: Any) -> None:
    code = operands[-1].constant if b.step.name == "MAKE_FUNCTION" else None
    guess = Guess(types.FunctionType, code) if code else sole_guess(operands[-1])
    if guess is not None:
        guess.parts.setdefault(_CREATOR, b.frame.function.guesses[:1])
        guess.parts[_CELLS] = guesses_for(operands[0])
        b.expected = [guess]


def _cell(b: Builder) -> tuple[Op, Boxed]:
    cell = b.frame.slots[b.step.argument]
    if type(cell) is not Boxed:
        raise Unsupported
    return b.offset(b.narrow(cell, types.CellType), "cell.contents"), cell


@instruction("LOAD_DEREF")
def _load_cell(b: Builder) -> Value:
    slot, cell = _cell(b)
    guesses = cell.guesses[0].part(ITEMS) if cell.guesses else ()
    return b.stored(lambda reads: b.present(b.load("ptr", slot, 0, STRUCTURE | reads)), guesses)


@instruction("STORE_DEREF")
def _store_cell(b: Builder, value: Value) -> Value:
    slot, cell = _cell(b)
    sequences.note_item(cell, value)
    sequences.store_atom(b, slot, sequences.as_atom(b, value), may_be_null=True)
    return NULL


def _field(b: Builder, owner: Boxed, name: str, example: Any) -> Boxed:
    """The function inside a property, a static method or a class method."""
    wrapper = b.narrow(calls.descriptor(b, owner, "find_descriptor", name, example), type(example))
    inner = example.fget if type(example) is property else example.__func__
    return Boxed(
        b.present(b.load("ptr", wrapper, "object.end", STRUCTURE)), (guess_of(inner),), is_safe=True
    )


@instruction("LOAD_ATTR")
def _attribute(b: Builder, owner: Value) -> Value | Inline | None:
    guess, name = sole_guess(owner), b.step.value
    if guess is None or type(owner) is not Boxed:
        return None
    shared = class_lookup(guess.cls, name)
    if type(shared) is property:
        return (
            calls.inline(b, _field(b, owner, name, shared), [owner]) if b.step.pushes == 1 else None
        )
    if type(shared) is staticmethod:
        return _field(b, owner, name, shared)
    if (
        type(shared) is _TUPLE_FIELD
        and issubclass(guess.cls, tuple)
        and name in getattr(guess.cls, "_fields", ())
    ):
        index = shared.__reduce__()[1][0]
        b.identify(calls.descriptor(b, owner, "find_descriptor", name, shared))
        pointer = b.narrow(owner, guess.cls)
        items = b.offset(pointer, "tuple.items")
        at = b.binary("mul", b.position(b.const(index), b.load("i64", pointer, "object.size")), 8)
        return b.stored(lambda _: b.load("ptr", items, at), guess.part(index))
    if type(shared) is types.MethodDescriptorType and guess.cls is list:
        b.expected = [Guess(types.BuiltinFunctionType, (list, name))]
        b.expected[0].parts["__self__"] = (guess,)
    guesses, cache = guess.part(name), b.name_cache(name, guess.cls)
    is_stored = guess.cls.__getattribute__ in (
        object.__getattribute__,
        types.SimpleNamespace.__getattribute__,
    )
    if not guesses or not (is_stored or guess.cls in (types.ModuleType, type)):
        return None
    b.expected = guesses

    def find(reads: int) -> Op:
        return b.call("find_attribute", "ptr", cache, owner.pointer, reads=STRUCTURE | reads)

    if guess.cls is types.ModuleType and guess.example is not MISSING:
        b.narrow(owner, guess.cls)
        return _outside(b, find(0), guess, "attribute", name, guesses[0].example)
    b.rely_on(guess)
    return b.stored(lambda reads: b.present(find(reads)), guesses)


@instruction("LOAD_METHOD")
def _method(b: Builder, owner: Value) -> list[Value] | None:
    guess, name = sole_guess(owner), b.step.value
    if guess is None:
        return None
    shared = class_lookup(guess.cls, name)
    is_method = type(shared).__flags__ & _METHOD_DESCRIPTOR
    if is_method and not guess.cls.__flags__ & HEAP_TYPE and not guess.cls.__dictoffset__:
        if type(owner) is Boxed:
            b.narrow(owner, guess.cls)
        return (
            [b.constant(shared), owner] if type(owner) in (Boxed, Virtual) or guess.detail else None
        )
    if type(owner) is not Boxed:
        return None
    is_plain = guess.cls.__getattribute__ is object.__getattribute__
    if is_method and is_plain and not guess.part(name):
        b.rely_on(guess)
        found = calls.descriptor(b, owner, "find_descriptor", name, shared)
        return [Boxed(b.narrow(found, type(shared)), found.guesses, checked=type(shared)), owner]
    if type(shared) is classmethod and is_plain:
        cls = Boxed(b.type_of(owner.pointer, True), (guess_of(guess.cls),), is_safe=True)
        inner = _field(b, owner, name, shared)
        b.narrow(inner, types.FunctionType)
        return [inner, cls]
    value = _attribute(b, owner)
    return [value, NULL][:: 1 if CALLABLE_FIRST else -1] if isinstance(value, Value) else None


@instruction("STORE_ATTR")
def _store_attribute(b: Builder, value: Value, owner: Value) -> Value | None:
    guess, name = sole_guess(owner), b.step.value
    if guess is None or type(owner) is not Boxed or not sequences.is_atom(value):
        return None
    if not guess.part(name) or not all(number_type(each.cls) for each in guess.part(name)):
        return None
    cache = b.name_cache(name, guess.cls)
    slot = b.present(b.call("find_attribute_slot", "ptr", cache, owner.pointer, reads=STRUCTURE))
    sequences.store_atom(b, slot, b.without_identity(value))
    return NULL


@instruction("BINARY_SUBSCR")
def _get_item(b: Builder, owner: Value, key: Value) -> Any:
    guess, name = sole_guess(owner), getattr(key, "constant", None)
    if guess is None or guess.cls is not dict or type(name) is not str or type(owner) is not Boxed:
        return calls.special(b, "__getitem__", owner, key)
    if not guess.part((name,)):
        return None
    found = b.call("find_item", "ptr", b.name_cache(name), b.narrow(owner, dict), reads=STRUCTURE)
    return b.boxed(b.present(found), guess.part((name,)), is_safe=True)


@instruction("STORE_SUBSCR")
def _set_item(b: Builder, item: Value, owner: Value, key: Value) -> Any:
    return calls.special(b, "__setitem__", owner, key, item)
