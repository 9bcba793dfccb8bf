"""Makes real objects of unboxed and virtual values."""

from __future__ import annotations

import collections

from pyhook.compiler import MISSING

from ..ir.emitter import bits_of
from ..ir.graph import FRAMES, Op
from ..ir.types import FLOAT, INT, LONG
from . import references
from .builder import Builder, Change, Unsupported
from .shapes import Describer
from .state import STALE, UNSURE, State
from .values import (
    ITERATORS,
    MUTABLE,
    NULL,
    Boxed,
    Scalar,
    Union,
    Value,
    Virtual,
    guesses_for,
    has_iterator,
    is_plain,
    is_virtual,
    options_of,
)


def _bits(b: Builder, part: Op) -> Op:
    return b.cast("zext", b.cast("bitcast", part, f"i{bits_of(part.type)}"), "i64")


def _make(b: Builder, routine: str, *operands: Op | int) -> Op:
    return b.call(routine, "ptr", b.run, *operands, writes=FRAMES)


def own(b: Builder, value: Value) -> Op:
    """A new reference, or null for NULL. What has an identity must have been materialised."""
    if value is NULL:
        return b.const(0, "ptr")
    if type(value) is Boxed:
        return references.share(b, value.pointer)
    if type(value) is Scalar and value.type.family != "c":
        number, part = value.type, value.part
        if value.original is not MISSING:
            return references.share(b, b.object(value.original))
        if number.family == "b":
            truth = b.select(part, b.object(number.cls(True)), b.object(number.cls(False)))
            return references.share(b, truth)
        if number is LONG:
            return _make(b, "box_long", *value.parts)
        if number in (INT, FLOAT):
            return _make(b, "box_int" if number is INT else "box_float", part)
        return _make(b, "box_scalar", b.object(number.cls), _bits(b, part))
    if type(value) is Scalar and value.type.cls is complex and value.original is MISSING:
        return _make(b, "box_complex", *value.parts)
    if type(value) is Virtual and (made := _own_virtual(b, value)) is not None:
        return made
    if type(value) is Union and (made := _own_union(b, value)) is not None:
        return made
    describer = Describer()
    shape = b.object(describer.shape(value))
    return _make(b, "box", shape, b.buffer(*describer.words))


def _own_virtual(b: Builder, value: Virtual) -> Op | None:
    kind, parts = value.kind, value.items
    if kind == "slice":
        known = [
            each.constant if type(each) is Boxed else getattr(each, "original", MISSING)
            for each in parts
        ]
        if not any(each is MISSING for each in known):
            return references.share(b, b.object(slice(*known)))
        return _make(b, "box_slice", *(own(b, each) for each in parts))
    if kind == "character":
        return _make(b, "box_character", parts[0].part)
    if kind == "method" and value.detail is None:
        return _make(b, "box_method", *(own(b, each) for each in parts))
    if kind == "method":
        return _make(b, "box_builtin_method", b.object(value.detail), own(b, parts[1]))
    if kind == "cell":
        return _make(b, "box_cell", own(b, parts[0]))
    if kind == "function":
        made = _make(b, "box_function", b.object(value.detail.code), parts[0].pointer)
        for field, each in zip(value.detail.fields, parts[1:], strict=True):
            b.call("set_function_field", "void", made, field, own(b, each), writes=FRAMES)
        return made
    if kind == "generator":
        return _make(b, "box_generator", *(own(b, each) for each in parts))
    if kind == "indexing" and getattr(parts[0], "checked", None) in (list, tuple, str, bytes):
        return _make(b, "box_indexing", b.object(parts[0].checked), own(b, parts[0]), parts[1].part)
    if kind in ("entries", "scanning"):
        cls = type(value.detail({})) if value.detail else set
        words = (each.part for each in parts[1:])
        routine = "box_view" if kind == "entries" else "box_scanning"
        return _make(b, routine, b.object(cls), own(b, parts[0]), *words)
    if kind in ("counting", "range"):
        return _make(b, f"box_{kind}", *(each.part for each in parts))
    if kind == "unwound":
        return _make(b, "box_unwound", b.buffer(*(own(b, each) for each in parts)), len(parts))
    if kind not in ("tuple", "list", "instance"):
        return None
    boxes: dict[Value, Op] = {}
    items = b.buffer(
        *[
            references.share(b, boxes[x]) if x in boxes else boxes.setdefault(x, own(b, x))
            for x in parts
        ]
    )
    if kind != "instance":
        return _make(b, f"box_{kind}", items, len(parts))
    layout = value.detail
    return _make(b, "box_instance", b.object(layout.cls), b.object(layout.places), items)


