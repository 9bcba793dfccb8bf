"""What each instruction reads and writes. Each callback runs just before its instruction does."""

import functools
import types
from collections.abc import Callable
from typing import Any

from pyhook._bytecode import decoding
from pyhook._inference import patterns, protocols
from pyhook._inference.patterns import AccessPattern
from pyhook._inference.record import items, writes
from pyhook._inference.record.recorder import Recorder
from pyhook._state import attributes, classes, contents, functions, objects
from pyhook._state.effects import EffectKind
from pyhook._state.objects import is_a
from pyhook.guards._lookups import MISSING

Operands = tuple[Any, ...]
Callback = Callable[[Recorder, Any, Operands], object]


def _accessing(access: AccessPattern) -> Callback:
    return lambda recorder, _, operands: recorder.read_all_opaque(operands, access)


def _passing(function: Callable[..., None]) -> Callback:
    return lambda recorder, _, operands: function(recorder, *operands)


test_truth = _accessing(patterns.TRUTH)
iterate = _accessing(patterns.ITEMS)
delegate = _accessing(patterns.DELEGATE)
hash_all = _accessing(patterns.HASH)
hash_items = _accessing(patterns.HASHED_ITEMS)
to_text = _accessing(patterns.TEXT)
load_item = _passing(items.load)
measure = _passing(items.measure)
merge = _passing(items.take_pairs)


def unknown(recorder: Recorder, name: str, _: Operands) -> None:
    recorder.unguardable(decoding.unknown_instruction(name))


def load_arguments(recorder: Recorder, names: list[str], _: Operands) -> None:
    recorder.skip_this_instruction()
    for name in names:
        recorder.read_argument(name)


def load_global(recorder: Recorder, name: str, _: Operands) -> None:
    recorder.skip_this_instruction()
    recorder.activation.scope.read_global(recorder, name)


def store_global(recorder: Recorder, name: str, _: Operands) -> None:
    writes.global_name(recorder, recorder.activation.scope, name)


def load_cell(recorder: Recorder, _: str, operands: Operands) -> None:
    recorder.read_cell(operands[0])


def store_cell(recorder: Recorder, name: str, operands: Operands) -> None:
    if id(operands[0]) in recorder.cells:
        writes.cell(recorder, operands[0], name)


def import_module(recorder: Recorder, name: str, operands: Operands) -> None:
    level, from_list = operands
    recorder.activation.scope.read_import(recorder, name, level, has_from_list=bool(from_list))


def load_attribute(recorder: Recorder, name: str, operands: Operands) -> None:
    cls = type(operands[0])
    if cls is not list and cls is not dict and cls is not set:  # These have only methods.
        recorder.read_attribute(operands[0], name)


def load_inherited(recorder: Recorder, name: str, operands: Operands) -> None:
    maker, after, owner = operands
    if maker is super and is_a(after, type):
        recorder.follow(owner, attributes.read_inherited(recorder, after, owner, name))
    else:
        recorder.unguardable("uses a `super` that is not the builtin", EffectKind.CALL)


def store_attribute(recorder: Recorder, name: str, operands: Operands) -> None:
    recorder.write_attribute(operands[1], name, operands[0])


def delete_attribute(recorder: Recorder, name: str, operands: Operands) -> None:
    recorder.write_attribute(operands[0], name, MISSING)


def load_slice(recorder: Recorder, _: object, operands: Operands) -> None:
    items.load(recorder, operands[0], slice(*operands[1:]))


def store_item(recorder: Recorder, _: object, operands: Operands) -> None:
    items.store(recorder, operands[1], operands[2], operands[0])


def store_slice(recorder: Recorder, _: object, operands: Operands) -> None:
    items.store(recorder, operands[1], slice(*operands[2:]), operands[0])


def delete_item(recorder: Recorder, _: object, operands: Operands) -> None:
    items.store(recorder, operands[0], operands[1], MISSING)


def contains(recorder: Recorder, _: object, operands: Operands) -> None:
    items.contains(recorder, operands[1], operands[0])


@functools.cache
def _operator_access(symbol: str) -> AccessPattern:
    table = protocols.BINARY | protocols.COMPARISON | protocols.UNARY
    return AccessPattern(table[symbol])


def _has_tensor(recorder: Recorder, operands: Operands) -> bool:
    return any(recorder.traits(type(each)).library for each in operands)


