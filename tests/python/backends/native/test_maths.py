"""Functions of `math` that have more to them than one call of the C library."""

import math
import os
import random

import numpy as np
import pytest
from native_checks import assert_agrees, assert_typed, profiled

SEEDS = int(os.environ.get("PYHOOK_TEST_SEEDS", "16"))
REALS = [0.0, -0.0, 1.0, -2.5, 3, True, 1e-320, 1e-170, 1e170, 1.7e308, math.inf, math.nan]
ODD = [2**53 + 1, 10**400, np.float64(2.5), np.int64(3), "a", None]


def define(text):
    return eval(f"lambda x, y: {text}", {"math": math})


@pytest.mark.parametrize(
    "text",
    [
        "math.hypot(x, y)",
        "math.hypot(x, y, 1.5)",
        "math.dist((x, 2.0), (1.0, y))",
        "math.log(x, y)",
        "math.modf(x)",
        "x.is_integer()",
        "math.isclose(x, y)",
        "math.isclose(x, 1.0, rel_tol=y)",
        "math.isclose(x, 1.0, abs_tol=y)",
        "(math.gamma(x), math.lgamma(y))",
    ],
)
def test_each_is_typed_and_agrees_at_the_edges(text):
    fast = assert_typed(define(text), 2.5, 3.0)
    for x in REALS + ODD:
        for y in REALS + ODD:
            assert_agrees(fast, x, y, is_exact=True)


@pytest.mark.parametrize(
    "text", ["math.comb(x, y)", "math.perm(x, y)", "math.perm(x)", "math.factorial(x)"]
)
def test_counts_of_ways_are_exact(text):
    fast = assert_typed(define(text), 9, 4)
    for x in (0, 1, 20, 21, 62, 66, 67, 68, -1, True, 2.0, np.int64(5)):
        for y in (0, 1, 2, 19, 31, 33, 66, 70, -1, 2**70):
            assert_agrees(fast, x, y, is_exact=True)


def test_the_distance_of_real_points_is_typed():
    fast = assert_typed(define("math.dist(x, y)"), (1.0, 2.0, 3.0), [4.0, 6.0, 8.5])
    for other in ([1, 2, 3], [1.0, 2.0], (1.0, 2.0, 3.0), [1.0, "a", 2.0], "abc", None):
        assert_agrees(fast, (1.0, 2.0, 3.0), other, is_exact=True)


def norms(rows):
    return [(math.hypot(x, y), math.hypot(x, y, z)) for x, y, z in rows]


def test_a_norm_has_the_interpreters_last_bit():
    fast, draw = assert_typed(norms, [(3.0, 4.0, 1.5)] * 3), random.Random(1)
    for spread in (0, 5, 60, 400):
        rows = [
            tuple(math.ldexp(draw.uniform(-1, 1), draw.randint(-spread, spread)) for _ in range(3))
            for _ in range(250 * SEEDS)
        ]
        assert fast(rows) == norms(rows)
    # The legs of these right triangles are doubles, and the hypotenuse lies midway between two.
    pairs = [(draw.randrange(8 * 10**7, 9 * 10**7), draw.randrange(10**7, 5 * 10**7)) for _ in rows]
    rows = [(float(m * m - n * n), float(2 * m * n), 0.0) for m, n in pairs]
    assert fast(rows) == norms(rows)


@pytest.mark.parametrize("exponent", [1, 2, 3, 6, 100])
def test_a_whole_power_of_a_complex_number(exponent):
    fast, draw = assert_typed(define(f"complex(x, y) ** {exponent}"), 0.9, 0.3), random.Random(1)
    pairs = [(draw.gauss(0, 1), draw.gauss(0, 1)) for _ in range(50)]
    for x, y in pairs + [(x, y) for x in REALS for y in REALS]:
        assert_agrees(fast, x, y, is_exact=True)


def remainders(pairs):
    return [(x % y, x // y, math.fmod(x, y)) for x, y in pairs]


def test_remainders_of_floats_match_to_the_bit():
    draws, pairs = random.Random(0), [(1.0, math.inf), (-1.0, math.inf), (-0.0, 2.0), (5e-324, 3.0)]
    for _ in range(3000):
        divisor = (
            draws.choice([-1, 1]) * draws.random() * 2.0 ** draws.choice([0, 0, 9, -1040, 900])
        )
        multiple = divisor * draws.randrange(-(2 ** draws.randrange(56)), 2 ** draws.randrange(56))
        near = math.nextafter(multiple, draws.choice([0, math.inf]))
        pairs += [(multiple, divisor), (near, divisor), (draws.uniform(-9, 9) * divisor, divisor)]
    assert_agrees(profiled(remainders, pairs[4:9]), pairs, is_exact=True)


def divisors(pairs):
    return [math.gcd(x, y) for x, y in pairs]


def test_common_divisors():
    draws, pairs = random.Random(0), [(0, 0), (0, -7), (12, 0), (2**62, -(2**61))]
    for _ in range(2000):
        shared, one, other = (draws.getrandbits(draws.randrange(1, n)) for n in (20, 43, 43))
        pairs.append((shared * one, shared * other))
    assert_agrees(profiled(divisors, pairs[:40]), pairs, is_exact=True)