def _as_option(b: Builder, value: Value) -> tuple[Op, Op] | None:
    """A number's class and bits, or else null and a borrowed object or null."""
    null = b.const(0, "ptr")
    if value is NULL:
        return null, b.const(0)
    if type(value) is Boxed:
        return null, b.cast("ptrtoint", value.pointer, "i64")
    if type(value) is not Scalar or value.type.family not in "biuf":
        return None
    if value.type.family != "b":
        return b.object(value.type.cls), _bits(b, value.part)
    truth = b.select(value.part, *(b.object(value.type.cls(each)) for each in (1, 0)))
    return null, b.cast("ptrtoint", truth, "i64")


def _own_union(b: Builder, value: Union) -> Op | None:
    """Options that take no branch."""
    numbers = {each.type: each.part for each in value.options if type(each) is Scalar}
    if len(value.options) == 2 and set(numbers) == {INT, FLOAT}:
        is_float = b.binary("icmp eq", value.tag, list(numbers).index(FLOAT))
        return _make(b, "box_number", b.cast("zext", is_float, "i64"), numbers[INT], numbers[FLOAT])
    if len(value.options) == 2 and NULL in value.options and not numbers:
        one = value.options[value.options[0] is NULL]
        if type(one) is Boxed:
            is_one = b.binary("icmp eq", value.tag, value.options.index(one))
            return references.share(b, b.select(is_one, one.pointer, 0), may_be_null=True)
    options = [_as_option(b, each) for each in value.options]
    if None in options:
        return None
    cls, bits = options[0]  # type: ignore[misc]
    for tag, option in enumerate(filter(None, options[1:]), 1):
        is_this = b.binary("icmp eq", value.tag, tag)
        cls, bits = b.select(is_this, option[0], cls), b.select(is_this, option[1], bits)
    return _make(b, "box_either", cls, bits)


def identities_in(value: Value, kinds: tuple[str, ...] = ("view", *MUTABLE)) -> list[Value]:
    """The parts that must not be boxed twice, inner ones first. An iterator's view is private."""
    if type(value) is Union:
        return [value] if any(identities_in(each, kinds) for each in value.options) else []
    if type(value) is not Virtual:
        return []
    inner = MUTABLE if value.kind in ITERATORS else kinds
    found = [part for item in value.items for part in identities_in(item, inner)]
    return [*found, value] if value.kind in kinds else found


def aliased(state: State, values: list[Value]) -> list[Value]:
    """Those that the state has in more than one place."""
    counts = collections.Counter(part for _, _, value in state for part in identities_in(value))
    return [each for each in values if counts[each] > 1]


def replace(b: Builder, old: Value, new: Value) -> Change:
    """Puts a value wherever another was. Gives what does the same for values outside the state."""
    done = {old: new}

    def change(value: Value) -> Value:
        if type(value) is Virtual and value not in done:
            items = tuple(map(change, value.items))
            is_same = items == value.items
            done[value] = value if is_same else Virtual(value.kind, *items, detail=value.detail)
        return done.get(value, value)

    b.state.rewrite(change)
    b.changes.append(change)
    return change


def is_unboxed(value: Value) -> bool:
    """Whether each box of it could be another object."""
    return any(
        type(each) is Scalar and each.original is MISSING and each.type.family != "b"
        for each in options_of(value)
    )


