"""Explicit loops whose turns are independent run on several threads, and nothing can tell."""

import contextlib
import math
import mmap
import os
import random
import signal
import threading
import traceback
import warnings

import numpy as np
import pytest
from native_checks import assert_exits_agree, compiled, same

import pyhook

SEEDS = int(os.environ.get("PYHOOK_TEST_SEEDS", "8"))
ROWS = 96


@pytest.fixture(autouse=True)
def three_threads(monkeypatch):
    monkeypatch.setenv("PYHOOK_THREADS", "3")


def _verdicts(fast):
    return pyhook.explain(fast).notes["parallel loops"]


def _slow(x):
    """The interpreter is spared the many turns that make the compiled loop long enough."""
    for _ in range(TURNS):
        x = math.sqrt(x * x)
    return x


TURNS = 1


def _both(function, make, turns=400):
    """What the interpreter and the compiled code leave, with the variables of a traceback."""
    fast, found, space = compiled(function), [], function.__globals__
    for space["TURNS"], each in (1, function), (turns, fast):
        arguments = make()
        with warnings.catch_warnings(record=True, action="always") as caught:
            try:
                result = each(*arguments)
            except (IndexError, ValueError, ZeroDivisionError) as error:
                frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
                frame = next(x for x in frames if x.f_code is function.__code__)
                result = error, sorted(frame.f_locals.items())
        found.append((result, arguments, sorted({str(x.message)[:12] for x in caught})))
    space["TURNS"] = 1
    assert same(*found), found
    return _verdicts(fast)


def rows(a, stop):
    out = np.zeros_like(a)
    for i, row in enumerate(a):
        total = 0.0
        for j in range(len(row)):
            total += _slow(float(row[j]))
            out[i, j] = total / (float(row[0]) - stop)
        if i % 7 == 3:
            seventh = i, total
    return out, seventh, total, row


def _grid():
    grid = np.random.default_rng(0).integers(1, 99, (ROWS, 16)) / 4
    grid[:, 0] = range(ROWS)
    return grid


def test_the_variables_end_as_in_the_interpreter():
    assert "on several threads" in _both(rows, lambda: (_grid(), -1))


@pytest.mark.parametrize("stop", [0, 41, ROWS - 1])
def test_an_error_leaves_no_store_of_a_later_turn(stop):
    assert _both(rows, lambda: (_grid(), stop)) != ""


@pytest.mark.costly
def test_each_exit():
    assert_exits_agree(rows, _grid()[:5, :2].copy(), -1)


def shifted(source, target, shift):
    for i in range(2, len(target) - 2):
        for j in range(target.shape[1]):
            target[i, j] = _slow(float(source[i + shift, j])) + 1


def _views(of_source, of_target, shift):
    grid = _grid()
    return of_source(grid), of_target(grid), shift


@pytest.mark.parametrize(
    ("source", "target", "shift"),
    [
        (lambda a: a, lambda a: a, -1),
        (lambda a: a[1:], lambda a: a[:-1], 0),
        (lambda a: a[::-1], lambda a: a, 0),
        (lambda a: a[:16].T, lambda a: a[:16], 0),
        (np.copy, lambda a: np.lib.stride_tricks.as_strided(a, strides=(8, 8)), 0),
    ],
)
def test_turns_that_overlap_stay_in_order(source, target, shift):
    assert "overlap" in _both(shifted, lambda: _views(source, target, shift))


def test_turns_that_meet_by_counting_from_the_end_stay_in_order():
    def function(a):
        for i in range(-ROWS, ROWS):
            for j in range(16):
                a[i, j] += _slow(float(a[i, j]))

    _both(function, lambda: (_grid(),))


def test_memory_that_others_can_reach_is_never_put_back():
    def in_a_map():
        target = np.ndarray((ROWS, 16), buffer=mmap.mmap(-1, ROWS * 16 * 8))
        return _grid(), target, 0

    assert "can reach" in _both(shifted, in_a_map)
    (thread := threading.Timer(999, print)).start()
    try:
        assert "can reach" in _both(shifted, lambda: (_grid(), _grid(), 0))
        assert "on several threads" in _both(rows, lambda: (_grid(), -1))
    finally:
        thread.cancel()
        thread.join()


