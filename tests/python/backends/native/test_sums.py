"""The builtin `sum` rounds as this version of CPython does."""

import math
import random

import numpy as np
import pytest
from native_checks import compiled

import pyhook

_CANCELLING = [1e100, 1.0, -1e100]


def _assert_same_bits(function, calls):
    fast = compiled(function)
    for arguments in calls:
        assert repr(fast(*arguments)) == repr(function(*arguments)), arguments
    assert pyhook.stats(fast).fallbacks == 0


@pytest.mark.parametrize(
    "function", [lambda xs, start: sum(xs, start), lambda xs, start: sum((x for x in xs), start)]
)
def test_floats(function):
    source = random.Random(0)
    drawn = [[source.gauss() * 10 ** source.randrange(20) for _ in range(30)] for _ in range(30)]
    edges = [[0.1] * 10, _CANCELLING, [-0.0], [math.inf, 1.0], [1e308, 1e308], [math.nan, 1.0]]
    _assert_same_bits(function, [(xs, start) for xs in edges + drawn for start in (0, -0.0)])


@pytest.mark.parametrize(
    "items",
    [
        [1, 1e100, 1, 1.0, True, -1e100],
        [10**17, 0.5, 1.0, -1e17],
        [*_CANCELLING, np.float64(1), *_CANCELLING],
    ],
)
def test_floats_among_other_numbers(items):
    _assert_same_bits(lambda xs: sum(xs), [[items]])
