"""Changes to an `OrderedDict`, and loops over one. Its keys are looked up as any dict's are."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Sequence

from ..ir.graph import NAMES, TABLES, Op
from ..ir.types import BOOL
from ..specialise import boxing
from ..specialise.builder import Builder, Unsupported
from ..specialise.guesses import Guess
from ..specialise.registry import Inline, function, instruction
from ..specialise.values import NULL, Scalar, Value, guesses_for, number_guess
from . import consumers, containers, dicts, scans
from .containers import pointer_to

_MEMORY = TABLES | NAMES  # It could be an instance's dict.
_VIEWS: dict[object, type] = {
    each: type(each(OrderedDict()))
    for each in (OrderedDict.keys, OrderedDict.values, OrderedDict.items)
}


def _operands(b: Builder, table: Value, key: Value, rest: Sequence[Value], *names: str) -> list[Op]:
    if not containers.are_keys(guesses_for(key)):
        raise Unsupported
    return [pointer_to(b, table, OrderedDict, *names), *boxing.lend(b, key, *rest)]


def _call(b: Builder, method: object, operands: list[Op], guesses: Sequence[Guess]) -> Value:
    words = containers.calling(b, method, *operands)
    return containers.take(b, "ordered_call", *words, writes=_MEMORY, guesses=guesses, frees=True)


def _flag(b: Builder, last: Value | None) -> Scalar:
    if last is not None and number_guess(last) is not BOOL:
        raise Unsupported
    return b.number(last or b.constant(True))


@function(OrderedDict)
def _construct(b: Builder, /) -> Value:
    return containers.make(b, OrderedDict, (), "call_builtin", *containers.calling(b, OrderedDict))


@instruction("STORE_SUBSCR")
def _set_item(b: Builder, value: Value, table: Value, key: Value) -> Value:
    operands = _operands(b, table, key, [value], "__setitem__")
    dicts.note(table, key, value)
    containers.change(b, "ordered_store", b.run, *operands, writes=_MEMORY, frees=True)
    return NULL


@instruction("DELETE_SUBSCR")
def _delete_item(b: Builder, table: Value, key: Value) -> Value:
    _call(b, OrderedDict.pop, _operands(b, table, key, [], "__delitem__"), ())
    return NULL


@function(OrderedDict.pop)
def _pop(b: Builder, table: Value, key: Value, /, *default: Value) -> Value:
    return _call(b, b.callee, _operands(b, table, key, default), dicts.values_at(table, key))


@function(OrderedDict.move_to_end)
def _move(b: Builder, table: Value, /, key: Value, last: Value | None = None) -> Value:
    _call(b, b.callee, _operands(b, table, key, [_flag(b, last)]), ())
    return b.constant(None)


@function(OrderedDict.popitem)
def _pop_item(b: Builder, table: Value, /, last: Value | None = None) -> Value | None:
    if not containers.are_keys(containers.parts_of(table)):
        return None
    is_last = b.cast("zext", _flag(b, last).part, "i64")
    operands = b.run, b.object(b.callee), pointer_to(b, table, OrderedDict), is_last
    return containers.take(
        b, "ordered_pop_item", *operands, writes=_MEMORY, guesses=[Guess(tuple, 2)], frees=True
    )


@function(*_VIEWS)
def _view(b: Builder, table: Value, /) -> Value:
    return scans.new_real(b, b.callee, pointer_to(b, table, OrderedDict), cls=_VIEWS[b.callee])


@instruction("GET_ITER")
@function(iter)
def _iterate(b: Builder, source: Value, /) -> Value | None:
    if not containers.are_keys(containers.parts_of(source)):
        return None
    pointer = pointer_to(b, source, (OrderedDict, *_VIEWS.values()), "__iter__")
    return scans.new_real(b, iter, pointer, cls=scans.ORDERED)


@function(list)
def _collect(b: Builder, source: Value, /) -> Inline | None:
    containers.exact_pointer_to(b, source, OrderedDict, *_VIEWS.values())
    return consumers.gather(b, source)
