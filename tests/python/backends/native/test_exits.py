"""Where a check fails, the interpreter goes on from that instruction. Nothing runs twice."""

import math
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
from native_checks import QUICK, assert_agrees, assert_native, check, compiled, exits, profiled

import pyhook
from pyhook.backends.native import NativeBackend


def _factorial(n):
    result = 1
    for i in range(2, n + 1):
        result *= i
    return result


def test_an_integer_past_64_bits_is_left_to_the_interpreter():
    fast = check(_factorial, [20])
    assert assert_agrees(fast, 25) == math.factorial(25)
    assert "an integer passes 64 bits" in exits(fast) and "test_exits.py" in exits(fast)
    assert_agrees(fast, 20)
    assert_agrees(compiled(lambda n: n - 1), 2**70)


def test_stores_before_an_exit_happen_once():
    def grow(out, log, n):
        power = 1
        for i in range(n):
            out[i % len(out)] += 1
            log.append(i)
            power *= 3
        return power

    fast = compiled(grow)
    for out in (np.zeros(4), np.zeros((5, 2))[::2, 1], np.zeros(100_000)):
        assert_agrees(fast, out, [0], 50)
        assert_agrees(fast, out, [0], 5)


def test_after_output_the_call_is_not_run_twice(capsys):
    @compiled
    def report(n):
        print("once")
        return n * n

    assert report(2**40) == 2**80
    assert capsys.readouterr().out == "once\n"


def test_a_complex_power_is_left_to_the_interpreter():
    assert_agrees(check(lambda x: x**0.5, [4.0]), -4.0)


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
    assert_agrees(fast, np.array([value]))
    with np.errstate(all="raise"):
        error = assert_agrees(fast, np.array([value]))
        assert isinstance(error, FloatingPointError)
    with np.errstate(all="ignore"):
        assert_agrees(fast, np.array([value]))


def test_an_overflow_after_a_store_still_warns():
    def square(a):
        for i in range(len(a)):
            a[i] *= a[i]

    fast = compiled(square)
    with np.errstate(over="raise"):
        assert_agrees(compiled(square), np.array([2.0, 1e200, 3.0]))
    for size in (1000, 1, 1000):  # The first warning comes at the end of the loop.
        assert_agrees(fast, np.array([2.0] * size + [1e200]))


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
    assert "the recursion is deep" in exits(fast)


@pytest.mark.parametrize("line", ["pass", "str(n)"], ids=["typed", "generic"])
def test_deep_recursion_through_the_decorator_and_its_trial(line):
    program = f"""
import sys, pyhook
sys.setrecursionlimit(10**6)

@pyhook.accelerate
def down(n, step=1):
    {line}
    return n and 1 + down(n - step)

assert [down(60_000) for _ in range(3)] == [60_000] * 3
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=120)


def test_a_hot_exit_is_compiled_again_with_what_it_saw():
    def total(box):
        return sum(x * 2 for x in box["items"])

    fast = check(total, [{"items": [1, 2]}])
    for _ in range(200):
        assert fast({"items": [0.5, 2]}) == 5.0
    assert "another type" in exits(fast)
    assert_native(fast, {"items": [1.5, 2]})


def test_a_long_loop_comes_back_to_compiled_code_at_its_header():
    def count(values, n):
        caught = total = 0
        for i, value in enumerate(values):
            for j in range(0, n, 3):
                try:
                    total += value // (j % 500)
                except ZeroDivisionError:
                    caught += i
        return caught, total

    backend = NativeBackend()
    backend.settings = QUICK
    fast = pyhook.accelerate(count, backend=backend, fallback=False)
    assert_agrees(fast, [5, 700, 9000], 30_000)
    (unit,) = backend.units
    assert 1 < len(unit.variants) < 6 and unit.variants[1].place[0] is unit.script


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


@pytest.mark.parametrize("work", ["-1 in items", "sorted(items)", "items == other", "set(items)"])
def test_a_signal_is_handled_after_one_slow_turn(work):
    namespace, seen = {}, []
    source = f"def f(items, other, turns):\n for turn in range(turns):\n  last = {work}\n"
    exec(source, namespace)

    def interrupt(_, frame):
        seen.append(frame.f_locals.get("turn", 0))
        raise KeyboardInterrupt

    items = list(range(100_000))
    fast = profiled(namespace["f"], items[:5], items[:5], 50)
    old = signal.signal(signal.SIGVTALRM, interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
            fast(items, items[:], 30_000)
    finally:
        signal.signal(signal.SIGVTALRM, old)
    assert seen[0] < 29_999
