"""Sums, products, quotients and powers of ints that are too large for the unboxed forms."""

import random

from native_checks import assert_typed, profiled

USUAL = 3**200, 7**60


def arithmetic(x, y):
    return x + y, x - y, x * y, x // y, x % y, divmod(x, y)


def power(x, y, modulus):
    return pow(x, y, modulus)


def numbers(seed):
    """Runs of equal bits make the estimates of a long division fail."""
    draw = random.Random(seed)
    while True:
        words, bits = (
            draw.choice([1, 1, 2, 3, 4, 5, 9, 69, 70, 71, 140, 141]),
            draw.choice([60, 64]),
        )
        choices = 0, 1, 2 ** (bits - 1), 2**bits - 1, 2 ** (bits - 1) - 1, draw.getrandbits(bits)
        value = sum(draw.choice(choices) << bits * place for place in range(words))
        yield (value >> draw.choice([0, 0, 1, 29, 30, 55, 56, 59])) * draw.choice([1, 1, -1])


def test_they_are_typed():
    assert_typed(arithmetic, *USUAL)
    assert_typed(power, *USUAL, 2**255 - 19)


def test_sums_products_and_quotients():
    fast, source = profiled(arithmetic, *USUAL), numbers(1)
    for _ in range(4000):
        x, y = next(source), next(source) or 58
        assert fast(x, y) == arithmetic(x, y), (x, y)
        for near in x * y - 1, x * y, y + 1, 300 - y:
            assert fast(near, y) == arithmetic(near, y), (near, y)


def test_a_small_result_is_the_int_that_cpython_shares():
    fast = profiled(arithmetic, *USUAL)
    for small in range(-5, 257):
        assert fast(7**60 + small, 7**60)[1] is small


def test_powers():
    fast, source = profiled(power, *USUAL, 2**255 - 19), numbers(2)
    for _ in range(300):
        x, y, modulus = (
            abs(next(source)) % 2**900,
            abs(next(source)) % 2**70,
            abs(next(source)) % 2**900 or 1,
        )
        assert fast(x, y, modulus) == power(x, y, modulus), (x, y, modulus)
    assert fast(-(3**200), 3, 7**60) == power(-(3**200), 3, 7**60)
