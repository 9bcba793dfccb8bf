"""Lists, which compiled code keeps unboxed. src/native/list.h is the other side."""

from __future__ import annotations

from collections.abc import Sequence

from pyhook.compiler import Refusal

from .. import _kinds as k
from .._abi import ABI
from . import casts, positions, sites, words
from .emitter import Emitter, Unreachable
from .program import number
from .sites import Attempt
from .words import BYTE, WORD, WORDS, Part, Value


def _field(e: Emitter, items: Value, index: int) -> Part:
    return e.builder.gep(e.builder.inttoptr(items.part, WORDS), [WORD(index)])


def _read(e: Emitter, items: Value, index: int) -> Part:
    return words.mark(e.builder.load(_field(e, items, index)), "list")


def length(e: Emitter, items: Value) -> Part:
    return words.limit_size(_read(e, items, ABI.list_size))


def _place(e: Emitter, items: Value, index: Part) -> Part:
    offset = e.builder.mul(index, WORD(k.width(e.program.item_kind(items.kind))))
    return e.builder.gep(e.builder.inttoptr(_read(e, items, ABI.list_items), WORDS), [offset])


def item(e: Emitter, items: Value, index: Part) -> Value:
    """For an index that is in range."""
    kind = e.program.item_kind(items.kind)
    if kind == k.NEVER:
        e.builder.unreachable()
        raise Unreachable
    return words.load(e.builder, kind, _place(e, items, index), "item")


def _as_item(e: Emitter, kind: k.OpenList, value: Value) -> Value:
    if any(
        isinstance(each, k.Group) and each.tag not in ("tuple", "range", "character")
        for each in k.walk(value.kind)
    ):
        raise Refusal(f"a list of {k.describe(value.kind)} cannot be compiled")
    sites.check_boxable(e, value.kind)
    return e.convert(value, e.program.widen_items(kind, value.kind))


def _put(e: Emitter, items: Value, index: Part, value: Value) -> None:
    e.retain(value)
    words.store(e.builder, value, _place(e, items, index), "item")


def _made(e: Emitter, kind: k.OpenList, name: str, *arguments: Part) -> Value:
    address = e.external(name, WORD, *arguments)
    e.fail_if(e.builder.icmp_signed("==", address, WORD(0)))
    return e.own(Value(kind, (address,)))


def build(e: Emitter, values: Sequence[Value]) -> Value:
    kind = e.program.open_list(e.statement)
    converted = [_as_item(e, kind, value) for value in values]
    layout = number(e.program.allocated, e.program.item_kind(kind))
    items = _made(e, kind, "pyhook_make_list", e.call, layout, WORD(len(values)))
    for index, value in enumerate(converted):
        _put(e, items, WORD(index), value)
    return items


def copy(e: Emitter, items: Value) -> Value:
    return _made(e, items.kind, "pyhook_slice_list", items.part, WORD(0), WORD(1), length(e, items))


def _note_write(e: Emitter, items: Value) -> None:
    e.program.written_lists.add(items.kind.cell)


def get_item(e: Emitter, items: Value, index: Value) -> Value:
    attempt = Attempt(e, "[][{0}]", index)
    if casts.is_index(index):
        return item(e, items, positions.position(attempt, index, length(e, items)))
    if not positions.is_plain_slice(index):
        sites.raise_error(e, "[][{0}]", _checked_index(index))
    start, step, count, _ = positions.span(attempt, index, length(e, items))
    return _made(e, items.kind, "pyhook_slice_list", items.part, start, step, count)


def _checked_index(index: Value) -> Value:
    """An index that a list is sure to reject."""
    if not index.is_number() and index.kind != k.NONE:
        raise Refusal(f"indexing a list with {k.describe(index.kind)} cannot be compiled")
    return index


def set_item(e: Emitter, items: Value, index: Value, value: Value) -> Value:
    _note_write(e, items)
    if index.is_group("slice"):
        return _replace_slice(e, items, index, value)
    if not casts.is_index(index):
        sites.raise_error(e, "[][{0}] = 0", _checked_index(index))
    value = _as_item(e, items.kind, value)
    place = positions.position(Attempt(e, "[][{0}] = 0", index), index, length(e, items))
    old = item(e, items, place)
    _put(e, items, place, value)
    e.release(old)
    return words.NONE


