"""Holds a function on the Paddle back end against the same function in eager mode."""

import numpy as np
import paddle

import pyhook


def compiled(function, **options):
    return pyhook.accelerate(function, backend="paddle", **{"fallback": False, **options})


def assert_same(actual, expected):
    assert type(actual) is type(expected)
    if isinstance(expected, paddle.Tensor):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        assert actual.stop_gradient == expected.stop_gradient
        np.testing.assert_allclose(actual.numpy(), expected.numpy(), rtol=1e-4, atol=1e-5)
    elif isinstance(expected, np.ndarray):
        assert actual.dtype == expected.dtype
        np.testing.assert_allclose(actual, expected, rtol=1e-5)
    elif isinstance(expected, dict):
        assert_same(list(actual.items()), list(expected.items()))
    elif isinstance(expected, list | tuple):
        for left, right in zip(actual, expected, strict=True):
            assert_same(left, right)
    else:
        assert actual == expected


class Pair:
    """A function and its compiled form. Each check proves the answer and how it was served."""

    def __init__(self, function, **options):
        self.eager = function
        self.fast = compiled(function, **options)

    @property
    def stats(self):
        return pyhook.stats(self.fast)

    @property
    def explanation(self):
        return pyhook.explain(self.fast).details

    def agrees(self, *args, **kwargs):
        assert_same(self.fast(*args, **kwargs), self.eager(*args, **kwargs))

    def hits(self, *args, **kwargs):
        before = self.stats
        self.agrees(*args, **kwargs)
        after = self.stats
        assert after.hits > before.hits, self.explanation
        assert (after.misses, after.fallbacks) == (before.misses, before.fallbacks), (
            self.explanation
        )

    def misses(self, *args, **kwargs):
        """Misses once, and hits from then on."""
        before = self.stats.misses
        self.agrees(*args, **kwargs)
        assert self.stats.misses > before
        self.hits(*args, **kwargs)


def tensor(*shape, grad=False, dtype="float32"):
    """Distinct values of both signs, the same on every run."""
    values = np.random.default_rng(shape).standard_normal(shape).astype(dtype)
    return paddle.to_tensor(values, stop_gradient=not grad)


def lazy_linear(inputs=3, outputs=3):
    with paddle.LazyGuard():
        return paddle.nn.Linear(inputs, outputs)
