"""Python's operators on values of any kind. Each picks the module that knows its operands."""

from __future__ import annotations

import numpy as np

from pyhook.compiler import Refusal

from .. import _kinds as k
from . import (
    arithmetic,
    arrays,
    casts,
    folds,
    grids,
    lists,
    objects,
    sequences,
    sites,
    strings,
    vectors,
    words,
)
from .emitter import Emitter
from .words import WORD, Part, Value, boolean


def truth(e: Emitter, value: Value) -> Part:
    kind = value.kind
    if isinstance(kind, k.Union):
        return e.split([value], lambda each: boolean(truth(e, each))).part
    if isinstance(kind, k.Number):
        return casts.is_nonzero(e, value)
    if isinstance(kind, k.Constant):
        return boolean(bool(kind.value)).part
    if value.is_group("tuple"):
        return boolean(bool(kind.items)).part
    if isinstance(kind, (k.OpenList, k.Buffer)):
        return e.builder.icmp_signed("!=", sequences.length(e, value), WORD(0))
    return sites.expect(e, "not not {0}", [value], k.BOOL).part


def negate(e: Emitter, value: Value) -> Value:
    test = boolean(truth(e, value))
    return boolean(e.builder.not_(test.part) if test.known is None else not test.known)


def unary(e: Emitter, text: str, operand: Value) -> Value:
    if isinstance(operand.kind, k.Union):
        return e.split([operand], lambda each: unary(e, text, each))
    if operand.is_number():
        return arithmetic.unary(e, text, operand)
    return sites.interpret(e, text, operand, dense=True)


def binary(e: Emitter, symbol: str, left: Value, right: Value) -> Value:
    if isinstance(left.kind, k.Union) or isinstance(right.kind, k.Union):
        return e.split([left, right], lambda *pair: binary(e, symbol, *pair))
    if symbol in ("is", "is not"):
        same = _is_same(e, left, right)
        return same if symbol == "is" else negate(e, same)
    if left.is_number() and right.is_number():
        return arithmetic.binary(e, symbol, left, right)
    if (fused := vectors.operator(e, symbol, left, right)) is not None:
        return vectors.force(e, fused)
    are_lists = [isinstance(each.kind, k.OpenList) for each in (left, right)]
    if symbol == "+" and all(are_lists):
        return lists.concatenate(e, left, right)
    if symbol == "+" and left.is_group("tuple") and right.is_group("tuple"):
        return words.group("tuple", left.items + right.items)
    if symbol == "*" and are_lists[0] and casts.is_index(right):
        return lists.repeat(e, left, right)
    if symbol == "*" and are_lists[1] and left.kind in (k.INT, k.BOOL):
        return lists.repeat(e, right, left)
    if symbol == "*" and (left.is_group("tuple") or right.is_group("tuple")):
        raise Refusal("repeating a tuple cannot be compiled")
    if symbol in ("==", "!=") and _is_text(left) and _is_text(right):
        return boolean((left.kind == right.kind) == (symbol == "=="))
    if symbol in arithmetic.COMPARISONS and (found := strings.compare(e, symbol, left, right)):
        return found
    if symbol in arithmetic.COMPARISONS and _holds_floats(e, left) and _holds_floats(e, right):
        raise Refusal("comparing sequences of floats cannot be compiled")
    return sites.interpret(e, f"{{0}} {symbol} {{1}}", left, right, dense=True)


def _is_text(value: Value) -> bool:
    return value.kind == k.NONE or (
        isinstance(value.kind, k.Constant) and type(value.kind.value) is str
    )


def _holds_floats(e: Emitter, value: Value) -> bool:
    """In a sequence, a NaN or an array equals itself by identity, which unboxing loses."""
    inner = list(k.walk(e.program.closed(value.kind)))[1:]
    return any(
        isinstance(each, k.Array) or (isinstance(each, k.Number) and each.family in "fc")
        for each in inner
    )


def _is_same(e: Emitter, left: Value, right: Value) -> Value:
    kinds = (left.kind, right.kind)
    if k.BOOL in kinds:
        return (
            arithmetic.binary(e, "==", left, right) if left.kind == right.kind else boolean(False)
        )
    if k.NONE in kinds or all(map(_is_one_object, kinds)):
        return boolean(left.kind == right.kind)
    raise Refusal("`is` on anything but None, a bool or a function cannot be compiled")


def _is_one_object(kind: k.Kind) -> bool:
    if isinstance(kind, k.Constant):
        return callable(kind.value)
    return isinstance(kind, k.Outside) and kind.role not in ("object", "dict", "other")


def in_place(e: Emitter, symbol: str, left: Value, right: Value) -> Value:
    if isinstance(left.kind, k.Union) or isinstance(right.kind, k.Union):
        return e.split([left, right], lambda *pair: in_place(e, symbol, *pair))
    if isinstance(left.kind, k.Array):
        if not vectors.update(e, symbol, left, right):
            sites.note_write(e, left)
            sites.expect(e, f"{{0}} {symbol}= {{1}}", (left, right), k.NONE)
        return left
    if isinstance(left.kind, k.OpenList) and symbol == "+" and not isinstance(right.kind, k.Array):
        extend(e, left, right)
        return left
    if isinstance(left.kind, k.OpenList) and symbol == "*" and right.kind == k.INT:
        lists.replace_all(e, left, lists.repeat(e, left, right))
        return left
    if isinstance(left.kind, (k.OpenList, k.Buffer)):
        raise objects.refuse(e, left, f"this {symbol}= on")
    return binary(e, symbol, left, right)


