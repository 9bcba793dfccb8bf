"""Sums of powers, and elements that one turn hands to the next, match to the last bit."""

import math
import random
from unittest import mock

import numpy as np
import pytest
from native_checks import assert_agrees, assert_exits_agree, compiled, exits, outcome

from pyhook.backends.native.passes import power_sums, recurrences

_RANDOM = random.Random(0)
_DRAWN = [_RANDOM.uniform(0.5, 2) for _ in range(50_000)]
# Those whose squares the C library does not round to the nearest float, if it has any.
HARD = [x for x in _DRAWN if x**2 != x * x] or _DRAWN
SPECIAL = [0.0, -0.0, -1.0, 1e-170, 1e-60, 1e60, 1e170, math.inf, math.nan]


def summing(statement, start=0.0):
    namespace = {}
    exec(
        f"""
def f(a, w):
    total, other, d = {start}, 0.0, 0.0
    try:
        for i in range(len(a)):
            d = a[i] - 0.0
            {statement}
    except ArithmeticError:
        pass
    return total, other, d, i
""",
        namespace,
    )
    return namespace["f"]


@pytest.mark.costly
@pytest.mark.parametrize(
    ("statement", "is_bounded"),
    [
        ("total += d ** 2", True),
        ("total -= w[i] * d ** 2; other = other + d + d ** 3", True),
        ("total += (w[i] - d ** 2) / w[i]; other = d ** -1.5", False),
        ("total += float(d) ** 2 / float(w[i]) - float(d) ** 0.5", True),
        ("other = total; total += d ** 2", False),
        ("total += (d ** 2) ** 2", False),
        ("total += d ** 2 if d > 1 else w[i]", False),
    ],
)
@pytest.mark.parametrize("start", [0.0, 3])
def test_sums_of_powers(statement, is_bounded, start):
    fast, rng, sums = compiled(summing(statement, start)), random.Random(1), power_sums.PowerSums
    with mock.patch.object(sums, "skip_ahead", autospec=True, side_effect=sums.skip_ahead) as spy:
        fast(np.ones(9), np.ones(9))
    assert spy.called == is_bounded
    for turn in range(330):
        size = rng.choice([1, 8, 9, 9, 40, 300])
        a = np.array(rng.choices(_DRAWN, k=size)) * rng.choice([1, 2**-20, 2**-20, 0])
        w = np.array(rng.choices([1.0, -1.0, 0.3], k=size))
        a[rng.randrange(size)] = rng.choice(HARD)
        if turn >= 300:
            rng.choice([a, w])[rng.randrange(size)] = rng.choice(SPECIAL)
        assert_agrees(fast, a, w, is_exact=True)


@pytest.mark.parametrize("scale", [2.0**-530, 2.0**-300, 2.0**-51, 2.0**49, 2.0**300])
def test_squares_of_any_size(scale):
    a = np.array(HARD + _DRAWN[:3000]) * scale
    squares = compiled(lambda xs: [x**2 for x in xs])
    assert squares(a.tolist()) == [x**2 for x in a.tolist()] and exits(squares) == "none"


@pytest.mark.parametrize("exponent", [-0.5, -1.5])
def test_inverse_roots(exponent):
    xs = [x * scale for scale in (1, 2.0**-65, 2.0**65, 2.0**300) for x in _DRAWN[:20_000]]
    powers = eval(f"lambda xs: [x ** {exponent} for x in xs]")
    assert compiled(powers)(xs) == powers(xs)


@pytest.mark.parametrize("place", range(3))
def test_a_nan_keeps_its_identity_whether_or_not_it_reaches_a_result(place):
    def step(rows, out):
        for x, y, spare in rows:  # noqa: B007
            out[0] += abs(x - y)
        return x, y, spare

    fast, row = compiled(step), [1.0, 2.0, 3.0]
    fast([row], [0.0])
    row[place] = float("nan")
    assert fast([row], [0.0])[place] is row[place]


def test_exits_from_a_sum_of_powers():
    assert_exits_agree(summing("total += d ** 2", 0), np.array(HARD[:9]), np.ones(9))


def _diffuse(row, below):
    for x in range(len(row) - 1):
        error = row[x] - (1.0 if row[x] > 0.5 else 0.0)
        row[x + 1] += error * 0.4375
        below[x] = error * 0.3


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.uint8])
def test_a_store_between_two_turns_may_overlap_what_they_hand_on(dtype):
    def run(function, shift, step):
        row = np.array(_DRAWN[:40])
        function(row[10:16], row.view(dtype)[shift::step][:6])
        return row.tobytes()

    def diffuse(row, below):
        for x in range(len(row) - 1):
            row[x + 1] += row[x] * (0.4 if row[x] > 1 else 0.6)
            below[x] = x

    fast, ratio = compiled(diffuse), 8 // np.dtype(dtype).itemsize
    with mock.patch.object(recurrences, "_carry", side_effect=recurrences._carry) as spy:
        for shift in range(9 * ratio, 13 * ratio):
            for step in (ratio, 1, -ratio):
                assert run(fast, shift, step) == run(diffuse, shift, step)
    assert spy.called


def test_exits_from_a_loop_that_hands_an_element_on():
    arguments = np.array(_DRAWN[:5]), np.zeros(5)
    assert_exits_agree(_diffuse, *arguments)
    arguments[0][2] = math.inf
    assert repr(outcome(compiled(_diffuse), arguments)) == repr(outcome(_diffuse, arguments))
