"""The back end in examples/numexpr_backend, installed and found as a user's plug-in would be."""

import pathlib
import subprocess
import sys

import numpy as np
import pytest
from core_checks import counts

import pyhook

EXAMPLE = pathlib.Path(__file__).parents[3] / "examples/numexpr_backend"
RATE = 2.0
X = np.linspace(1, 2, 50)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    options = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--target", folder]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, EXAMPLE], check=True)
    return folder


@pytest.fixture
def accelerated(installed, monkeypatch):
    monkeypatch.syspath_prepend(installed)
    return lambda f, fallback=False: pyhook.accelerate(f, backend="numexpr", fallback=fallback)


def damped(x):
    return np.exp(-x * RATE)


def wave(x, y, scale=1.0):
    return scale * damped(x) * np.sin(y) + 1


def test_it_hits_at_any_size_and_follows_a_global_that_only_a_helper_reads(
    accelerated, monkeypatch
):
    fast = accelerated(wave)
    for x in (X, X[:7].copy()):
        np.testing.assert_allclose(fast(x, x + 1), wave(x, x + 1), rtol=1e-12)
    assert counts(fast) == (1, 1, 0)
    monkeypatch.setitem(globals(), "RATE", 3.0)
    for _ in range(2):
        np.testing.assert_allclose(fast(X, X + 1), wave(X, X + 1), rtol=1e-12)
    assert counts(fast) == (2, 2, 0)
    assert "RATE is 3.0, was 2.0" in pyhook.explain(fast)


def test_a_float_that_varies_becomes_an_input(accelerated):
    fast = accelerated(wave)
    for scale in np.linspace(0.1, 1, 20).tolist():
        np.testing.assert_allclose(fast(X, X + 1, scale), wave(X, X + 1, scale), rtol=1e-12)
    assert (pyhook.stats(fast).compiles, pyhook.stats(fast).hits) == (2, 18)


def test_numpy_gives_its_own_warnings_and_errors(accelerated):
    fast = accelerated(lambda x, y: x / y)
    fast(X, X + 1)
    with pytest.warns(RuntimeWarning, match="divide by zero"):
        assert np.isinf(fast(X, X * 0)).all()
    with pytest.raises(ValueError, match="could not be broadcast"):
        fast(X, np.ones(3))


def doubled_in_place(x):
    x *= 2
    return x


def printing(x):
    print("once")
    return x * 2


@pytest.mark.parametrize(
    "function",
    [
        doubled_in_place,
        printing,
        lambda x: x,
        lambda x: x + X,
        lambda x: np.cumsum(x),
        lambda x: x * (2 if type(x) is np.ndarray else 3),
    ],
)
def test_what_numexpr_cannot_do_is_interpreted_once(accelerated, function, capsys):
    fast = accelerated(function, fallback=True)
    for _ in range(3):
        expected, printed = function(X.copy()), capsys.readouterr().out
        np.testing.assert_array_equal(fast(X.copy()), expected)
        assert capsys.readouterr().out == printed
    assert pyhook.stats(fast).compiles == 0
