"""Shared by the tests of the JAX back end.

JAX compiles each operation anew for each shape, so most tests multiply `sample()` by a number.
"""

import jax
import numpy as np
from backend_checks import Checks, hit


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


def assert_compiles(function, *args, **kwargs):
    """The first call and a hit both give the interpreter's result."""
    fast = accelerated(function)
    assert_same(fast(*args, **kwargs), function(*args, **kwargs))
    assert_same(hit(fast, *args, **kwargs), function(*args, **kwargs))
    return fast


def _warm(fast, *args):
    fast(*args)
    return hit(fast, *args)


_checks = Checks("jax", assert_same, np.array_equal, _warm)
accelerated = _checks.accelerated
assert_follows = _checks.assert_follows
assert_falls_back = _checks.assert_falls_back