@contextlib.contextmanager
def _signalled(handler, turns):
    earlier = signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, 0.002, 0.002)
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(globals(), "TURNS", turns)
            yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)


def spin(out, endless):
    for i in range(len(out)):
        x = _slow(float(out[i]) + 1)
        while i == endless:
            x = math.sin(x)
        out[i] = x + 1


def test_a_signal_stops_a_turn_that_never_ends():
    def handler(_, frame):
        if frame.f_code is spin.__code__ and frame.f_locals.get("i") == 5000:
            raise TimeoutError

    with _signalled(handler, 200), pytest.raises(TimeoutError):
        compiled(spin)(out := np.zeros(9000), 5000)
    assert (out[:5000] == 2).all() and not out[5000:].any()


def test_turns_that_outlast_the_time_between_signals_still_end():
    with _signalled(lambda *_: None, 700_000):
        compiled(spin)(out := np.zeros(70), -1)
    assert (out == 2).all()


HEADS = (
    "i in range(1, n - 1)", "i in range(n - 2, 0, -1)", "i in range(1, n - 1, 3)",
    "i, k in enumerate(range(5, n))", "i in range(-2, n - 1)", "i in range(n + 2)",
)  # fmt: skip
INNER = "range(m)", "range(1, m - 1)", "range(min(i, m))", "range(m - 1, -1, -2)"
PLACES = (
    *("{}[i, j]",) * 8, "{}[i, 0]", "{}[i - 1, j]", "{}[i, j - 1]", "{}[j, j]", "{}[i][-1]",
    "{}[n - 1 - i, j]", "{}[picks[i], j]", "{}[i, picks[j] % m]", "flat[i * m + j]", "flat[i + j]",
)  # fmt: skip
BODIES = (
    "{w} = {x}", "{w} += {x}", "t = {x}; {w} = t + 1", "if {r} > 9: {w} = u = {x}",
    "{w} = {x} / ({r} - 7)", "{w} = math.sqrt({x} - 0.5)", "if {x} > 24.6: break",
    "{w} = {x} / float({r} - 24.75)", "{w} = np.exp({x} / 99)", "s += {x}; {w} = s",
)  # fmt: skip


def _generated(rng):
    def place(names):
        return rng.choice(PLACES).format(rng.choice(names))

    def line():
        parts = {"w": place("bbc"), "r": place("aab"), "x": f"_slow(float({place('aaaabc')}))"}
        return rng.choice(BODIES).format(**parts)

    lines = [
        "def program(a, b, c, flat, picks):",
        " n, m = a.shape",
        " s = t = u = j = 0.0",
        f" for {rng.choice(HEADS)}:",
        *["  s = 0.0"] * (rng.random() < 0.8),
        f"  for j in {rng.choice(INNER)}:",
        *(f"   {line()}" for _ in range(rng.randint(1, 2))),
        "  b[i, 1] += 1",
        " return i, j, s, t, u",
    ]
    print("\n".join(lines))
    exec("\n".join(lines), globals(), space := {})
    return space["program"]


@pytest.mark.costly
@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_generated_nest(seed):
    rng = random.Random(seed)
    program, layouts = _generated(rng), rng.choices(range(8), k=2)

    def make():
        draws = np.random.default_rng(seed)
        a, wide = draws.integers(1, 100, (ROWS, 16)) / 4, np.ones((ROWS, 32))
        options = [wide[:, :16], wide[::-1, 16:], np.asfortranarray(a), a]
        options += [a.copy() for _ in range(4)]
        b, c = (options[each] for each in layouts)
        return a, b, c, (a if seed % 5 == 0 else a + 1).ravel(), draws.integers(0, ROWS, ROWS)

    print(_both(program, make, turns=200))
