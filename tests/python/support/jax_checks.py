"""Shared by the tests of the JAX back end.

JAX compiles each operation anew for each shape, so most tests multiply `sample()` by a number.
"""

import jax
import numpy as np

import pyhook


def accelerated(function, **options):
    return pyhook.accelerate(function, **{"backend": "jax", "fallback": False, **options})


def sample(*shape, seed=0):
    return jax.device_put(np.random.default_rng(seed).normal(size=shape or (4, 3)).astype("f4"))


def assert_same(actual, expected):
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    for ours, theirs in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert type(ours) is type(theirs)
        if not isinstance(theirs, jax.Array):
            assert repr(ours) == repr(theirs)
            continue
        assert jax.typeof(ours) == jax.typeof(theirs)
        if jax.dtypes.issubdtype(theirs.dtype, jax.dtypes.prng_key):
            ours, theirs = jax.random.key_data(ours), jax.random.key_data(theirs)
        if theirs.dtype.kind in "biu":
            np.testing.assert_array_equal(ours, theirs)
        else:
            np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)


def hit(fast, *args, through=lambda fast: fast, **kwargs):
    """The result of a call that compiled code must serve."""
    before = pyhook.stats(fast)
    result = through(fast)(*args, **kwargs)
    after = pyhook.stats(fast)
    assert after.hits > before.hits, pyhook.explain(fast)
    assert (after.misses, after.fallbacks) == (before.misses, before.fallbacks)
    return result


def assert_compiles(function, *args, **kwargs):
    """The first call and a hit both give the interpreter's result."""
    fast = accelerated(function)
    assert_same(fast(*args, **kwargs), function(*args, **kwargs))
    assert_same(hit(fast, *args, **kwargs), function(*args, **kwargs))
    return fast


def assert_follows(function, change, *args, fast=None):
    """Warms `function`, makes the change, and checks that a miss and a hit both follow it."""
    fast = fast or accelerated(function)
    fast(*args)
    before = hit(fast, *args)
    assert_same(before, function(*args))
    misses = pyhook.stats(fast).misses
    change()
    expected = function(*args)
    assert expected.dtype != before.dtype or not np.array_equal(expected, before)
    assert_same(fast(*args), expected)
    assert pyhook.stats(fast).misses == misses + 1
    assert_same(hit(fast, *args), expected)
    return fast


def assert_falls_back(function, reason, make_arguments, calls=4):
    """Every call gives the interpreter's result, nothing is compiled, and `reason` says why."""
    fast = pyhook.accelerate(function, backend="jax")
    for _ in range(calls):
        assert_same(fast(*make_arguments()), function(*make_arguments()))
    assert pyhook.stats(fast).compiles == 0
    assert reason in str(pyhook.explain(fast))
    return fast
