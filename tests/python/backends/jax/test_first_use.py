"""A library may set itself up anew when it meets a tracer."""

import jax.numpy as jnp

import pyhook


def test_a_cache_keyed_by_type():
    factors = {}

    def function(x):
        if type(x) not in factors:
            factors[type(x)] = 2
        return x * factors[type(x)]

    fast = pyhook.accelerate(function, backend="jax", fallback=False)
    for _ in range(4):
        assert fast(jnp.ones(2)).tolist() == [2, 2]
    assert pyhook.stats(fast).hits == 1
