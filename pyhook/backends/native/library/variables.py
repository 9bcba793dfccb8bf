"""Constants, globals, cells and the functions that close over them.

Each lookup is made at run time, and moves out of a loop that stores under no such name.
"""

from __future__ import annotations

import math
import types
from typing import Any

from pyhook.compiler import MISSING

from .._runtime import name_infinity
from ..frontend.stubs import are_stand_ins
from ..ir.emitter import bits_of
from ..ir.graph import NAMESPACES, STRUCTURE, TABLES, VALUES, Op, named
from ..ir.types import number_type
from ..specialise import boxing, helpers, namespaces, references
from ..specialise.builder import Builder, Unsupported
from ..specialise.forms import CELL, CLOSURE, FIELD_PARTS, FunctionForm
from ..specialise.guesses import ITEMS, Guess, guess_of, is_named, is_permanent
from ..specialise.profiles import as_seen
from ..specialise.registry import instruction
from ..specialise.values import (
    NULL,
    Boxed,
    Union,
    Value,
    Virtual,
    guesses_for,
    has_iterator,
    is_virtual,
    number_guess,
    sole_guess,
)
from . import slots

_CREATOR = ("creator",)  # a part of the guess for a function that the call makes
_CELLS = named("")


def outside(b: Builder, pointer: Op, owner: Guess, kind: str, name: str, example: Any) -> Value:
    """A value in a module's dict, where no store of an atom reaches."""
    if example is MISSING:
        raise Unsupported
    if (
        type(example) is float
        and math.isinf(example)
        and name not in b.task.feedback.stored_globals
    ):
        name_infinity(example)
        b.task.feedback.has_named_infinity = True
    guess = guess_of(example)
    guess.place = owner, kind, name
    b.profiled = b.profiled if name in b.task.feedback.stored_globals else ()
    value = b.boxed(pointer, [guess], is_safe=True)
    if value.guesses != (guess,) or name in b.task.feedback.stored_globals or b.has_failed("type"):
        return value
    if is_named(example) or (guess.cls is types.FunctionType and is_permanent(example)):
        same = b.constant(b.identify(value))
        assert type(same) is Boxed
        same.guesses = (guess,)
        return same
    number = number_type(guess.cls)
    if number is None or number_guess(value) is not number or b.has_failed("value"):
        return value
    if type(constant := b.constant(example)) is Boxed or not b.task.outside.freezes(guess):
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


def _defining(b: Builder) -> Guess:
    """The function whose example has the frame's globals."""
    owner = b.frame.function.guesses[0]
    while owner.example is MISSING:
        (owner,) = owner.parts[_CREATOR]
    if any(
        type(each) is not dict for each in (owner.example.__globals__, owner.example.__builtins__)
    ):
        raise Unsupported
    return owner


def checked_spaces(b: Builder) -> list[dict[str, Any]]:
    """The frame's globals and builtins."""
    example = _defining(b).example
    spaces = {"globals": example.__globals__, "builtins": example.__builtins__}
    function = b.frame.function.pointer.root
    is_known = function.name == "object" and function is b.object(example)
    if not is_known and (key := ("spaces", function, id(example))) not in b.state.memo:
        fields = (b.load("ptr", function, f"function.{each}") for each in spaces)
        pairs = zip(fields, map(b.object, spaces.values()), strict=True)
        b.remember(key, b.check(b.all(*(b.binary("icmp eq", *x) for x in pairs)), "globals"))
    return list(spaces.values())


def _in_namespace(b: Builder, name: str) -> Op:
    return namespaces.find(b, name, *checked_spaces(b))


def _slot(b: Builder, name: str) -> Op:
    return namespaces.slot(b, name, checked_spaces(b)[0])


@instruction("LOAD_GLOBAL")
def _global(b: Builder) -> Value | None:
    function, name, owner = b.frame.function, b.step.value, _defining(b)
    space = owner.example.__globals__
    example = space.get(name, owner.example.__builtins__.get(name, MISSING))
    if are_stand_ins(space):
        return b.constant(example)
    memory = STRUCTURE | named(name)
    is_stored = name in b.task.feedback.stored_globals and name in space
    if is_stored and (slot := b.attempt(_slot, b, name)):  # It is a word like an attribute's.
        guess = guess_of(example)
        guess.place = owner, "global", name
        return b.stored(lambda _: b.load("ptr", slot, 0, memory), [guess])
    if (found := b.attempt(_in_namespace, b, name)) is None:
        cache = b.name_cache(name, id(space))
        found = b.present(b.call("find_global", "ptr", cache, function.pointer.root, reads=memory))
    return outside(b, found, owner, "global", name, example)


