"""Draws keep the interpreter's streams, and leave each generator in the same state."""

import copy
import random

import numpy as np
import pytest
from native_checks import compiled, each_exit, exits, outcome, with_forced_exits

import pyhook

SHARED = ["uniform(x, 2)", "uniform()", "poisson(40 * x)", "laplace(-1, x)", "gumbel(scale=x)"]
SHARED += ["logistic(x)", "normal(scale=x, loc=3)", "standard_normal()", "lognormal(x, sigma=x)"]
SHARED += ["exponential(x)", "standard_exponential()"]
MODERN = ["gamma(3 * x, x)", "standard_gamma(x)", "beta(x, 2)", "chisquare(x)", "standard_t(x)"]
MODERN += ["pareto(x)", "weibull(x)", "rayleigh(x)", "geometric(x)", "standard_cauchy()"]
MODERN += ["binomial(n, x)", "integers(n)", "integers(-n, high=n)", "random()"]
LEGACY = ["randn()", "rand()", "randint(n)", "randint(-n, n)"]
COUNTS = [1, 6, 500, 2**32 - 1, 2**32, 2**32 + 1, 2**62]
INVALID = [(0.0, 0), (-0.0, -1), (-1.0, -(2**63)), (np.inf, 1), (np.nan, 1), (1e19, 1), (1.5, 1)]


def drawing(calls):
    namespace = {}
    cases = "".join(f"\n if which == {i}: return rng.{each}" for i, each in enumerate(calls))
    exec(f"def f(rng, which, x, n):{cases}", namespace)
    return namespace["f"]


def is_all_typed(fast):
    return pyhook.explain(fast).notes["generic operations"] == "none"


@pytest.mark.parametrize(
    ("cls", "calls", "source"),
    [
        (np.random.Generator, SHARED, np.random.PCG64),
        (np.random.Generator, MODERN, np.random.MT19937),
        (np.random.RandomState, SHARED + LEGACY, np.random.MT19937),
    ],
)
def test_numpys_draws(cls, calls, source):
    plain, rng = drawing(calls), random.Random(0)
    fast, ours, theirs = compiled(plain), cls(source(1)), cls(source(1))
    for _ in range(3000):
        arguments = rng.randrange(len(calls)), rng.random(), rng.choice(COUNTS)
        assert repr(fast(ours, *arguments)) == repr(plain(theirs, *arguments))
    assert exits(fast) == "none" and is_all_typed(fast)
    for which in range(len(calls)):
        for x, n in INVALID:
            actual, expected = (outcome(f, (ours, which, x, n)) for f in (fast, plain))
            assert repr(actual.result) == repr(expected.result)
    assert repr(ours.standard_normal(3)) == repr(theirs.standard_normal(3))


def test_the_modules_own_numpy_draws():
    def draw():
        return np.random.normal(1, 2), np.random.randint(9), np.random.randn(), np.random.randn()

    fast, drawn = compiled(draw), []
    for function in (fast, fast, draw):
        np.random.seed(0)
        drawn.append(repr((function(), np.random.get_state()[2:])))
    assert len(set(drawn)) == 1 and is_all_typed(fast)


class Dice(random.Random):
    pass


def _bits(rng, count):
    return rng.getrandbits(count), random.getrandbits(count), rng.getrandbits(64), rng.random()


@pytest.mark.parametrize("cls", [random.Random, Dice])
def test_bits(cls):
    def run(function, counts):
        random.seed(1)
        rng = cls(2)
        return [function(rng, each) for each in counts], rng.getstate(), random.getstate()

    fast, counts = compiled(_bits), list(range(64)) * 10
    assert run(fast, counts) == run(_bits, counts)
    assert exits(fast) == "none" and is_all_typed(fast)
    for counts in ([64, 3] * 200, [65, 200]):
        assert run(fast, counts) == run(_bits, counts)
        assert is_all_typed(fast)
    with pytest.raises(ValueError, match="negative"):
        fast(cls(), -1)


def test_no_exit_draws_twice():
    def draw(plain, modern, legacy, n):
        return [
            (plain.getrandbits(i), modern.integers(n), modern.normal(i), legacy.exponential(i))
            for i in range(n)
        ]

    fast = with_forced_exits(draw)
    arguments = random.Random(0), np.random.default_rng(0), np.random.RandomState(0), 2
    expected = draw(*copy.deepcopy(arguments))
    assert fast(*copy.deepcopy(arguments)) == expected
    assert all(each == expected for each in each_exit(lambda: fast(*copy.deepcopy(arguments))))
