"""A library may set itself up anew when it meets the trace's tensors."""

import einops
import pytest
from torch_checks import accelerated, assert_same, hit, sample

import pyhook


def test_einops():
    def function(x):
        return einops.rearrange(x * 2, "b (h d) -> b h d", h=2)

    fast = accelerated(function)
    for _ in range(3):
        fast(sample())
    assert_same(hit(fast, sample()), function(sample()))


def test_a_cache_keyed_by_type():
    factors = {}

    def function(x):
        if type(x + 1) not in factors:
            factors[type(x + 1)] = 2
        return x * factors[type(x + 1)]

    fast = accelerated(function)
    for _ in range(3):
        fast(sample())
    assert_same(hit(fast, sample()), sample() * 2)


def test_an_effect_of_every_trace_is_refused():
    traces = []

    def function(x):
        if type(x + 1) is not type(x):
            traces.append(1)
        return x * 2

    fast = accelerated(function)
    fast(sample())
    with pytest.raises(pyhook.CompileError, match=r"side effect: .*when it is traced"):
        fast(sample())
