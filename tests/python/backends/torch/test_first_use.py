"""A library may set itself up anew when it meets the trace's tensors."""

import time

import einops
import pytest
from core_checks import run_program
from torch_checks import accelerated, assert_same, hit, sample

import pyhook


def test_einops():
    def function(x):
        return einops.rearrange(x * 2, "b (h d) -> b h d", h=2)

    fast = accelerated(function)
    for _ in range(3):
        fast(sample())
    assert_same(hit(fast, sample()), function(sample()))


def test_einops_asks_the_other_libraries_that_are_imported():
    program = """
        import einops, jax, paddle, pyhook, torch
        def function(x):
            return einops.rearrange(x * 2, "b (h d) -> b h d", h=2)
        fast, x = pyhook.accelerate(function, backend="torch", fallback=False), torch.randn(4, 8)
        for _ in range(4):
            assert torch.equal(fast(x), function(x))
        print(pyhook.stats(fast).hits)
    """
    assert run_program(program) == "1"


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


def test_a_set_up_may_call_unknown_code():
    first_seen = {}

    def function(x):
        if type(x + 1) not in first_seen:
            first_seen[type(x + 1)] = time.time() > 0
        return x * 2

    fast = accelerated(function)
    for _ in range(3):
        fast(sample())
    assert_same(hit(fast, sample()), sample() * 2)


@pytest.mark.parametrize("stores", [False, True])
def test_a_call_of_unknown_code_in_every_trace_is_refused(stores):
    times = []

    def function(x):
        if type(x + 1) is not type(x):
            (times if stores else []).append(time.time())
        return x * 2

    fast = accelerated(function)
    if stores:
        fast(sample())
    with pytest.raises(pyhook.CompileError, match=r"side effect.*calls time\.time"):
        fast(sample())
