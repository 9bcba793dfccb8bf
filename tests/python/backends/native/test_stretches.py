"""Loops that let go of the GIL."""

import array
import contextlib
import gc
import itertools
import signal
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from native_checks import assert_exits_agree, compiled

import pyhook

PRELUDE = """
import math
import numpy as np
STOP = True
def f(out, data):
    x, turns = 0.0, 0
"""
FREE = {
    "scalars": "while not STOP:\n x += math.sin(x) ** 2 + 1\n out[0] = x",
    "a nest": "while not STOP:\n for i in range(len(data)): x += data[i]\n out[0] = x",
    "rows": "while not STOP:\n for row in MATRIX: x += row[0]\n out[0] = x",
    "a global array": "while not STOP:\n x += TABLE[3]\n out[0] = x",
    "its own array": "own = np.zeros(3)\nwhile not STOP:\n own[1] += 1\n out[0] = own[1]",
    "a vectorised loop": (
        "own = np.zeros(99)\nwhile not STOP:\n"
        " for i in range(len(data)): own[i] = own[i] + data[i]\n out[0] = own[0]"
    ),
    "short rows of its own array": (
        "own = np.zeros((9, 2))\nwhile not STOP:\n"
        " own[turns & 7] += MATRIX[turns & 7]\n out[0] = own[0, 0]"
    ),
    "rows that might be long": (
        "own = np.zeros((9, 64))\nwhile not STOP:\n"
        " own[turns & 7] += WIDE[turns & 7]\n out[0] = own[0, 0]"
    ),
}
HELD = {
    "an update of a shared array": ("while not STOP:\n out[0] += 1", np.ones),
    "a list": ("while not STOP:\n x += data[turns & 7]\n out[0] = x", lambda n: [1.0] * n),
    "a buffer": (
        "while not STOP:\n x += data[turns & 7]\n out[0] = x",
        lambda n: array.array("d", [1] * n),
    ),
    "an update of a shared row": (
        "while not STOP:\n out[:] += data[turns & 7]",
        lambda n: np.ones((n, 1)),
    ),
    "a view of what it writes": ("while not STOP:\n out[0] = data[0] + 1", None),
}


def _define(body):
    lines = [*body.splitlines(), " turns += 1"]
    space = {"TABLE": np.ones(9), "MATRIX": np.ones((9, 2)), "WIDE": np.ones((9, 64))}
    exec(PRELUDE + "".join(f"    {line}\n" for line in lines), space)
    return space


@contextlib.contextmanager
def _running(space, data, out=None):
    """Another thread is in the compiled loop until the block ends. Gives what it writes to."""
    fast, out = compiled(space["f"]), np.zeros(1) if out is None else out
    fast(out, data)
    space["STOP"] = False
    thread = threading.Thread(target=fast, args=(out, data), daemon=True)
    thread.start()
    try:
        while out[0] == 0:
            time.sleep(0.001)
        yield out
    finally:
        space["STOP"] = True
        thread.join(60)
    assert not thread.is_alive()


def _moves_beside_us(out, tries):
    """Whether the element changes during one call of C, which keeps the GIL."""
    for _ in range(tries):
        time.sleep(0.001)
        if len(set(map(out.item, itertools.repeat(0, 20_000)))) > 1:
            return True
    return False


@pytest.mark.parametrize("body", FREE.values(), ids=FREE)
def test_a_numeric_loop_runs_beside_the_thread_that_has_the_gil(body):
    space = _define(body)
    counts = [sys.getrefcount(space[name]) for name in ("TABLE", "MATRIX")]
    with _running(space, np.ones(99)) as out:
        assert _moves_beside_us(out, 2000)
        time.sleep(0.06)  # It exits meanwhile, and is entered again at a loop's header.
        assert _moves_beside_us(out, 2000)
    pyhook.reset()
    gc.collect()
    assert counts == [sys.getrefcount(space[name]) for name in ("TABLE", "MATRIX")]


@pytest.mark.parametrize(("body", "make"), HELD.values(), ids=HELD)
def test_another_loop_keeps_the_gil(body, make):
    out = np.zeros(1)
    with _running(_define(body), make(9) if make else out[:], out):
        assert not _moves_beside_us(out, 15)


