"""The native back end calls SciPy's loops and Numba's machine code without boxing."""

import math
import random
import sys

import numba
import numpy as np
import pytest
from native_checks import assert_agrees, assert_exits_agree, assert_native, compiled
from scipy import special

import pyhook
from pyhook.backends.native.library.special import _UFUNCS

EDGES = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, 40.0, 800.0, 1e-320, math.inf, -math.inf, math.nan]
OFFSET = 1.0


def generic_lines(fast):
    return pyhook.explain(fast).notes["generic operations"]


def test_special_functions():
    ufuncs, rng = [*_UFUNCS, np.arctan2, np.hypot, np.logaddexp], random.Random(0)
    namespace = {f"u{i}": each for i, each in enumerate(ufuncs)}
    calls = (f"u{i}({', '.join('abcd'[: each.nin])})" for i, each in enumerate(ufuncs))
    cases = "".join(f"\n if which == {i}: return {each}" for i, each in enumerate(calls))
    exec(f"def f(which, a, b, c, d):{cases}", namespace)
    fast = compiled(namespace["f"])
    for which in range(len(ufuncs)):
        for pool in ([rng.random() for _ in range(9)], EDGES):
            for _ in range(25):
                assert_agrees(fast, which, *rng.choices(pool, k=4), is_exact=True)
    assert generic_lines(fast) == "none"


def _likelihood(counts, rate):
    total = 0.0
    for k in counts:
        total += special.xlogy(k, rate) - special.gammaln(k + 1) + special.expit(np.float32(k))
    return total


def test_operands_of_other_types():
    assert_agrees(compiled(_likelihood), [0, 3, 9], 2.5, is_exact=True)
    assert_exits_agree(_likelihood, np.arange(3), 2.5)


def test_scipys_own_error_state_is_heeded():
    fast = compiled(lambda x: special.erfc(x))
    assert_native(fast, 40.0)
    with special.errstate(underflow="raise"), pytest.raises(special.SpecialFunctionError):
        fast(40.0)


@numba.njit
def _distance(a, b, scale):
    total = 0.0
    for i in range(len(a)):
        total += (a[i] - b[i]) ** 2
    return math.sqrt(total) / scale


@numba.njit
def _bump(counts, by):
    counts[0, 1] += by


@numba.njit
def _wrapped(x):
    return np.uint64(x) * np.uint64(2**62 + 1)


def _use_helpers(points, counts, scale):
    total = 0.0
    for i in range(len(points)):
        _bump(counts, i > 0)
        total += _distance(points[i], points[0], scale) + counts[0, 1] + _wrapped(i) % 7
    return total


def test_jitted_helpers_are_called_natively():
    fast, points, counts = compiled(_use_helpers), np.arange(12.0).reshape(4, 3), np.zeros((2, 2))
    for _ in range(300):  # Numba has compiled nothing yet.
        fast(points.copy(), counts.copy(), 2)
    assert_native(fast, points.copy(), counts, 2)
    assert generic_lines(fast) == "none"
    assert isinstance(assert_agrees(fast, points.copy(), counts, 0), ZeroDivisionError)
    assert_exits_agree(_use_helpers, points.copy(), counts, 2)


def test_a_jitted_helper_that_stores_and_raises_runs_once():
    @numba.njit
    def count_and_divide(counts, x):
        counts[0] += 1
        return 1 / x

    fast = compiled(lambda counts, x: count_and_divide(counts, x))
    for x in (1, 1, 0):
        assert_agrees(fast, np.zeros(1), x)


def test_a_jitted_helper_that_is_compiled_again_is_followed(monkeypatch):
    shifted = numba.njit(lambda x: x + OFFSET)
    fast = compiled(lambda x: shifted(x))
    assert_native(fast, 1.0)
    monkeypatch.setattr(sys.modules[__name__], "OFFSET", 5.0)
    assert fast(1.0) == 2.0
    shifted.recompile()
    assert fast(1.0) == 6.0
