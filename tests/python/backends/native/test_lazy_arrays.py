"""A variable whose array was fused away has it whenever something looks at the frame."""

import signal
import traceback
import tracemalloc
import weakref

import numpy as np
import pytest
from native_checks import compiled, each_exit, generic_lines, same, with_forced_exits

GRID = np.random.default_rng(0).integers(1, 40, (23, 37)) / 4


def after_a_store(a, b, i):
    t = u = a * 2
    b[...] = t + u
    return b[i, 0]


def input_overwritten(a, b, i):
    t = a * 2
    b += t
    a[1:] = 0
    return b[i, 0]


def element_overwritten(a, b, i):
    t, u = a * 2, b[::-1] - 1
    total = (t * u).sum()
    for k in range(5):
        a[k % 3, k] = total
    return b[i, 0]


def small_inputs(a, b, i):
    x, y = a[0], b[1]
    for k in range(i):
        gaps = x[:, None] - y
        x += gaps.max(axis=1) / 4
        y[k] = 0
        a[k, 1] = 1


def swapped(a, b, i):
    for k in range(i):
        a[k, 0] = 1
        slope = a[2:] - a[:-2]
        b[1:-1] = slope / 2
        a, b = b, a


def _helper(b, i):
    b[i] = 1


def in_a_helper(a, b, i):
    t = a + 1
    if t.sum() > 0:
        _helper(a, 0)
        _helper(b, i)


def in_numpy(a, b, i):
    t = a + b
    return np.take(t * 2, [400 * i])


def _variables(function, rows=23):
    with pytest.raises(IndexError) as caught:
        function(np.tile(GRID[:rows], 8), np.tile(GRID[-rows:], 8), 99)
    frames = [frame for frame, _ in traceback.walk_tb(caught.tb)]
    found = next(each for each in frames if each.f_code.co_name == function.__name__).f_locals
    return sorted(found.items()), found.get("t") is found.get("u")


TYPED = after_a_store, input_overwritten, element_overwritten, small_inputs, swapped, in_a_helper


@pytest.mark.parametrize("program", [*TYPED, in_numpy])
def test_a_traceback_has_the_interpreters_variables(program):
    fast = compiled(program)
    assert same(_variables(fast), _variables(program))
    assert program is in_numpy or generic_lines(fast) == "none"


@pytest.mark.costly
@pytest.mark.parametrize("program", [after_a_store, input_overwritten, swapped])
def test_each_exit(program):
    fast, expected = with_forced_exits(program), _variables(program, 3)
    for actual in each_exit(lambda: _variables(fast, 3)):
        assert same(actual, expected)


def test_a_signal_handler_finds_it():
    def spin(a, b):
        while True:
            slope = a[2:] - a[:-2]
            b[1:-1] = slope
            a, b = b, a
            b[0] += 1

    def handler(_, frame):
        found = frame.f_locals
        if frame.f_code is spin.__code__ and "slope" in found and found["b"][0, 0] > 99:
            raise StopIteration(found["slope"], found["a"], found["b"])

    earlier = signal.signal(signal.SIGVTALRM, handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.01, 0.01)
    try:
        with pytest.raises(StopIteration) as caught, np.errstate(all="ignore"):
            compiled(spin)(GRID.copy(), GRID.copy())
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, earlier)
    slope, *arrays = caught.value.args
    assert any(np.array_equal(slope, each[1:-1], equal_nan=True) for each in arrays)


def test_an_input_is_still_freed_on_time():
    def function(box, out, log):
        a = box.pop()
        t = a * 2
        out[...] = t
        a = None
        return len(log)

    log, box = [], [GRID.copy()]
    reference = weakref.ref(box[0], log.append)
    assert compiled(function)(box, GRID.copy(), log) == 1 and reference() is None


def test_a_loop_keeps_only_the_last_few():
    def function(a, b):
        for _ in range(50):
            t = a * 2
            b += t

    fast, a = compiled(function), np.ones(50_000)
    fast(a, b := a.copy())
    tracemalloc.start()
    try:
        fast(a, b)
        assert tracemalloc.get_traced_memory()[1] < 2.5 * a.nbytes
    finally:
        tracemalloc.stop()
