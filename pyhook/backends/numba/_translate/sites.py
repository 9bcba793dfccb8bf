"""Leaves an operation to the interpreter, which then gives its own result, warning or error."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NoReturn

from pyhook.compiler import Refusal

from .. import _kinds as k
from .._abi import ABI
from .._blueprint import Site
from . import samples, words
from .emitter import Emitter, Unreachable
from .program import number
from .words import BYTE, WORD, Part, Value


def check_boxable(e: Emitter, kind: k.Kind) -> None:
    """Refuses a kind that exists only inside compiled code."""
    for each in k.walk(e.program.closed(kind)):
        if isinstance(each, k.Group) and each.tag not in ("tuple", "slice", "range", "character"):
            raise Refusal(f"passing on a {each.tag} cannot be compiled")
        if isinstance(each, k.Outside) and each.role not in ("library", "exception"):
            label = e.program.scope.places[each.path].label
            raise Refusal(f"this use of {label} cannot be compiled")


def perform(e: Emitter, site: Site, operands: Sequence[Value], may_give_up: bool) -> Value:
    builder = e.builder
    packed = words.group("tuple", operands)
    check_boxable(e, packed.kind)
    e.program.runs_constructor |= any(_has_constructor(e, each.kind) for each in operands)
    given = e.scratch(len(packed.parts) + k.width(site.result))
    taken = builder.gep(given, [WORD(len(packed.parts))])
    words.store(builder, packed, given)
    name = "pyhook_attempt" if may_give_up else "pyhook_interpret"
    index = number(e.program.sites, site)
    status = e.external(name, BYTE, e.call, index, given, taken, builder.load(e.effects))
    if site.result == k.NEVER:
        e.fail()
        raise Unreachable
    e.succeed(status)
    return e.own(words.load(builder, site.result, taken))


def _has_constructor(e: Emitter, kind: k.Kind) -> bool:
    """Whether it may be an exception class that runs Python code when it is called or raised."""
    outside = (each for each in k.options(kind) if isinstance(each, k.Outside))
    classes = (e.program.scope.object_at(each.path) for each in outside if each.role == "exception")
    return any(inspect.isfunction(each) for cls in classes for each in (cls.__init__, cls.__new__))


def expect(
    e: Emitter, text: str, operands: Sequence[Value], result: k.Kind, may_give_up: bool = False
) -> Value:
    """For an operation whose result kind is known. NEVER says that it raises or does not fit."""
    site = Site(text, tuple(operand.kind for operand in operands), result, e.location)
    return perform(e, site, operands, may_give_up)


def raise_error(e: Emitter, text: str, *operands: Value) -> NoReturn:
    expect(e, text, operands, k.NEVER)
    raise AssertionError


def give_up(e: Emitter, reason: str, error: type[Exception] | None = None) -> NoReturn:
    """Hands the whole call to the interpreter, or raises `error` if it is too late for that."""
    perform(e, Site("None", (), k.NEVER, e.location, reason, error), (), may_give_up=True)
    raise AssertionError


def note_write(e: Emitter, target: Value) -> None:
    """A store into memory that the caller can see is a side effect."""
    e.program.written |= target.kind.origins
    if isinstance(target.kind, k.Array):
        e.note_effects(e.builder.and_(target.parts[ABI.array_flags], WORD(ABI.array_is_outside)))
    else:
        e.note_effects(WORD(ABI.effect_wrote_array))


def interpret(e: Emitter, text: str, *operands: Value, dense: bool = False) -> Value:
    """For any operation that changes nothing but arrays. `dense`: its arrays are new."""
    packed = words.group("tuple", operands).kind
    check_boxable(e, packed)
    inner = list(k.walk(e.program.closed(packed)))
    arrays = [each for each in inner if isinstance(each, (k.Array, k.Buffer))]
    if any(isinstance(each, k.Buffer) for each in arrays) and "{0}[" not in text:
        raise Refusal("passing on an array.array or bytes cannot be compiled")
    kind, writes, error = samples.predict(e.program, text, operands)
    if kind == k.NEVER:
        # With arrays or lists it may only be that the samples' sizes or values did not suit.
        is_plain = not any(isinstance(each, (k.Array, k.List)) for each in inner)
        if not (isinstance(error, (TypeError, AttributeError)) and (is_plain or k.NONE in inner)):
            raise Refusal(f"cannot tell what an operation gives ({error})")
    if _has_list(kind) and _may_return_a_list_it_was_given(inner, kind, dense):
        raise Refusal("an operation that passes a list through cannot be compiled")
    if writes:
        _note_any_write(e, operands, arrays)
    origins = frozenset().union(*(each.origins for each in arrays))
    all_dense = all(each.dense or each.rank < 2 for each in arrays if isinstance(each, k.Array))

    def refine(kind: k.Kind) -> k.Kind:
        if not isinstance(kind, k.Array):
            return k.rebuild(kind, refine)
        is_dense = dense and not writes and kind.dense and (kind.rank == 1 or all_dense)
        return replace(kind, dense=is_dense, origins=origins)

    result = e.program.opened(refine(kind), (e.statement, text))
    is_certain = isinstance(kind, (k.Number, k.Constant, k.Boxed)) and kind != k.INT
    return expect(e, text, operands, result, may_give_up=not is_certain)


def _has_list(kind: k.Kind) -> bool:
    return any(isinstance(each, k.List) for each in k.walk(kind))


def _may_return_a_list_it_was_given(inner: list[k.Kind], result: k.Kind, is_new: bool) -> bool:
    """The interpreter works on copies of lists, so the result would not be the same list."""
    lists = [each for each in inner if isinstance(each, k.List)]
    return bool(lists) and (not is_new or any(_has_list(each.item) for each in lists))


def _note_any_write(e: Emitter, operands: Sequence[Value], arrays: Sequence[Any]) -> None:
    direct = [operand for operand in operands if isinstance(operand.kind, k.Array)]
    for operand in direct:
        note_write(e, operand)
    if len(direct) < len(arrays):
        e.note_irreversible()


class Attempt:
    """The native form of an operation, with ways out for the values that it does not cover."""

    def __init__(self, e: Emitter, text: str, *operands: Value) -> None:
        self.e = e
        self.builder = e.builder
        self._text = text
        self._operands = operands
        self._exits: dict[bool, Any] = {}
        self._deferred: Any = None
        self._may_not_fit = False

    def raise_if(self, condition: Part) -> None:
        """Where the interpreter is sure to raise."""
        self._leave_if(condition, may_give_up=False)

    def give_up_if(self, condition: Part) -> None:
        """Where the interpreter raises, or gives a result that does not fit."""
        self._leave_if(condition, may_give_up=True)

    def _leave_if(self, condition: Part, may_give_up: bool) -> None:
        if condition is words.FALSE:
            return
        if may_give_up not in self._exits:
            self._exits[may_give_up] = self.e.new_block()
            with self.e.aside(self._exits[may_give_up]):
                expect(self.e, self._text, self._operands, k.NEVER, may_give_up)
        self.e.leave_if(condition, self._exits[may_give_up])

    def defer_if(self, condition: Part, may_not_fit: bool = False) -> None:
        """Where the interpreter works the result out, and compiled code goes on with it."""
        if condition is not words.FALSE:
            self._deferred = self._deferred or self.e.new_block()
            self._may_not_fit |= may_not_fit
            self.e.leave_if(condition, self._deferred)

    def finish(self, value: Value, slow: Callable[[], Value] | None = None) -> Value:
        if self._deferred is None:
            return value
        e = self.e
        ends = [(value, e.builder.block)]
        with e.aside(self._deferred):
            if slow is None:
                result = expect(e, self._text, self._operands, value.kind, self._may_not_fit)
            else:
                result = slow()
            ends.append((result, e.builder.block))
        return e.merge(ends)