def box_number(b: Builder, value: Value) -> Value:
    """Puts the one box in each variable and operand that has the number."""
    if identities_in(value) or has_iterator(value) or NULL in options_of(value):
        return value
    boxed = Boxed(references.adopt(b, own(b, value)), guesses_for(value))
    boxed.checked = value.type.cls if type(value) is Scalar else None
    for frame, index, each in list(b.state):
        if each is value:
            frame.slots = [*frame.slots[:index], boxed, *frame.slots[index + 1 :]]
            frame.held[index] = min(frame.held[index], STALE if is_plain(value) else UNSURE)
    return boxed


def shared_number(b: Builder, value: Value) -> Value:
    """A number that is about to be stored needs one box, if a variable may pass it on again."""
    is_needed = is_unboxed(value) and any(
        each is value and frame.script.passes_on(index, frame.index)
        for frame, index, each in b.state
    )
    return box_number(b, value) if is_needed else value


def _with_shared_numbers(b: Builder, value: Value) -> Value:
    """The same for the items of a tuple or an instance. The result is only to be allocated."""
    if type(value) is not Virtual or value.kind not in ("tuple", "instance"):
        return shared_number(b, value)
    items = {each: _with_shared_numbers(b, each) for each in value.items}
    is_same = all(old is new for old, new in items.items())
    return (
        value
        if is_same
        else Virtual(value.kind, *map(items.__getitem__, value.items), detail=value.detail)
    )


def materialise(b: Builder, value: Value) -> Change:
    """Makes the real object, whose own parts must be real already."""
    may_be_null = NULL in options_of(value)
    guesses = guesses_for(value)
    boxed = Boxed(references.adopt(b, own(b, _with_shared_numbers(b, value)), may_be_null), guesses)
    boxed.is_safe = type(value) is Virtual
    if is_virtual(value, "cell", "function", "generator"):
        boxed.checked = guesses[0].cls
    return replace(b, value, maybe_null(b, boxed) if may_be_null else boxed)


def escape(b: Builder, *values: Value, kinds: tuple[str, ...] = ("view", *MUTABLE)) -> list[Value]:
    """The same values, once each part of them that has an identity is a real object."""
    current = list(values)
    for index in range(len(current)):
        while parts := identities_in(current[index], kinds):
            current = list(map(materialise(b, parts[0]), current))
    return current


def with_real_iterators(b: Builder, *values: Value) -> list[Value]:
    """As `escape`. A virtual iterator can be in only one place, so these are made real too."""
    current = escape(b, *values)
    for index in range(len(current)):
        if has_iterator(current[index]):
            for frame, place, each in b.state:
                if each is current[index]:  # The real frame has at most its sequences.
                    frame.held[place] = min(frame.held[place], UNSURE)
            current = list(map(materialise(b, current[index]), current))
    return current


def maybe_null(b: Builder, value: Boxed) -> Union:
    return Union(b.cast("zext", b.binary("icmp ne", value.pointer, 0), "i64"), (NULL, value))


def check_storable(b: Builder, value: Value) -> None:
    if has_iterator(value):
        raise Unsupported
    b.without_identity(value)
    for each in value.items if type(value) is Virtual else ():
        check_storable(b, each)


def storable(b: Builder, *values: Value) -> list[Value]:
    """The same values, fit for `own` and then for a container. This makes checks."""
    for each in values:
        check_storable(b, each)
    return [_with_shared_numbers(b, each) for each in escape(b, *values)]


def pointer_to(b: Builder, value: Value, may_be_null: bool = False) -> Op:
    """For a routine to borrow. A box that this takes lasts until the step ends."""
    if type(value) is Boxed:
        return value.pointer
    if type(value) is Scalar and value.original is not MISSING:
        return b.object(value.original)
    return references.adopt(b, own(b, value), may_be_null)


def lend(b: Builder, *values: Value) -> list[Op]:
    """The same, once they are fit for a container."""
    return [pointer_to(b, each) for each in storable(b, *values)]