@instruction("STORE_GLOBAL")
def _store_global(b: Builder, value: Value) -> Value:
    name = b.step.value
    space = _defining(b).example.__globals__
    if not b.has_failed("slot") and (slot := b.attempt(_slot, b, name)):
        # Once is enough until Python runs, since nothing else looks at a dict's version.
        is_noted = b.call("note_stores", "i64", b.object(space), reads=STRUCTURE)
        b.check(b.binary("icmp ne", is_noted, 0), "slot")
        memory = named(name) | VALUES
        b.before_effect()
        references.secure(b)  # Other lookups take it that no store of an atom frees their value.
        slots.store(b, slot, value, memory, memory)
        return NULL
    operands = b.name_cache(name), b.frame.function.pointer, *boxing.lend(b, value)
    references.before_freeing(b)
    stored = b.call(
        "store_global", "i64", b.run, *operands, writes=named(name) | TABLES | NAMESPACES
    )
    b.succeeded(stored, "store")
    return NULL


@instruction("COPY_FREE_VARS")
def _free_variables(b: Builder) -> Value:
    frame, count = b.frame, b.step.argument
    guess, first = frame.function.guesses[0], frame.script.variables - frame.script.is_fold - count
    cells = b.offset(b.load("ptr", frame.function.pointer, "function.closure"), "tuple.items")
    for index in range(count):
        if guess.example is MISSING:
            guesses = guess.parts[ITEMS][0].part(index)
        else:
            guesses = (guess_of(guess.example.__closure__[index]),)
        is_kept = frame.function.pointer.root.block is None
        cell = references.kept(b, cells, 8 * index) if is_kept else b.load("ptr", cells, 8 * index)
        frame.slots[first + index] = Boxed(cell, guesses, checked=types.CellType)
    return NULL


@instruction("MAKE_FUNCTION")
def _make_function(b: Builder, code: Any) -> Value:
    guess = b.task.made.setdefault(b.context, Guess(types.FunctionType, code.constant))
    guess.parts[_CREATOR] = b.frame.function.guesses[:1]
    return Virtual("function", b.frame.function, detail=FunctionForm(code.constant, guess))


@instruction("SET_FUNCTION_FIELD")
def _set_field(b: Builder, value: Value, made: Value) -> Value | None:
    field, guess = b.step.argument, sole_guess(made)
    if guess is None:
        return None
    guess.parts[FIELD_PARTS.get(field, "")], b.expected = guesses_for(value), [guess]
    is_known = is_virtual(value, "tuple") or (field != CLOSURE and type(value) is not Union)
    if type(made) is not Virtual or not is_known:
        return None
    form = made.detail._replace(fields=(*made.detail.fields, field))
    return Virtual("function", *made.items, value, detail=form)


def _contents(b: Builder, cell: Value) -> Op:
    if type(cell) is not Boxed:
        raise Unsupported
    return b.offset(b.narrow(cell, types.CellType), "cell.contents")


def _is_code(guesses: tuple[Guess, ...]) -> bool:
    return any(each.cls is types.FunctionType or is_named(each.example) for each in guesses)


@instruction("LOAD_DEREF")
def _load_cell(b: Builder) -> Value | None:
    cell = b.frame.slots[b.step.argument]
    if type(cell) is Virtual:
        value = cell.items[0]
        if type(value) is Union and NULL in value.options:
            if boxing.identities_in(value):
                return None
            value = helpers.bound(b, value)
        if type(value) is Boxed and not value.guesses and value.constant is MISSING:
            value = value.expecting(b.boxed(value.pointer, ()).guesses)
        return as_seen(b, value) if value is not NULL else None
    slot, guess = _contents(b, cell), sole_guess(cell)
    # The profile is that of all the functions with this code, such as a decorator's wrappers.
    if guess and len(b.state.frames) > 1 and _is_code(guess.part(ITEMS)):
        b.profiled = ()
    return b.stored(
        lambda _: b.present(b.load("ptr", slot, 0, STRUCTURE | _CELLS)),
        guess.part(ITEMS) if guess else (),
    )


@instruction("STORE_DEREF")
def _store_cell(b: Builder, value: Value) -> Value | None:
    cell = b.frame.slots[b.step.argument]
    if has_iterator(value):
        return None
    if type(cell) is Virtual and cell not in boxing.identities_in(value):
        boxing.replace(b, cell, Virtual("cell", value, detail=CELL))
        return NULL
    cell, value = boxing.escape(b, cell, value)
    helpers.note_item(cell, value)
    slot = _contents(b, cell)
    slots.store(b, slot, value, _CELLS, _CELLS, (slot, -1))
    return NULL
