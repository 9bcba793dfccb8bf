"""`pyhook.testing`."""

import time

import pytest
from observe_checks import by_value

import pyhook
from pyhook._dispatch.functions import AcceleratedFunction
from pyhook._dispatch.options import Options
from pyhook._dispatch.site import Site
from pyhook.testing import at_most


def test_hits_pass_and_a_compile_fails_with_its_reason():
    f = by_value()
    with at_most(compiles=1):
        f(1)
    with at_most(misses=0):
        f(1)
    with pytest.raises(AssertionError) as failure, at_most():
        f(2)
    assert str(failure.value).startswith("the block made 1 compile (at most 0 allowed):\n")
    assert "missed: x is 2, was 1 [called from test_testing.py:" in str(failure.value)
    assert "first call" not in str(failure.value)


def test_fallbacks_that_never_reach_python_count():
    f = pyhook.accelerate(lambda: 1, backend=lambda _: pyhook.SKIP)
    f(), f()
    with at_most(fallbacks=2):
        f(), f()
    with pytest.raises(AssertionError, match=r"(?s)3 fallbacks.*SKIP"), at_most(fallbacks=2):
        f(), f(), f()
        pyhook.reset()


def test_a_trial_is_no_fallback():
    def plain():
        time.sleep(0.02)  # The trial must not be lost, even on a busy machine.

    f = AcceleratedFunction(
        plain, plain, Site(Options(trial=True), lambda _: pyhook.Entry(int, []))
    )
    f()
    with at_most():
        for _ in range(30):
            f()
    assert pyhook.stats(f).fallbacks > 0


def test_one_function_only():
    f, other = by_value(), by_value()
    with at_most(of=f):
        other(1)
    with pytest.raises(AssertionError, match="1 miss "), at_most(compiles=None, misses=0, of=f):
        f(1), other(2)


def test_the_blocks_own_error_comes_first():
    with pytest.raises(KeyError), at_most():
        {}[by_value()(1)]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"compiles": "1"}, TypeError, "compiles: expected an int or None, got str"),
        ({"fallbacks": -1}, ValueError, "fallbacks: expected 0 or more, got -1"),
        ({"of": 3}, TypeError, "of: expected a function or a callable object, got int"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        at_most(**arguments)
