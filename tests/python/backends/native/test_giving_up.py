"""Where compiled code cannot go on, the interpreter takes the call, or the error says why not."""

import math
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
from native_checks import assert_agrees, check, compiled

import pyhook


def _factorial(n):
    result = 1
    for i in range(2, n + 1):
        result *= i
    return result


def test_an_integer_past_64_bits_is_left_to_the_interpreter():
    fast = check(_factorial, [20])
    assert assert_agrees(fast, 25, falls_back=True) == math.factorial(25)
    assert "an integer passes 64 bits at test_giving_up.py" in str(pyhook.explain(fast))
    assert_agrees(fast, 20)
    assert_agrees(compiled(lambda n: n - 1), 2**70, falls_back=True)


def test_stores_are_undone_before_the_interpreter_takes_over():
    def grow(out, log, n):
        power = 1
        for i in range(n):
            out[i % len(out)] += 1
            log.append(i)
            power *= 3
        return power

    fast = compiled(grow)
    for out in (np.zeros(4), np.zeros((5, 2))[::2, 1], np.zeros(100_000)):
        assert_agrees(fast, out, [0], 50, falls_back=True)
        assert_agrees(fast, out, [0], 5)


def test_after_a_store_too_large_to_undo_the_error_is_clear_and_later_calls_are_safe():
    @compiled
    def mark(out, n):
        out[0] += 1
        return n * n

    out = np.zeros(4_000_000)
    for _ in range(3):
        mark(out, 2)
    with pytest.raises(OverflowError, match="already had side effects"):
        mark(out, 2**40)
    assert out[0] == 4
    assert mark(out, 2**40) == 2**80 and out[0] == 5


def test_after_output_the_call_is_not_run_twice(capsys):
    @compiled
    def report(n):
        print("once")
        return n * n

    with pytest.raises(OverflowError, match="passes 64 bits"):
        report(2**40)
    assert report(2**40) == 2**80
    assert capsys.readouterr().out == "once\n" * 2


def test_a_complex_power_falls_back():
    assert_agrees(check(lambda x: x**0.5, [4.0]), -4.0, falls_back=True)


@pytest.mark.parametrize(
    ("function", "value"),
    [
        (lambda a: a[0] * a[0], 1e200),
        (lambda a: a[0] - a[0], math.inf),
        (lambda a: 1 / a[0], 0.0),
        (lambda a: np.log(a[0]), -1.0),
        (lambda a: (a / (a - a)).sum(), 1.0),
    ],
)
def test_numpys_warnings_and_errstate(function, value):
    fast = check(function)
    assert_agrees(fast, np.array([value]), falls_back=None)
    with np.errstate(all="raise"):
        error = assert_agrees(fast, np.array([value]), falls_back=None)
        assert isinstance(error, FloatingPointError)
    with np.errstate(all="ignore"):
        assert_agrees(fast, np.array([value]))


def test_an_overflow_after_a_store_still_warns():
    def square(a):
        for i in range(len(a)):
            a[i] *= a[i]

    fast = compiled(square)
    assert_agrees(fast, np.array([2.0, 1e200]), falls_back=True)
    assert_agrees(fast, np.array([2.0] * 1000 + [1e200]))  # too large to copy for that alone


def _depth(n):
    return 0 if n == 0 else math.sqrt(_depth(n - 1)) + 1


def test_recursion_past_the_limit_raises():
    fast = check(_depth, [200])
    with pytest.raises(RecursionError):
        fast(10**7)


def test_recursion_in_a_small_stack_under_a_raised_limit_gives_the_result():
    fast, results = check(_depth, [2]), []
    limit = sys.getrecursionlimit()
    old_size = threading.stack_size(256 * 1024)
    sys.setrecursionlimit(10**6)
    try:
        thread = threading.Thread(target=lambda: results.append(fast(100_000)))
        thread.start()
        thread.join()
    finally:
        sys.setrecursionlimit(limit)
        threading.stack_size(old_size)
    assert results == [pytest.approx(_depth(200))]
    assert "recursion fills the thread's stack" in str(pyhook.explain(fast))


def test_a_signal_ends_a_loop_without_end():
    def spin(n):
        while n:
            n = n % 7 + 1

    def interrupt(*_):
        raise KeyboardInterrupt

    fast = check(spin, [0])
    old = signal.signal(signal.SIGVTALRM, interrupt)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
        with pytest.raises(KeyboardInterrupt):
            fast(1)
    finally:
        signal.signal(signal.SIGVTALRM, old)
    assert pyhook.stats(fast).fallbacks == 0


def test_exit_and_fork_with_live_kernels_and_a_daemon_thread_inside_one():
    program = """
import os, threading, time, numpy as np, pyhook

@pyhook.accelerate(fallback=False)
def work(a, n):
    for _ in range(n):
        a = np.sort(a)
    return a[0]

work(np.ones(2000), 1)
if os.fork() == 0:
    os._exit(int(work(np.ones(3, np.float32), 1) != 1))
assert os.wait()[1] == 0
threading.Thread(target=work, args=(np.ones(2000), 10**12), daemon=True).start()
time.sleep(0.05)
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=120)