def test_threads_lose_no_update_of_a_shared_array():
    def count(counts, turns):
        for i in range(turns):
            counts[i & 1] += 1

    fast, counts = compiled(count), np.zeros(2, np.int64)
    fast(counts, 0)
    threads = [threading.Thread(target=fast, args=(counts, 20_000_000)) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert counts.tolist() == [30_000_000] * 2


def test_an_array_outlives_its_global_until_the_loop_sees_the_new_one():
    space = _define("while not STOP:\n x += 1\n out[0] = x * TABLE[-1]")
    space["TABLE"] = np.ones(5_000_000)  # Its memory goes back to the system.
    with _running(space, None) as out:
        old = weakref.ref(space["TABLE"])
        assert _moves_beside_us(out, 2000)
        space["TABLE"] = -np.ones(3)
        while out[0] > 0:
            time.sleep(0.001)
    assert old() is None


@pytest.mark.parametrize(
    "shrink",
    [lambda x: x.resize(3, refcheck=False), lambda x: x.__setstate__(np.ones(3).__reduce__()[2])],
    ids=["resize", "__setstate__"],
)
def test_data_do_not_move_under_a_loop(shrink):
    data = np.ones(5_000_000)
    with _running(_define("while not STOP:\n x += data[-1]\n out[0] = x"), data) as out:
        assert _moves_beside_us(out, 2000)
        shrink(data)
        assert _moves_beside_us(out, 2000)


def test_a_signal_stops_a_loop_that_has_let_go():
    space = _define(FREE["scalars"])
    fast, out, seen = compiled(space["f"]), np.zeros(1), []
    fast(out, None)
    space["STOP"] = False

    def interrupt():
        seen.append(_moves_beside_us(out, 2000))
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    thread = threading.Thread(target=interrupt)
    old = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            thread.start()
            fast(out, None)
    finally:
        signal.signal(signal.SIGINT, old)
    thread.join()
    assert seen == [True]


def _search(data, out, limit):
    total = 0.0
    for i in range(len(data)):
        j = 0
        while j < i:
            total += data[j] ** 2
            out[j] = total
            j += 1
        if total > limit:
            break
        if total == -limit:
            return -1.0
    return total + i


@pytest.mark.parametrize("limit", [3.0, -1.0, 1e9])
def test_each_way_out_of_a_stretch_can_exit(limit):
    assert_exits_agree(_search, np.arange(4.0), np.zeros(4), limit)


def test_threads_in_one_function_get_their_own_answers():
    fast, results = compiled(_search), {}

    def work(size):
        data, out = np.arange(size) / 7, np.zeros(size)
        results[size] = {(fast(data, out, 1e30), out.sum()) for _ in range(30)}

    work(2000), work(1500)
    expected, threads = dict(results), [threading.Thread(target=work, args=[n]) for n in results]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == expected


def _add_rows(rows, turns):
    sums = np.zeros_like(rows)
    for turn in range(turns):
        sums[turn % 3] += rows[turn % 2]
    return sums


@pytest.mark.parametrize("width", [64, 3000])
def test_each_way_to_add_a_row_can_exit(width):
    assert_exits_agree(_add_rows, np.arange(3.0 * width).reshape(3, width), 4)


def test_threads_whose_rows_turn_out_long_get_their_own_answers():
    fast = compiled(_add_rows)
    tables = [np.arange(3.0 * width).reshape(3, width) for width in (64, 3000, 64, 700)]
    expected = [_add_rows(each, 20_000) for each in tables]
    fast(tables[0], 5)
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(fast, tables * 20, itertools.repeat(20_000)))
    assert all(map(np.array_equal, found, expected * 20))


def test_fork_and_exit_beside_a_loop_that_has_let_go():
    program = """
import itertools, math, os, threading, time, numpy as np, pyhook

@pyhook.accelerate(fallback=False)
def spin(out, n):
    for i in range(n):
        out[0] = math.sin(i)

def start():
    out = np.zeros(1)
    threading.Thread(target=spin, args=(out, 10**15), daemon=True).start()
    while len(set(map(out.item, itertools.repeat(0, 20_000)))) == 1:
        time.sleep(0.001)
    return out

spin(np.zeros(1), 1)
out = start()
if os.fork() == 0:
    out.resize(9, refcheck=False)
    start()
    os._exit(0)
assert os.wait()[1] == 0
class Slow:
    def __del__(self, sleep=time.sleep):
        sleep(0.05)  # The loop asks for the GIL while the interpreter ends.
slow = Slow()
"""
    subprocess.run([sys.executable, "-W", "ignore", "-c", program], check=True, timeout=120)
