"""What each instruction reads and writes. A handler runs just before its instruction does."""

from __future__ import annotations

import functools
import types
from typing import TYPE_CHECKING, Any

from pyhook.guards._lookups import MISSING

from . import (
    attributes,
    bytecode,
    classes,
    contents,
    functions,
    items,
    objects,
    protocols,
    readings,
)
from .objects import is_a
from .rules import Reading

if TYPE_CHECKING:
    from .recorder import Recorder

Operands = tuple[Any, ...]


def unknown(recorder: Recorder, name: str, _: Operands) -> None:
    recorder.doubt(bytecode.unknown_instruction(name))


def load_arguments(recorder: Recorder, names: list[str], _: Operands) -> None:
    recorder.skip_this_instruction()
    for name in names:
        recorder.read_argument(name)


def load_global(recorder: Recorder, name: str, _: Operands) -> None:
    recorder.skip_this_instruction()
    recorder.activation.scope.read_global(recorder, name)


def store_global(recorder: Recorder, name: str, _: Operands) -> None:
    recorder.writes.global_name(recorder, recorder.activation.scope, name)


def load_cell(recorder: Recorder, _: str, operands: Operands) -> None:
    recorder.read_cell(operands[0])


def store_cell(recorder: Recorder, name: str, operands: Operands) -> None:
    if id(operands[0]) in recorder.cells:
        recorder.writes.cell(recorder, operands[0], name)


def import_module(recorder: Recorder, name: str, operands: Operands) -> None:
    level, from_list = operands
    recorder.activation.scope.read_import(recorder, name, level, has_from_list=bool(from_list))


def load_attribute(recorder: Recorder, name: str, operands: Operands) -> None:
    cls = type(operands[0])
    if cls is not list and cls is not dict and cls is not set:  # which have only their methods
        recorder.read_attribute(operands[0], name)


def load_inherited(recorder: Recorder, name: str, operands: Operands) -> None:
    maker, after, owner = operands
    if maker is super and is_a(after, type):
        recorder.follow(owner, attributes.read_inherited(recorder, after, owner, name))
    else:
        recorder.doubt("uses a `super` that is not the builtin")


def store_attribute(recorder: Recorder, name: str, operands: Operands) -> None:
    recorder.write_attribute(operands[1], name, operands[0])


def delete_attribute(recorder: Recorder, name: str, operands: Operands) -> None:
    recorder.write_attribute(operands[0], name, MISSING)


def load_item(recorder: Recorder, _: object, operands: Operands) -> None:
    items.load(recorder, *operands)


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


def measure(recorder: Recorder, _: object, operands: Operands) -> None:
    items.measure(recorder, operands[0])


@functools.cache
def _operator_reading(symbol: str) -> Reading:
    table = protocols.BINARY | protocols.COMPARISON | protocols.UNARY
    return Reading(table[symbol])


def _has_tensor(recorder: Recorder, operands: Operands) -> bool:
    return any(recorder.sort(type(each)).library for each in operands)


def binary(recorder: Recorder, symbol: str, operands: Operands) -> None:
    left, right = operands
    sort = recorder.sort(type(left))
    if sort.is_value and recorder.sort(type(right)).is_value:
        return
    if _has_tensor(recorder, operands):
        recorder.expose_all(operands, readings.ARRAYS)
        if symbol == "%" and type(left) is str:
            recorder.expose(right, readings.TEXT)
    elif symbol in ("+", "*", "+=", "*=") and all(
        type(each) is list or type(each) is tuple or type(each) is int for each in operands
    ):
        recorder.expose_all(operands[symbol == "+=" and type(left) is list :], readings.ITEMS)
    else:
        recorder.expose_all(operands, _operator_reading(symbol))
    if symbol[-1] == "=" and not recorder.is_opaque(sort.library):
        method = recorder.class_attribute(sort.cls, protocols.IN_PLACE[symbol])
        if is_a(method, objects.C_METHODS):
            recorder.writes.container(recorder, left)


def compare(recorder: Recorder, symbol: str, operands: Operands) -> None:
    reading = readings.ARRAYS if _has_tensor(recorder, operands) else _operator_reading(symbol)
    recorder.expose_all(operands, reading)


def unary(recorder: Recorder, name: str, operands: Operands) -> None:
    recorder.expose_all(operands, _operator_reading(name))


def identical(recorder: Recorder, _: object, operands: Operands) -> None:
    left, right = map(recorder.source_of, operands)
    if left and right and left is not right and type(operands[0]) is type(operands[1]):
        recorder.compared |= {id(left): left, id(right): right}


def test_truth(recorder: Recorder, _: object, operands: Operands) -> None:
    recorder.expose_all(operands, readings.TRUTH)


def iterate(recorder: Recorder, _: object, operands: Operands) -> None:
    recorder.expose_all(operands, readings.ITEMS)


def delegate(recorder: Recorder, _: object, operands: Operands) -> None:
    recorder.expose_all(operands, readings.DELEGATE)


def merge(recorder: Recorder, _: object, operands: Operands) -> None:
    items.take_pairs(recorder, operands[0])


def hash_all(recorder: Recorder, _: object, operands: Operands) -> None:
    recorder.expose_all(operands, readings.HASH)


def hash_items(recorder: Recorder, _: object, operands: Operands) -> None:
    recorder.expose_all(operands, readings.HASHED_ITEMS)


def hash_keys(recorder: Recorder, _: object, operands: Operands) -> None:
    recorder.expose_all(operands[::2], readings.HASH)


def to_text(recorder: Recorder, _: object, operands: Operands) -> None:
    recorder.expose_all(operands, readings.TEXT)


def enter_context(recorder: Recorder, _: object, operands: Operands) -> None:
    for name in sorted(protocols.CONTEXT):
        method = recorder.class_attribute(type(operands[0]), name)
        if is_a(method, objects.C_METHODS):
            recorder.call(method, operands, {})


def hand_back(recorder: Recorder, _: object, operands: Operands) -> None:
    for reading in list(recorder.consumed.get(id(recorder.activation.code), ())):
        recorder.expose_all(operands, reading)


def call(recorder: Recorder, names: tuple[str, ...], operands: Operands) -> None:
    first, second = operands[:2]  # the callable and its `self`, if it has one
    function = second if first is MISSING else first
    args = operands[2:] if first is MISSING or second is MISSING else operands[1:]
    count = len(args) - len(names)
    kwargs = dict(zip(names, args[count:], strict=True)) if names else {}
    recorder.call(function, args[:count], kwargs)


def call_with_names(recorder: Recorder, _: object, operands: Operands) -> None:
    call(recorder, operands[-1], operands[:-1])


def call_starred(recorder: Recorder, _: object, operands: Operands) -> None:
    function, args, *rest = (each for each in operands if each is not MISSING)
    kwargs = rest[0] if rest else {}  # always a dict that the call has just built
    if type(args) is tuple or type(args) is list:
        recorder.call(function, tuple(contents.read_items(recorder, args)), kwargs)
        return
    recorder.expose(args, readings.ITEMS)
    target = function.__func__ if type(function) is types.MethodType else function
    if type(target) is types.FunctionType:
        recorder.call(function, (), kwargs)
    else:  # the arguments are not known until the iterable has been used up
        recorder.expose_all((function, args, kwargs), readings.CALLBACKS)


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
    recorder.expose(operands[1], readings.CONTENTS)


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
    recorder.expose(subject, readings.MAPPING)
    recorder.expose(keys, readings.HASH)
