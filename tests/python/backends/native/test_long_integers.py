"""Integers that pass 64 bits: hashes, generators and modular arithmetic."""

import dataclasses
import math
import random

import numpy as np
import pytest
from native_checks import (
    assert_agrees,
    assert_exits_agree,
    assert_native,
    assert_typed,
    compiled,
    exits,
    generic_lines,
)

import pyhook

MASK = 2**64 - 1
MODULUS = 2**64
PRIME = 2**61 - 1
SIZES = [0, 1, 2, 7, 63, 64, 65, 96, 97, 2**32, 2**53 + 1, 2**62 + 3, 2**63 - 1, 2**63]
SIZES += [2**63 + 1025, 2**64 - 59, 2**64 - 1, 2**64, 2**95 - 1, 2**95, 2**126 - 1]
EDGES = [*SIZES, *(-each for each in SIZES)]


def fnv(n):
    h = 0xCBF29CE484222325
    for byte in range(n):
        h ^= byte
        h *= 0x100000001B3
        h &= MASK
    return h


def congruential(n):
    state, total = 1, 0.0
    for _ in range(n):
        state = (6364136223846793005 * state + 1442695040888963407) % MODULUS
        total += state / 2**64 + (state >> 11) * 2.0**-53
    return state, total


def xorshift(n):
    x, counts = 88172645463325252, [0] * 7
    for _ in range(n):
        x ^= (x << 13) & 0xFFFFFFFFFFFFFFFF
        x ^= x >> 7
        x ^= (x << 17) & 0xFFFFFFFFFFFFFFFF
        counts[x % 7] += 1
    return x, counts


@dataclasses.dataclass
class SplitMix:
    state: int = 0

    def next(self):
        z = self.state = (self.state + 0x9E3779B97F4A7C15) & MASK
        z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9 & MASK
        z = (z ^ (z >> 27)) * 0x94D049BB133111EB & MASK
        return z ^ (z >> 31)


def split_mix(n, source):
    out = np.empty(n, np.uint64)
    for i in range(n):
        out[i] = source.next()
    return out, source.state


def modular(n):
    x, found = 3, 0
    for i in range(1, n):
        x = (x * x + i) % PRIME
        found += pow(x, i, PRIME).bit_count() + math.gcd(x, i) + math.isqrt(x).bit_length()
    return x, found


def congruential_with(n, modulus):
    state, total = 1, 0.0
    for _ in range(n):
        state = (6364136223846793005 * state + 1442695040888963407) % modulus
        total += state / modulus
    return state, total


PROGRAMS = [(fnv,), (congruential,), (xorshift,), (split_mix, SplitMix()), (modular,)]
PROGRAMS += [(congruential_with, 2**63)]


@pytest.mark.parametrize("case", PROGRAMS, ids=lambda case: case[0].__name__)
def test_hashes_and_generators_settle_in_compiled_code(case):
    function, *others = case
    fast = compiled(function)
    for _ in range(200):
        assert_agrees(fast, 8, *others, is_exact=True)
    assert_native(fast, 2000, *others)
    assert pyhook.explain(fast).notes["generic operations"] == "none"
    assert_exits_agree(function, 3, *others)


FORMS = [
    *(
        f"x {symbol} y"
        for symbol in ["+", "-", "*", "&", "|", "^", "<<", ">>", "//", "%", "/", "<", "==", ">="]
    ),
    *(f"x * y {rest}" for rest in ("& 255", "& -2", "% 2**64", "// 2**70", "% 1000003", ">> 64")),
    "x * y * y - x * x * x",
    "-x, ~x, +x, x ** 2, not x",
    "float(x), x * 0.5, x / 2**64",
    "int(x), min(x, y), max(x, y), x is None",
    "divmod(x, y)",
    "pow(x, y & 2**64 - 1, y)",
    "math.gcd(x, y), math.lcm(x, y)",
    "math.isqrt(x)",
    "x.bit_length(), x.bit_count()",
    "np.uint64(x)",
    "row[x], row[2**64]",
]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("first_y", [2**63, 3], ids=["long", "short"])
def test_each_long_form_on_edge_values(form, first_y):
    namespace = {"math": math, "np": np}
    exec(f"def f(x, y, row):\n x ^= 2**64; x ^= 2**64\n return {form}", namespace)
    fast, rng = compiled(namespace["f"]), random.Random(0)
    assert_agrees(fast, 2**63, -first_y if "<<" in form else first_y, (1, 2))
    pairs = [(x, rng.choice(EDGES)) for x in EDGES] + [
        (rng.getrandbits(64), rng.getrandbits(rng.choice([6, 33, 64]))) for _ in range(60)
    ]
    for x, y in pairs[::-1]:
        assert_agrees(fast, x, min(y, 200) if "<<" in form else y, (1, 2), is_exact=True)


