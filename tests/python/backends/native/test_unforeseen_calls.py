"""Python functions that C code calls are profiled and compiled, however it comes to them."""

import collections
import functools
import itertools
import posixpath
import sys
import threading
import traceback

import pytest
from native_checks import assert_agrees, assert_stays_compiled, compiled, profiled

import pyhook
from pyhook import _core


def work(n, offset=0):
    total = offset
    for i in range(30):
        total += i * n % 7
    return 1 // n * 0 + total


class Counted:
    @classmethod
    def __call__(cls, n):
        return work(n)


def by_partial(numbers):
    return sorted(numbers, key=functools.partial(work, offset=1))


def by_itertools(numbers):
    return list(itertools.takewhile(work, numbers))


def by_class_method(numbers):
    return collections.deque(map(Counted(), numbers), 3)


def compiled_names(fast):
    units = [unit for backend in fast.backends for unit in backend.units]
    return {each.place[0].code.co_name for unit in units for each in unit.running()}


@pytest.mark.parametrize("function", [by_partial, by_itertools, by_class_method])
def test_the_callee_is_compiled(function):
    fast = profiled(function, list(range(1, 20)))
    assert_stays_compiled(fast, list(range(1, 20)))
    assert compiled_names(fast) & {"work", "__call__"}
    assert not _core.hook_is_installed()


@pytest.mark.parametrize(("count", "is_compiled"), [(3, False), (5000, True)])
def test_another_packages_callee_has_to_be_called_often(count, is_compiled):
    def f(paths):
        return list(itertools.takewhile(posixpath.relpath, paths))

    fast = compiled(f)
    for _ in range(10):
        assert_agrees(fast, ["a/b/../c"] * count)
    units = [unit for backend in fast.backends for unit in backend.units]
    looked_into = {code.co_name for unit in units for code, _ in unit._scripts.values()}
    assert ("relpath" in looked_into) == is_compiled


def test_an_error_has_the_interpreters_traceback():
    def names(function):
        with pytest.raises(ZeroDivisionError) as raised:
            function([3, 0])
        return [each.name for each in traceback.extract_tb(raised.tb)]

    assert names(profiled(by_itertools, list(range(1, 20)))) == names(by_itertools)


def test_a_profiler_sees_the_calls():
    fast, calls = profiled(by_itertools, list(range(1, 20))), []
    sys.setprofile(lambda frame, event, _: calls.append((frame.f_code.co_name, event)))
    try:
        fast([1, 2, 3])
    finally:
        sys.setprofile(None)
    assert calls.count(("work", "call")) == calls.count(("work", "return")) == 3


def test_another_threads_calls_stay_its_own():
    """The thread runs while C code under the hook waits for it."""
    results = []

    def wait(lock, numbers):
        return list(map(functools.partial(next, iter(lock.acquire, None)), [0])), numbers

    def other(lock):
        results.append(work(5))
        lock.release()

    fast = pyhook.accelerate(wait, backend="native", fallback=False)
    for _ in range(5):
        lock = threading.Lock()
        lock.acquire()
        thread = threading.Timer(0.01, other, [lock])
        thread.start()
        assert fast(lock, 1) == ([True], 1)
        thread.join()
    assert results == [work(5)] * 5
    assert_agrees(profiled(by_partial, [3, 1, 2]), [5, 4])