def delete_item(e: Emitter, items: Value, index: Value) -> Value:
    _note_write(e, items)
    if index.is_group("slice"):
        return _replace_slice(e, items, index, None)
    if not casts.is_index(index):
        sites.raise_error(e, "del [][{0}]", _checked_index(index))
    place = positions.position(Attempt(e, "del [][{0}]", index), index, length(e, items))
    return _splice(e, items, place, e.builder.add(place, WORD(1)), None)


def _replace_slice(e: Emitter, items: Value, index: Value, source: Value | None) -> Value:
    is_list = source is None or isinstance(source.kind, k.OpenList)
    if not positions.is_plain_slice(index) or index.items[2].kind != k.NONE or not is_list:
        raise Refusal("this assignment to a slice of a list cannot be compiled")
    start, _, count, _ = positions.span(Attempt(e, "[][{0}]", index), index, length(e, items))
    return _splice(e, items, start, e.builder.add(start, count), source)


def _splice(e: Emitter, items: Value, start: Part, stop: Part, source: Value | None) -> Value:
    if source is not None:
        e.program.merge_lists(items.kind, source.kind)
    address = WORD(0) if source is None else source.part
    e.succeed(e.external("pyhook_splice_list", BYTE, items.part, start, stop, address))
    return words.NONE


def extend(e: Emitter, items: Value, source: Value) -> Value:
    _note_write(e, items)
    return _splice(e, items, length(e, items), length(e, items), source)


def concatenate(e: Emitter, left: Value, right: Value) -> Value:
    joined = copy(e, left)
    _splice(e, joined, length(e, left), length(e, left), right)
    return joined


def replace_all(e: Emitter, items: Value, source: Value | None) -> Value:
    _note_write(e, items)
    return _splice(e, items, WORD(0), length(e, items), source)


def repeat(e: Emitter, items: Value, times: Value) -> Value:
    count = casts.as_index(Attempt(e, "[] * {0}", times), times)
    return _made(e, items.kind, "pyhook_repeat_list", items.part, count)


def append(e: Emitter, items: Value, value: Value) -> Value:
    builder = e.builder
    _note_write(e, items)
    value, size = _as_item(e, items.kind, value), length(e, items)
    with e.rarely(builder.icmp_signed("==", size, _read(e, items, ABI.list_capacity))):
        e.succeed(e.external("pyhook_open_list", BYTE, items.part, size))
    words.mark(builder.store(builder.add(size, WORD(1)), _field(e, items, ABI.list_size)), "list")
    _put(e, items, size, value)
    return words.NONE


def _insert(e: Emitter, items: Value, index: Value, value: Value) -> Value:
    _note_write(e, items)
    value = _as_item(e, items.kind, value)
    tail = words.group("slice", (index, words.NONE, words.NONE))
    place = positions.span(Attempt(e, "[].insert({0}, 0)", index), tail, length(e, items)).start
    e.succeed(e.external("pyhook_open_list", BYTE, items.part, place))
    _put(e, items, place, value)
    return words.NONE


def _pop(e: Emitter, items: Value, index: Value) -> Value:
    _note_write(e, items)
    size = length(e, items)
    attempt = Attempt(e, "([0] * {0}).pop({1})", words.integer(size), index)
    place = positions.position(attempt, index, size)
    value = item(e, items, place)
    e.retain(value)
    e.own(value)
    _splice(e, items, place, e.builder.add(place, WORD(1)), None)
    return value


def call_method(e: Emitter, items: Value, name: str, arguments: Sequence[Value]) -> Value | None:
    count = len(arguments)
    if name == "append" and count == 1:
        return append(e, items, *arguments)
    if name == "insert" and count == 2 and casts.is_index(arguments[0]):
        return _insert(e, items, *arguments)
    if name == "pop" and count <= 1 and all(map(casts.is_index, arguments)):
        return _pop(e, items, arguments[0] if arguments else words.integer(-1))
    if count:
        return None
    if name == "copy":
        return copy(e, items)
    if name == "clear":
        return replace_all(e, items, None)
    if name == "reverse":
        backwards = words.group("slice", (words.NONE, words.NONE, words.integer(-1)))
        return replace_all(e, items, get_item(e, items, backwards))
    return None
