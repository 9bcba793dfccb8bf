"""Functions that C code or an interpreted frame calls are profiled and compiled."""

import asyncio
import collections
import ctypes
import functools
import itertools
import posixpath
import sys
import threading
import traceback

import pytest
from native_checks import assert_agrees, assert_stays_compiled, compiled, profiled

import pyhook

_POINTER = ctypes.c_void_p
_get_interpreter = ctypes.PYFUNCTYPE(_POINTER)(("PyInterpreterState_Get", ctypes.pythonapi))
_get_evaluator = ctypes.PYFUNCTYPE(_POINTER, _POINTER)(
    ("_PyInterpreterState_GetEvalFrameFunc", ctypes.pythonapi)
)
# It has no frame of its own, for which the hook would be paused.
evaluator = functools.partial(_get_evaluator, _get_interpreter())
DEFAULT_EVALUATOR = ctypes.cast(ctypes.pythonapi._PyEval_EvalFrameDefault, _POINTER).value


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


def by_comparison(numbers):
    return sorted(numbers, key=functools.cmp_to_key(work))


def items_in_handler(numbers):
    """The traceback keeps its frame, so only the evaluator can resume it."""
    try:
        yield from numbers.values()
    except AttributeError:
        for each in numbers:
            yield work(each)


def by_generator(numbers):
    total = 0
    for each in items_in_handler(numbers):
        total += each
    return total


async def awaited(numbers, depth=0):
    if depth:
        return await awaited(numbers, depth - 1)
    total = 0
    for each in numbers:
        total += work(each)
        await asyncio.sleep(0)
    return total


def by_coroutine(numbers, depth=0):
    coroutine = awaited(numbers, depth)
    try:
        while True:
            coroutine.send(None)
    except StopIteration as stop:
        return stop.value


def by_event_loop(numbers):
    return asyncio.run(awaited(numbers * 20))


FORMULA = compile("work(each) + 1", "<formula>", "eval")


def by_eval(numbers):
    return [eval(FORMULA, globals(), {"each": each}) for each in numbers]


def compiled_names(fast):
    units = [unit for backend in fast.backends for unit in backend.units]
    return {each.place[0].code.co_name for unit in units for each in unit.running()}


@pytest.mark.parametrize("function", [by_partial, by_itertools, by_class_method, by_comparison])
def test_the_callee_is_compiled(function):
    fast = profiled(function, list(range(1, 20)))
    assert_stays_compiled(fast, list(range(1, 20)))
    assert compiled_names(fast) & {"work", "__call__"}
    assert evaluator() == DEFAULT_EVALUATOR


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


@pytest.mark.parametrize("function", [by_itertools, by_comparison, by_coroutine, by_eval])
def test_an_error_has_the_interpreters_traceback(function):
    def names(function):
        with pytest.raises(ZeroDivisionError) as raised:
            function([3, 0])
        return [each.name for each in traceback.extract_tb(raised.tb)]

    assert names(profiled(function, list(range(1, 20)))) == names(function)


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


@pytest.mark.parametrize("function", [by_generator, by_coroutine, by_event_loop, by_eval])
def test_what_an_interpreted_frame_calls_is_compiled(function):
    fast = profiled(function, list(range(1, 20)))
    assert_agrees(fast, [5, 4])
    assert_agrees(fast, [5, 0])
    assert "work" in compiled_names(fast)
    assert evaluator() == DEFAULT_EVALUATOR


def test_a_coroutines_callee_that_is_replaced_is_seen(monkeypatch):
    def steps_of_work(numbers):
        units = [unit for backend in fast.backends for unit in backend.units]
        before = sum(sum(unit.script_of(code).runs()) for unit in units)
        assert_agrees(fast, numbers)
        return sum(sum(unit.script_of(code).runs()) for unit in units) - before

    fast, code = profiled(by_coroutine, list(range(1, 20))), work.__code__
    assert "work" in compiled_names(fast) and steps_of_work([1, 2]) == 0
    code = (lambda n, offset=0: -n).__code__
    monkeypatch.setattr(work, "__code__", code)
    assert steps_of_work([1, 2]) > 0
    assert fast([1, 2]) == -3


def test_a_deep_chain_of_awaits_works_under_the_hook():
    assert_agrees(profiled(by_coroutine, list(range(1, 20))), [3, 4], 700)


def test_the_hook_is_given_up_for_short_calls():
    def short():
        pass

    async def make_calls(count):
        first = evaluator()
        for _ in range(count):
            short()
        return first == DEFAULT_EVALUATOR, evaluator() == DEFAULT_EVALUATOR

    def f(count):
        try:
            make_calls(count).send(None)
        except StopIteration as stop:
            return stop.value

    assert compiled(f)(5000) == (False, True)
