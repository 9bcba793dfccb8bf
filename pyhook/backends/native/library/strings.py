"""A string's length, characters and comparisons. An unboxed character is its code point."""

from __future__ import annotations

from pyhook.compiler import MISSING

from ..ir.graph import Op
from ..specialise.builder import Builder, Unsupported, class_guess
from ..specialise.guesses import Guess
from ..specialise.registry import function, instruction
from ..specialise.values import Boxed, Value, Virtual, guesses_for
from .numbers import RELATIONS
from .sequences import OPENERS, Sequence


def _open(b: Builder, value: Value) -> Sequence:
    if type(value) is not Boxed:
        return Sequence(b.const(1), lambda _: value)
    text = b.narrow(value, str)

    def get(index: Op) -> Value:
        return Virtual("character", b.integer(b.call("text_character", "i64", text, index)))

    return Sequence(b.load("i64", text, "str.size"), get)


OPENERS[str] = _open


def _is_text(*values: Value) -> bool:
    return all(
        class_guess(x) is str and type(x) in (Boxed, Virtual) and len(guesses_for(x)) == 1
        for x in values
    )


def _code_point(b: Builder, value: Value) -> Op:
    if type(value) is Virtual:
        return value.items[0].part  # type: ignore[no-any-return]
    assert type(value) is Boxed
    if value.constant is not MISSING:
        if len(value.constant) != 1:
            raise Unsupported
        return b.const(ord(value.constant))
    sequence = _open(b, value)
    check = b.check(b.binary("icmp eq", sequence.size, 1), "length")
    return _code_point(b, sequence.get(b.after(check, b.const(0))))


@function(ord)
def _ord(b: Builder, value: Value, /) -> Value | None:
    b.expected = [Guess(int)]
    return b.integer(_code_point(b, value)) if _is_text(value) else None


@instruction("COMPARE_OP")
def _compare(b: Builder, left: Value, right: Value) -> Value | None:
    if not _is_text(left, right):
        return None
    name = RELATIONS[b.step.value]
    test = f"icmp {'' if name in ('eq', 'ne') else 's'}{name}"
    if type(left) is Boxed and type(right) is Boxed:
        order = b.call("text_compare", "i64", b.narrow(left, str), b.narrow(right, str))
        return b.boolean(b.binary(test, order, 0))
    return b.boolean(b.binary(test, _code_point(b, left), _code_point(b, right)))


@instruction("CONTAINS_OP")
def _contains(b: Builder, item: Value, text: Value) -> Value | None:
    if not _is_text(item, text) or type(item) is not Virtual or type(text) is not Boxed:
        return None
    found = b.call("text_contains", "i64", b.narrow(text, str), _code_point(b, item))
    return b.boolean(b.binary("icmp eq" if b.step.argument else "icmp ne", found, 0))
