"""Missing keys and indices that a handler expects. specialise/catching.py has the rest."""

from __future__ import annotations

from pyhook.compiler import MISSING

from ..specialise import boxing, classes
from ..specialise.builder import Builder, class_guess
from ..specialise.comparing import takes_methods
from ..specialise.registry import Raising, instruction
from ..specialise.values import NULL, Boxed, Value, Virtual, is_virtual, number_guess
from . import containers, dicts, sequences

_INDEXED = {list: "list", tuple: "tuple", str: "string"}


@instruction("failing BINARY_SUBSCR")
@takes_methods
def _missing_key(b: Builder, table: Value, key: Value) -> Raising | None:
    pointer = containers.pointer_to(b, table, dict, "__getitem__")
    hooks = [classes.lookup(b, each.cls, "__missing__") for each in containers.guesses_of(table)]
    if any(each is not MISSING for each in hooks):
        return None
    (key,) = boxing.storable(b, key)
    found = b.present(containers.value_for(b, pointer, key, b.object(MISSING)), "element")
    return Raising(
        b.binary("icmp eq", found, b.object(MISSING)),
        KeyError,
        key,
        lambda: b.stored(lambda _: b.here(found), dicts.values_at(table, key)),
    )


@instruction("failing BINARY_SUBSCR")
def _missing_index(b: Builder, source: Value, key: Value) -> Raising | None:
    name = _INDEXED.get(class_guess(source))
    if name is None or type(source) is not Boxed or not number_guess(key):
        return None
    sequence, index = sequences.open_sequence(b, source), b.index(key)
    place = b.select(b.binary("icmp slt", index, 0), b.binary("add", index, sequence.size), index)
    return Raising(
        b.binary("icmp uge", place, sequence.size),
        IndexError,
        b.constant(f"{name} index out of range"),
        lambda: sequence.get(b.here(place)),
    )


@instruction("PUSH_EXC_INFO")
def _start_handling(b: Builder, error: Value) -> list[Value] | None:
    return [Virtual("handled", error), error] if is_virtual(error, "raised") else None


@instruction("CHECK_EXC_MATCH")
def _matches(b: Builder, error: Value, wanted: Value) -> Value | None:
    given = wanted.children() if is_virtual(wanted, "tuple") else [wanted]
    if type(error) is not Virtual or not all(type(each) is Boxed for each in given):
        return None
    found = [b.identify(each) for each in given]  # type: ignore[arg-type]
    if not all(issubclass(type(x), type) and classes.derives(x, BaseException) for x in found):
        return None
    return b.boolean(any(classes.derives(error.detail, each) for each in found))


@instruction("POP_EXCEPT")
def _end_handling(b: Builder, outer: Value) -> Value | None:
    return NULL if is_virtual(outer, "handled") else None
