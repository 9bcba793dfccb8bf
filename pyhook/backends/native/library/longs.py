"""Integers that pass 64 bits on their way to a mask or a modulus, as in hashes and generators.

They are worked on in 192 bits. LLVM drops the words and the checks that the result does not need.
"""

from __future__ import annotations

from ..ir.graph import Op
from ..ir.types import BOOL, FLOAT, INT, LONG, Number
from ..specialise.builder import Builder, Unsupported
from ..specialise.values import Scalar, Value

_WHOLE, _HALF = "i192", 96
_BITWISE = {"&": "and", "|": "or", "^": "xor"}


def are_ints(*operands: Scalar) -> bool:
    return all(each.type in (BOOL, INT, LONG) for each in operands)


def known(value: Scalar) -> int | None:
    if value.type is not LONG:
        return value.part.known  # type: ignore[no-any-return]
    low, middle, high = (each.known for each in value.parts)
    return None if None in (low, middle, high) else low % 2**64 | middle % 2**64 << 64 | high << 128


def whole(b: Builder, value: Scalar) -> Op:
    if (number := known(value)) is not None:
        return b.const(number, _WHOLE)
    if value.type is not LONG:
        return b.cast("sext" if value.type is INT else "zext", value.part, _WHOLE)
    if value.part.detail == "low word":
        return value.part.args[0]
    low, *others = (b.cast("zext", each, _WHOLE) for each in value.parts)
    for place, word in enumerate(others, 1):
        low = b.binary("or", low, b.binary("shl", word, 64 * place))
    return low


def from_whole(b: Builder, number: Op) -> Scalar:
    if number.known is not None:
        return Scalar(LONG, *(b.const(number.known >> 64 * place) for place in range(3)))
    upper = (b.cast("trunc", b.binary("lshr", number, shift), "i64") for shift in (64, 128))
    return Scalar(LONG, b.emit("trunc", "i64", number, detail="low word"), *upper)


def from_unsigned(b: Builder, word: Op) -> Scalar:
    return from_whole(b, b.cast("zext", word, _WHOLE))


def _is_between(b: Builder, number: Op, low: int, high: int) -> Op:
    return b.all(b.binary("icmp sge", number, low), b.binary("icmp sle", number, high))


def unsigned(b: Builder, value: Scalar, least: int = 0, most: int = 2**64 - 1) -> Op:
    """One word, once it is known to be in that range."""
    number = whole(b, value)
    check = b.check(_is_between(b, number, least, most), "long")
    return b.after(check, b.cast("trunc", number, "i64"))


def _bounded(b: Builder, value: Scalar, bits: int) -> Op:
    """It fits in that many bits, with its sign."""
    number = whole(b, value)
    if value.type is LONG:
        b.check(_is_between(b, number, -(2 ** (bits - 1)), 2 ** (bits - 1) - 1), "long")
    return number


def _exponent_of_two(value: Scalar) -> int | None:
    number = known(value) or 0
    return number.bit_length() - 1 if number > 0 and number.bit_count() == 1 else None


def _masked(b: Builder, left: Scalar, right: Scalar) -> Scalar:
    if any(0 <= number < 2**63 for number in map(known, (left, right)) if number is not None):
        words = (b.cast("zext", each.part, "i64") for each in (left, right))
        return b.integer(b.binary("and", *words))
    return from_whole(b, b.binary("and", whole(b, left), whole(b, right)))


def remainder(b: Builder, left: Scalar, modulus: Op) -> Op:
    """The modulus and the result are unsigned."""
    number = whole(b, left)
    low, *others = from_whole(b, number).parts

    def short() -> Value:
        return b.integer(b.binary("urem", b.here(low), modulus))

    def long() -> Value:
        return b.integer(b.call("long_remainder", "i64", b.here(low), *others, modulus))

    return b.number(b.choose(_is_between(b, number, 0, 2**64 - 1), short, long)).part


def like_modulus(b: Builder, word: Op, modulus: Scalar) -> Scalar:
    return from_unsigned(b, word) if modulus.type is LONG else b.integer(word)


def _is_power_of_two(b: Builder, number: Op) -> Op:
    others = b.binary("and", number, b.binary("sub", number, 1))
    return b.all(b.binary("icmp sgt", number, 0), b.binary("icmp eq", others, 0))


