"""Shared by the tests of the torch and JAX back ends."""

import pyhook


def hit(fast, *args, through=lambda fast: fast, **kwargs):
    """The result of a call that compiled code must serve."""
    before = pyhook.stats(fast)
    result = through(fast)(*args, **kwargs)
    after = pyhook.stats(fast)
    assert after.hits > before.hits, pyhook.explain(fast)
    assert (after.misses, after.fallbacks) == (before.misses, before.fallbacks)
    return result


class Checks:
    """`assert_same` and `are_equal` compare the library's results: closely, and exactly."""

    def __init__(self, backend, assert_same, are_equal, warm):
        self._backend = backend
        self._assert_same = assert_same
        self._are_equal = are_equal
        self._warm = warm

    def accelerated(self, function, **options):
        options = {"backend": self._backend, "fallback": False, **options}
        return pyhook.accelerate(function, **options)

    def assert_follows(self, function, change, *args, fast=None):
        """Warms `function`, makes the change, and checks that a miss and a hit both follow it."""
        fast = fast or self.accelerated(function)
        before = self._warm(fast, *args)
        self._assert_same(before, function(*args))
        misses = pyhook.stats(fast).misses
        change()
        expected = function(*args)
        assert expected.dtype != before.dtype or not self._are_equal(expected, before)
        self._assert_same(fast(*args), expected)
        assert pyhook.stats(fast).misses == misses + 1
        self._assert_same(hit(fast, *args), expected)
        return fast

    def assert_falls_back(self, function, reason, make_arguments, calls=4):
        """Every call gives the interpreter's result, nothing is compiled, and `reason` says why."""
        fast = pyhook.accelerate(function, backend=self._backend)
        for _ in range(calls):
            self._assert_same(fast(*make_arguments()), function(*make_arguments()))
        explanation = pyhook.explain(fast).details
        assert pyhook.stats(fast).compiles == 0, explanation
        assert reason in explanation, explanation
        return fast