def extend(e: Emitter, items: Value, source: Value) -> Value:
    if isinstance(source.kind, k.OpenList):
        return lists.extend(e, items, source)
    folds.fold(e, "list", source, items)
    return words.NONE


def contains(e: Emitter, container: Value, needle: Value) -> Value:
    if isinstance(container.kind, k.Union) or isinstance(needle.kind, k.Union):
        return e.split([container, needle], lambda *pair: contains(e, *pair))
    if container.is_group("tuple") and all(map(_is_text, (needle, *container.items))):
        return boolean(needle.kind in container.kind.items)
    if found := strings.contains(e, container, needle):
        return found
    is_sequence = container.is_group("tuple") or isinstance(container.kind, k.OpenList)
    if is_sequence and needle.is_number("biuf"):
        if needle.is_number("f"):
            with e.rarely(e.builder.fcmp_unordered("uno", needle.part, needle.part)):
                sites.give_up(e, "finding a NaN depends on its identity")
        return folds.fold(e, "in", container, needle)
    if _holds_floats(e, container):
        raise Refusal("this search among floats cannot be compiled")
    return sites.expect(e, "{1} in {0}", (container, needle), k.BOOL)


def get_item(e: Emitter, owner: Value, index: Value) -> Value:
    return e.split(
        [owner], lambda one: e.split([index], lambda at: _get_item(e, one, at), deep=True)
    )


def _get_item(e: Emitter, owner: Value, index: Value) -> Value:
    if isinstance(owner.kind, k.Array):
        return arrays.get_item(e, owner, index)
    if isinstance(owner.kind, k.OpenList):
        return lists.get_item(e, owner, index)
    if isinstance(owner.kind, k.Outside):
        return objects.get_item(e, owner, index)
    if (found := sequences.get_item(e, owner, index)) is not None:
        return found
    if owner.is_group("tuple", "range"):
        raise objects.refuse(e, owner, "this index into")
    return sites.interpret(e, arrays.GET, owner, index)


def set_item(e: Emitter, owner: Value, index: Value, value: Value) -> None:
    e.split(
        [owner, value],
        lambda one, new: e.split([index], lambda at: _set_item(e, one, at, new), deep=True),
    )


def _set_item(e: Emitter, owner: Value, index: Value, value: Value) -> Value:
    if isinstance(owner.kind, k.Array):
        is_done = vectors.assign(e, owner, index, value)
        return words.NONE if is_done else arrays.set_item(e, owner, index, value)
    if isinstance(owner.kind, k.OpenList):
        return lists.set_item(e, owner, index, value)
    if isinstance(owner.kind, k.Buffer):
        return arrays.set_buffer_item(e, owner, index, value)
    if isinstance(owner.kind, k.Outside):
        return objects.set_item(e, owner, index, value)
    sites.raise_error(e, arrays.SET, owner, index, value)


def delete_item(e: Emitter, owner: Value, index: Value) -> None:
    def delete(one: Value, at: Value) -> Value:
        if not isinstance(one.kind, k.OpenList):
            raise objects.refuse(e, one, "deleting from")
        return lists.delete_item(e, one, at)

    e.split([owner, index], delete, deep=True)


def attribute(e: Emitter, owner: Value, name: str) -> Value:
    kind = owner.kind
    if isinstance(kind, k.Union):
        return e.split([owner], lambda each: attribute(e, each, name))
    if isinstance(kind, k.Outside):
        return objects.attribute(e, owner, name)
    cls = class_of(kind)
    if cls is not None and not isinstance(kind, k.Boxed) and not hasattr(cls, name):
        sites.raise_error(e, f"{{0}}.{name}", owner)
    if isinstance(kind, k.Array) and (found := arrays.attribute(e, owner, name)) is not None:
        return found
    if isinstance(kind, k.Array) and name == "flat":
        return grids.over_array(e, name, owner)
    if isinstance(kind, k.Number) and name in ("real", "imag"):
        if kind.family == "c":
            return Value(k.Number("float64", kind.numpy), (owner.parts[name == "imag"],))
        return sites.interpret(e, f"{{0}}.{name}", owner)
    if cls is not None and callable(getattr(cls, name, None)) and not name.startswith("_"):
        return words.group("method", [owner], name)
    raise objects.refuse(e, owner, f"reading .{name} of")


def class_of(kind: k.Kind) -> type | None:
    """The exact class of the values of a kind, where it is known."""
    if isinstance(kind, (k.Number, k.Buffer, k.Boxed)):
        return None if kind.cls is BaseException else kind.cls
    if isinstance(kind, k.Constant):
        return type(kind.value)
    if isinstance(kind, k.Group):
        return {"tuple": tuple, "range": range, "slice": slice, strings.TAG: str}.get(kind.tag)
    return {k.Array: np.ndarray, k.OpenList: list}.get(type(kind))


def extreme(e: Emitter, name: str, best: Value, candidate: Value) -> Value:
    """One step of `min` or `max`, which keep the earlier of two that are equal or unordered."""
    wins = truth(e, binary(e, "<" if name == "min" else ">", candidate, best))
    winner = e.choose((wins, lambda: candidate), (None, lambda: best))
    if e.precheck and best.kind == candidate.kind == k.INT:
        e.precheck.note(winner.part, e.precheck.extreme(name, best.part, candidate.part))
    return winner