def _modulo(b: Builder, left: Scalar, right: Scalar) -> Scalar:
    """A modulus such as 2**64 is often a parameter, and does not fit in a word."""

    def by_word() -> Scalar:
        return like_modulus(b, remainder(b, left, unsigned(b, right, 1)), right)

    if right.type is not LONG or known(right) is not None:
        return by_word()
    number, modulus = whole(b, left), whole(b, right)
    masked = from_whole(b, b.binary("and", number, b.binary("sub", modulus, 1)))
    return b.unboxed(b.choose(_is_power_of_two(b, modulus), lambda: masked, by_word))


def _fraction(b: Builder, left: Scalar, right: Scalar) -> Scalar:
    """Only a division by a power of two rounds no more than the dividend's conversion does."""
    b.check(_is_power_of_two(b, whole(b, right)), "long")
    words = (b.cast("uitofp", each, "double") for each in right.parts)
    low, middle, high = (b.binary("fmul", x, 2.0 ** (64 * i)) for i, x in enumerate(words))
    divisor = b.binary("fadd", b.binary("fadd", low, middle), high)
    return b.real(b.binary("fdiv", convert(b, left, FLOAT).part, divisor))


def _divide(b: Builder, symbol: str, left: Scalar, right: Scalar) -> Scalar:
    if (shift := _exponent_of_two(right)) is not None:
        if symbol == "//":
            return from_whole(b, b.binary("ashr", whole(b, left), shift))
        return _masked(b, left, from_whole(b, b.const(2**shift - 1, _WHOLE)))
    if symbol == "%":
        return _modulo(b, left, right)
    divisor = unsigned(b, right, 1)
    low, middle, high = from_whole(b, whole(b, left)).parts
    b.check(b.binary("icmp eq", high, 0), "long")
    return from_whole(
        b, b.cast("zext", b.call("long_quotient", "i128", low, middle, divisor), _WHOLE)
    )


def _shift(b: Builder, symbol: str, left: Scalar, right: Scalar) -> Scalar:
    count = b.cast("zext", unsigned(b, right, 0, _HALF if symbol == "<<" else 191), _WHOLE)
    if symbol == "<<":
        return from_whole(b, b.binary("shl", _bounded(b, left, _HALF), count))
    return from_whole(b, b.binary("ashr", whole(b, left), count))


def arithmetic(b: Builder, symbol: str, left: Scalar, right: Scalar) -> Scalar:
    """Of Python's ints."""
    if symbol == "&":
        return _masked(b, left, right)
    if symbol in _BITWISE:
        return from_whole(b, b.binary(_BITWISE[symbol], whole(b, left), whole(b, right)))
    if symbol in ("+", "-", "*"):
        operands = (_bounded(b, each, _HALF if symbol == "*" else 191) for each in (left, right))
        return from_whole(b, b.binary({"+": "add", "-": "sub", "*": "mul"}[symbol], *operands))
    if symbol in ("<<", ">>"):
        return _shift(b, symbol, left, right)
    if symbol in ("//", "%"):
        return _divide(b, symbol, left, right)
    if symbol == "/" and (shift := _exponent_of_two(right)) is not None:
        return b.real(b.binary("fmul", convert(b, left, FLOAT).part, 2.0**-shift))
    if symbol == "/" and right.type is LONG and known(right) is None:
        return _fraction(b, left, right)
    if symbol == "**" and known(right) == 2:
        return arithmetic(b, "*", left, left)
    if symbol == "**" and known(left) == 2:
        return _shift(b, "<<", b.integer(1), right)
    raise Unsupported


def convert(b: Builder, value: Scalar, to: Number) -> Scalar:
    """To a float of 64 bits, or to `numpy.uint64`."""
    if to.family == "u":
        return Scalar(to, unsigned(b, value))
    if (number := known(value)) is not None:
        return Scalar(to, b.const(number, "double"))
    exact = whole(b, value)
    b.check(_is_between(b, exact, -(2**63), 2**64 - 1), "long")
    word = b.cast("trunc", exact, "i64")
    options = (b.cast(name, word, "double") for name in ("sitofp", "uitofp"))
    return Scalar(to, b.select(b.binary("icmp slt", exact, 0), *options))