@pytest.mark.parametrize(
    ("function", "numbers"),
    [
        (lambda x, y: x % y, EDGES),
        (lambda x, y: x / y, [x for x in EDGES if -(2**63) <= x < 2**64]),
    ],
    ids=["%", "/"],
)
def test_a_power_of_two_past_a_word_may_be_a_parameter(function, numbers):
    fast = compiled(function)
    assert_agrees(fast, 2**63, 2**64)
    for power in range(126):
        for x in numbers:
            assert_agrees(fast, x, 2**power, is_exact=True)
    assert (exits(fast), generic_lines(fast)) == ("none", "none")
    for y in 0, -(2**64), 2**64 + 1, 3 * 2**64, 2**64 - 59:
        assert_agrees(fast, 2**63 + 1025, y, is_exact=True)
    assert exits(fast) != "none"


def test_roots_beside_squares():
    fast = compiled(lambda xs: [math.isqrt(x) for x in xs])
    rng = random.Random(0)
    roots = [2**32 - 1, *(rng.getrandbits(rng.choice([27, 31, 32])) + 1 for _ in range(3000))]
    xs = [2**64 - 1, *(root * root - less for root in roots for less in (0, 1))]
    for _ in range(3):
        assert fast(xs) == fast.__wrapped__(xs)


def test_an_integer_that_keeps_growing_is_not_tried_as_a_long_at_each_step():
    def grow(n):
        a = b = c = 1
        for i in range(n):
            a, b, c = a * 3 + i, b + a, c * 2 - b
        return a, b, c

    fast = compiled(grow)
    for _ in range(400):
        assert fast(150) == grow(150)
    before = exits(fast)
    assert fast(150) == grow(150) and exits(fast) == before and "too large" not in before


BOXED = "+", "-", "&", "|", "^", "*", "//", "%", "<", "==", ">="


def test_operators_on_boxed_integers_of_any_size():
    forms = [f"x {each} y" for each in BOXED] + ["x << n", "x >> n", "-x", "~x", "not x"]
    forms += ["divmod(x, y)", "x * n", "n - x", "x % (n + 1)", "x > n"]
    namespace = {}
    exec(f"def f(x, y, n): return [{', '.join(forms)}]", namespace)
    fast, rng = assert_typed(namespace["f"], 7**200, -(3**150), 9), random.Random(0)
    widths = 1, 8, 29, 30, 31, 59, 60, 61, 63, 64, 89, 90, 119, 120, 121, 127, 128, 150, 400

    def draw():
        width = rng.choice(widths)
        size = rng.choice([2**width, 2**width - 1, rng.getrandbits(width) + 1])
        return size * rng.choice([1, -1])

    before = exits(fast)
    for _ in range(3000):
        x = rng.choice([draw(), draw(), draw(), 0])
        y = rng.choice([draw(), draw(), x + 1, x, -x]) or 1
        assert_agrees(fast, x, y, rng.choice([*widths, 0, 126]), is_exact=True)
    assert exits(fast) == before
    for odd in (1, 0, 1), (2**200, 3, -1), (True, 2**200, 1), (2**200, 0.5, 1):
        assert_agrees(fast, *odd, is_exact=True)


def test_an_item_past_64_bits_leaves_its_index_typed():
    bits = [1 << place for place in range(64)]

    def squares(board):
        found = 0
        while board:
            place = board.bit_length() - 1
            found += place
            board ^= bits[place]
        return found

    fast = assert_typed(squares, 0xFFFF00000000FFFF)
    assert type(assert_agrees(fast, 1 << 64)) is IndexError
