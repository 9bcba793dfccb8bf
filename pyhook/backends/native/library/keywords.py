"""Dicts that are passed on with `**`, whose keys a site expects to be the same each time."""

from __future__ import annotations

from ..ir.graph import STRUCTURE, TABLES
from ..specialise.builder import Builder, Unsupported
from ..specialise.registry import instruction
from ..specialise.values import NULL, Boxed, Value, sole_guess
from . import containers

_MEMORY = STRUCTURE | TABLES


def read(b: Builder, table: Value) -> dict[str, Value]:
    """Its items, after a check that it has the expected keys in the expected order."""
    guess = sole_guess(table)
    if type(table) is not Boxed or guess is None or guess.cls is not dict:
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
