"""Long operations on arrays let other threads run, once one has had to wait."""

import contextlib
import sys
import threading
import time
import types

import numpy as np
import pytest
from native_checks import assert_agrees, compiled, exits, generic_lines

from pyhook.backends.native.library.numpy import contention

BIG = np.random.default_rng(0).random((500, 500))


def new_array(a, flags):
    flags[0] = 1
    result = np.sin(a) * np.cos(a)
    flags[0] = 0
    return result


def store(a, flags):
    flags[0] = 1
    a[...] = np.sqrt(a * a) / (a + 1)
    flags[0] = 0


def product(a, flags):
    flags[0] = 1
    result = a[:200] @ a
    flags[0] = 0
    return result


@contextlib.contextmanager
def _beside(work):
    def repeat():
        while not stop.is_set():
            work()
            time.sleep(1e-4)

    stop, thread, interval = (
        threading.Event(),
        threading.Thread(target=repeat),
        sys.getswitchinterval(),
    )
    sys.setswitchinterval(1e-4)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        sys.setswitchinterval(interval)


@pytest.mark.parametrize(("program", "tiles"), [(new_array, 3), (store, 3), (product, 1)])
def test_another_thread_runs_during_a_call_that_stays_in_compiled_code(program, tiles):
    fast, flags, seen = compiled(program), [0], []
    large = np.tile(BIG, (tiles, tiles))  # The other thread may take half a millisecond to ask.
    with _beside(lambda: flags[0] and seen.append(1)):
        for _ in range(3000):
            (unit,) = [unit for backend in fast.backends for unit in backend.units] or [None]
            steps, count = unit and unit.kernel.clock, len(seen)
            fast(large.copy(), flags)
            if unit and unit.kernel.clock == steps and len(seen) > count:
                break
        else:
            pytest.fail(exits(fast))
    assert "another thread has waited" in exits(fast)
    assert generic_lines(fast) == "none"


def test_what_another_thread_frees_or_changes_meanwhile_is_not_used(monkeypatch):
    def function(holder):
        total = 0.0
        while not holder.is_done:
            first = holder.items[0]
            total += (np.sqrt(first * holder.scale) / first).min() + holder.items[-1][0, 0]
        return total

    def replace():
        holder.items[:] = [np.ones((300, 300)) for _ in range(1 + len(turns) % 9)]
        holder.scale = np.ones(300)
        turns.append(1)
        holder.is_done = len(turns) > 60

    monkeypatch.setattr(contention, "is_contended", lambda _: True)
    holder = types.new_class("Holder")()
    turns, holder.items, fast = [0] * 60, [], compiled(function)
    replace()
    fast(holder)
    turns.clear()
    replace()
    with _beside(replace):
        assert fast(holder) % 2 == 0


def test_a_store_into_a_list_keeps_the_gil_between_its_check_and_its_effect(monkeypatch):
    def function(a, items):
        t = np.sin(a) * np.cos(a)
        items[999] = 1
        return t.max() > 0

    def resize():
        items.clear()
        items.extend([0] * 1000 * (next(turns) % 2))

    monkeypatch.setattr(contention, "is_contended", lambda _: True)
    fast, items, turns = compiled(function), [0] * 1000, iter(range(10**9))
    assert_agrees(fast, BIG, items)
    with _beside(resize):
        for _ in range(40):
            with contextlib.suppress(IndexError):
                assert fast(BIG, items)
