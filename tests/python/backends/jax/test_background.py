"""With `background=True`, XLA compiles on pyhook's thread while calls are interpreted."""

import threading

import jax
import jax.numpy as jnp
import numpy as np
from jax_checks import accelerated, assert_same, hit, sample

import pyhook
from pyhook.compiler import in_background


def function(x, shift):
    return {"y": jnp.tanh(x) + shift}


def test_calls_are_interpreted_until_the_code_has_passed_its_check():
    fast, shift, go_on = accelerated(function, background=True), np.ones(3, "f4"), threading.Event()
    in_background(go_on.wait)
    try:
        for _ in range(3):
            assert_same(result := fast(sample(), shift), function(sample(), shift))
            result.clear()
            shift += 1
        assert pyhook.stats(fast)[:3] == (0, 1, 1)
    finally:
        go_on.set()
    pyhook.wait()
    assert_same(hit(fast, sample(seed=1), shift), function(sample(seed=1), shift))


def test_code_that_fails_its_check_is_never_used():
    def tells(x):
        return x * (2 if isinstance(x, jax.core.Tracer) else 3)

    fast = pyhook.accelerate(tells, background=True)
    for _ in range(4):
        assert_same(fast(sample()), sample() * 3)
        pyhook.wait()
    assert pyhook.stats(fast).hits == 0
    assert "another result when it is traced" in pyhook.explain(fast).details
