"""Shared by the tests of the torch back end.

A new kernel takes Inductor seconds and a known one next to nothing, so most tests multiply
`sample()` by 2 or 3.
"""

import torch
from backend_checks import Checks, hit

import pyhook


def sample(*shape):
    shape = shape or (4, 8)
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def assert_same(actual, expected, **tolerance):
    assert type(actual) is type(expected)
    torch.testing.assert_close(actual, expected, equal_nan=True, **tolerance)


def warm(fast, *args, **kwargs):
    """Compiles for these arguments, and gives the result of a hit."""
    compiles = pyhook.stats(fast).compiles
    fast(*args, **kwargs)
    if pyhook.stats(fast).compiles == compiles:  # a first use may have had side effects
        fast(*args, **kwargs)
    return hit(fast, *args, **kwargs)


_checks = Checks("torch", assert_same, torch.equal, warm)
accelerated = _checks.accelerated
assert_follows = _checks.assert_follows
assert_falls_back = _checks.assert_falls_back