def binary(recorder: Recorder, symbol: str, operands: Operands) -> None:
    left, right = operands
    traits = recorder.traits(type(left))
    if traits.is_value and recorder.traits(type(right)).is_value:
        return
    if _has_tensor(recorder, operands):
        recorder.read_all_opaque(operands, patterns.ARRAYS)
        if symbol == "%" and type(left) is str:
            recorder.read_opaque(right, patterns.TEXT)
    elif symbol in ("+", "*", "+=", "*=") and all(
        type(each) is list or type(each) is tuple or type(each) is int for each in operands
    ):
        recorder.read_all_opaque(operands[symbol == "+=" and type(left) is list :], patterns.ITEMS)
    else:
        recorder.read_all_opaque(operands, _operator_access(symbol))
    if symbol[-1] == "=" and not recorder.is_opaque(traits.library):
        method = recorder.class_attribute(traits.cls, protocols.IN_PLACE[symbol])
        if is_a(method, objects.C_METHODS):
            writes.container(recorder, left)


def compare(recorder: Recorder, symbol: str, operands: Operands) -> None:
    access = patterns.ARRAYS if _has_tensor(recorder, operands) else _operator_access(symbol)
    recorder.read_all_opaque(operands, access)


def unary(recorder: Recorder, name: str, operands: Operands) -> None:
    recorder.read_all_opaque(operands, _operator_access(name))


def identical(recorder: Recorder, _: object, operands: Operands) -> None:
    left, right = map(recorder.place_of, operands)
    if left and right and left is not right and type(operands[0]) is type(operands[1]):
        recorder.compared |= {id(left): left, id(right): right}


def hash_keys(recorder: Recorder, _: object, operands: Operands) -> None:
    recorder.read_all_opaque(operands[::2], patterns.HASH)


def enter_context(recorder: Recorder, _: object, operands: Operands) -> None:
    for name in sorted(protocols.CONTEXT):
        method = recorder.class_attribute(type(operands[0]), name)
        if is_a(method, objects.C_METHODS):
            recorder.call(method, operands, {})


def hand_back(recorder: Recorder, _: object, operands: Operands) -> None:
    for access in list(recorder.consumed.get(id(recorder.activation.code), ())):
        recorder.read_all_opaque(operands, access)


def call(recorder: Recorder, names: tuple[str, ...], operands: Operands) -> Operands | None:
    """Gives other operands if a back end has a substitute for the callable."""
    first, second = operands[:2]  # the callable and its `self`, if it has one
    function = second if first is MISSING else first
    args = operands[2:] if first is MISSING or second is MISSING else operands[1:]
    count = len(args) - len(names)
    kwargs = dict(zip(names, args[count:], strict=True)) if names else {}
    recorder.call(function, args[:count], kwargs)
    return _substituted(recorder, operands, args)


def _substituted(recorder: Recorder, operands: Operands, args: Operands) -> Operands | None:
    at = 1 if operands[0] is MISSING else 0
    substitute = recorder.substitute and recorder.substitute(operands[at], args)
    return None if substitute is None else (*operands[:at], substitute, *operands[at + 1 :])


def call_with_names(recorder: Recorder, _: object, operands: Operands) -> Operands | None:
    others = call(recorder, operands[-1], operands[:-1])
    return others and (*others, operands[-1])


def call_starred(recorder: Recorder, _: object, operands: Operands) -> Operands | None:
    function, args, *rest = (each for each in operands if each is not MISSING)
    kwargs = rest[0] if rest else {}  # The call has just built this dict.
    if type(args) is tuple or type(args) is list:
        args = tuple(contents.read_items(recorder, args))
        recorder.call(function, args, kwargs)
        return _substituted(recorder, operands, args)
    recorder.read_opaque(args, patterns.ITEMS)
    target = function.__func__ if type(function) is types.MethodType else function
    if type(target) is types.FunctionType:
        recorder.call(function, (), kwargs)
    else:  # The arguments are not known until the iterable has been used up.
        recorder.read_all_opaque((function, args, kwargs), patterns.CALLBACKS)
    return _substituted(recorder, operands, ())


def raise_exception(recorder: Recorder, _: object, operands: Operands) -> None:
    for raised in operands:
        if is_a(raised, type):
            recorder.call(raised, (), {})


def handle_exception(recorder: Recorder, _: object, __: Operands) -> None:
    """If the last function called never started, its defaults may be why."""
    if recorder.awaited is not None:
        functions.read_defaults(recorder, recorder.awaited)


def match_exception(recorder: Recorder, _: object, operands: Operands) -> None:
    recorder.guard_bases(type(operands[0]))
    recorder.read_opaque(operands[1], patterns.CONTENTS)


def match_class(recorder: Recorder, count: int, operands: Operands) -> None:
    subject, cls, names = operands
    classes.check_instance(recorder, subject, cls)
    if count and (positional := recorder.class_attribute(cls, "__match_args__")) is not MISSING:
        names += positional[:count]
    for name in names:
        recorder.read_attribute(subject, name)


def match_keys(recorder: Recorder, _: object, operands: Operands) -> None:
    subject, keys = operands
    recorder.read_attribute(subject, "get")
    recorder.read_opaque(subject, patterns.MAPPING)
    recorder.read_opaque(keys, patterns.HASH)
