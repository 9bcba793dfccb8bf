"""Dicts that are passed on with `**`. Where their keys stay the same, each is bound by name."""

from __future__ import annotations

from ..ir.graph import FRAMES, STRUCTURE, TABLES
from ..specialise.builder import Builder, Unsupported
from ..specialise.guesses import Guess
from ..specialise.registry import instruction
from ..specialise.values import NULL, Boxed, Value, sole_guess
from . import containers

OTHERS = "**"  # Among a call's keywords, it stands for a dict of all of them.
REST = "*"  # Likewise, for a tuple or a list of the last positional arguments.
PACKED = {OTHERS, REST}
_MEMORY = STRUCTURE | TABLES


def read(b: Builder, table: Value) -> dict[str, Value]:
    """Its items, after a check that it has the expected keys in the expected order."""
    guess = sole_guess(table)
    if type(table) is not Boxed or guess is None or guess.cls is not dict or guess.keys is None:
        raise Unsupported
    items: dict[str, Value] = {}
    pointer, position = b.narrow(table, dict), b.const(0)
    # A wrapper may fail on its own, and still be typed in each caller, which makes its dict.
    reason = "own keywords" if table.checked and table.is_safe else "keywords"
    size = b.load("i64", pointer, "object.size", _MEMORY)
    pointer = b.after(b.check(b.binary("icmp eq", size, len(guess.keys)), reason), pointer)
    profiled, b.profiled = b.profiled, ()
    for name in guess.keys:
        position = b.call("dict_advance", "i64", pointer, position, reads=_MEMORY)
        key, value = (
            b.call(f"dict_{part}_before", "ptr", pointer, position, reads=_MEMORY)
            for part in ("key", "value")
        )
        b.check(b.binary("icmp eq", key, b.object(name)), reason)
        items[name] = b.boxed(value, guess.part((name,)), name)
    b.profiled = profiled
    return items


@instruction("DICT_MERGE")
def _merge(b: Builder, *operands: Value) -> Value | None:
    target, source = operands[-1 - b.step.argument], operands[-1]
    if not (added := read(b, source)):
        return NULL
    if not (present := read(b, target)).keys().isdisjoint(added):
        return None
    assert type(target) is Boxed and type(source) is Boxed
    containers.change(b, "dict_update", b.run, target.pointer, source.pointer, writes=TABLES)
    merged = Boxed(target.pointer, (containers.with_keys(present | added),), checked=dict)
    merged.is_safe = target.is_safe
    b.frame.slots[-1 - b.step.argument] = merged
    return NULL


def _with_any_keys() -> Guess:
    guess = Guess(dict)
    guess.keys = None
    return guess


def pass_on(b: Builder, table: Value, parameters: tuple[str, ...]) -> Value:
    """The call's own dict serves as the callee's, after a check that it names no parameter."""
    pointer = containers.exact_pointer_to(b, table, dict)
    fits = b.call("has_other_names", "i64", pointer, b.object(parameters), writes=FRAMES)
    b.check(b.binary("icmp ne", fits, 0), "parameter")
    return Boxed(pointer, (_with_any_keys(),), checked=dict)


@instruction("DICT_MERGE")
def _merge_any(b: Builder, *operands: Value) -> Value:
    target, source = operands[-1 - b.step.argument], operands[-1]
    pointers = [containers.exact_pointer_to(b, each, dict) for each in (target, source)]
    containers.require(b, "adds_only_names", *pointers)
    containers.change(b, "dict_update", b.run, *pointers, writes=TABLES)
    b.frame.slots[-1 - b.step.argument] = Boxed(pointers[0], (_with_any_keys(),), checked=dict)
    return NULL
