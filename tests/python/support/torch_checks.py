"""Shared by the tests of the torch back end.

A new kernel takes Inductor seconds and a known one next to nothing, so most tests multiply
`sample()` by 2 or 3.
"""

import torch

import pyhook


def accelerated(function, **options):
    return pyhook.accelerate(function, **{"backend": "torch", "fallback": False, **options})


def sample(*shape):
    shape = shape or (4, 8)
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def assert_same(actual, expected, **tolerance):
    assert type(actual) is type(expected)
    torch.testing.assert_close(actual, expected, equal_nan=True, **tolerance)


def hit(fast, *args, **kwargs):
    """The result of a call that compiled code must serve."""
    before = pyhook.stats(fast)
    result = fast(*args, **kwargs)
    after = pyhook.stats(fast)
    assert after.hits > before.hits, pyhook.explain(fast)
    assert (after.misses, after.fallbacks) == (before.misses, before.fallbacks)
    return result


def warm(fast, *args, **kwargs):
    """Compiles for these arguments, and gives the result of a hit."""
    compiles = pyhook.stats(fast).compiles
    fast(*args, **kwargs)
    if pyhook.stats(fast).compiles == compiles:  # a first use may have had side effects
        fast(*args, **kwargs)
    return hit(fast, *args, **kwargs)


def assert_follows(function, change, *args, fast=None):
    """Warms `function`, makes the change, and checks that a miss and a hit both follow it."""
    fast = fast or accelerated(function)
    before = warm(fast, *args)
    assert_same(before, function(*args))
    misses = pyhook.stats(fast).misses
    change()
    expected = function(*args)
    assert expected.dtype != before.dtype or not torch.equal(expected, before)
    assert_same(fast(*args), expected)
    assert pyhook.stats(fast).misses == misses + 1
    assert_same(hit(fast, *args), expected)


def assert_falls_back(function, reason, make_arguments, calls=4):
    """Every call gives the interpreter's result, nothing is compiled, and `reason` says why."""
    fast = pyhook.accelerate(function, backend="torch")
    for _ in range(calls):
        assert_same(fast(*make_arguments()), function(*make_arguments()))
    explanation = str(pyhook.explain(fast))
    assert pyhook.stats(fast).compiles == 0, explanation
    assert reason in explanation, explanation
    return fast
