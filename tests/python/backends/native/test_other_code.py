"""Threads, signal handlers, finalisers and callbacks that change what a compiled call is using."""

import array
import contextlib
import gc
import mmap
import random
import signal
import sys
import threading
import warnings

import numpy as np
import pytest
from native_checks import check, compiled

import pyhook


@contextlib.contextmanager
def _thread(wait):
    """Another thread, which is inside `wait(event)` until the block ends."""
    done = threading.Event()
    thread = threading.Thread(target=wait, args=(done,))
    thread.start()
    try:
        while sys._current_frames()[thread.ident].f_code.co_name != wait.__name__:
            done.wait(0.001)
        yield
    finally:
        done.set()
        thread.join()


@contextlib.contextmanager
def _on_timer(handler):
    old = signal.signal(signal.SIGVTALRM, lambda *_: handler())
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.001)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, old)


def _on_float_error(callback):
    return np.errstate(all="call", call=lambda *_: callback())


@contextlib.contextmanager
def _on_warning(callback):
    with warnings.catch_warnings(action="always"):
        warnings.showwarning = lambda *_: callback()
        yield


_CALLBACKS = pytest.mark.parametrize("hook", [_on_float_error, _on_warning])


def _agrees_under(hook, function, make, change):
    """`change` gets the first argument in the middle of each call."""
    fast, outcomes = compiled(function), []
    fast(make(), np.float64(1))
    assert pyhook.stats(fast).fallbacks == 0
    for each in (function, fast):
        data = make()
        with hook(lambda data=data: change(data)):
            outcomes.append((each(data, np.float64(0)), list(data)))
    assert outcomes[0] == outcomes[1]
    assert pyhook.stats(fast).fallbacks == 0


def _total(data, divisor):
    total = float(data[8])
    1 / divisor
    for i in range(len(data)):
        total += data[i]
    return total


def _fill(data, divisor):
    data[0] += 1
    1 / divisor
    for i in range(1, len(data)):
        data[i] = 7


def _draw(data, divisor):
    scale = 1 + (random.random() > 1)
    return scale * _total(data, divisor)


def _shrink(data):
    if isinstance(data, np.ndarray):
        data.resize(3, refcheck=False)
    else:
        del data[3:]


@_CALLBACKS
@pytest.mark.parametrize("function", [_total, _fill, _draw])
@pytest.mark.parametrize(
    "make",
    [lambda: np.ones(40_000), lambda: array.array("d", [1] * 9), lambda: bytearray([1] * 9)],
    ids=["ndarray", "array", "bytearray"],
)
def test_a_callback_resizes_an_array_in_use(hook, function, make):
    _agrees_under(hook, function, make, _shrink)


@_CALLBACKS
def test_a_callback_appends_to_a_list_that_the_call_writes(hook):
    def record(log, divisor):
        log.append(1)
        1 / divisor
        log.append(3)

    _agrees_under(hook, record, lambda: [0], lambda log: log.append(2))


def test_a_stream_appends_to_a_list_that_the_call_writes():
    log = [0]

    class Stream:
        def write(self, text):
            log.append(len(text))

    @compiled
    def report(log):
        log.append(7)
        print("abc", end="")
        log.append(8)

    with contextlib.redirect_stdout(Stream()):
        report(log)
    assert log == [0, 7, 3, 0, 8]


def test_an_exceptions_constructor_appends_to_a_list_that_the_call_writes():
    log = [0]

    class LoggedError(Exception):
        def __init__(self):
            log.append(2)

    @pyhook.accelerate(backend="native")
    def fail(log):
        for i in range(2):
            log.append(i)
        raise LoggedError

    with pytest.raises(LoggedError):
        fail(log)
    assert log == [0, 0, 1, 2]


def _wait_for_flag(flags, log, n):
    flags[0] += 1
    log.append(1)
    turns = 0
    while flags[1] == 0 and turns < 10**10:
        turns += 1
    return n * n


def test_a_signal_handlers_writes_outlast_an_exit():
    fast = check(_wait_for_flag, [np.ones(2), [0], 2])
    flags, log = np.zeros(2), [0]

    def handler():
        flags[1] = 1
        log.append(2)

    with _on_timer(handler):
        assert fast(flags, log, 2**40) == 2**80
    assert (flags.tolist(), sorted(log)) == ([1, 1], [0, 1, 2])
    assert "a signal handler, another thread or the collector runs" in pyhook.explain(fast)


def test_a_signal_handler_resizes_an_array_that_the_call_reads():
    def last_once_short(data):
        turns = 0
        while len(data) > 3 and turns < 10**10:
            turns += 1 + int(data[-1])
        return data[-1]

    fast, data = check(last_once_short, [np.ones(2)]), np.arange(40_000.0) % 5
    with _on_timer(lambda: _shrink(data)):
        assert fast(data) == 2


def test_a_thread_resizes_a_buffer_that_the_call_reads():
    def wait_until_longer(data, matrix):
        turns = 0
        while len(data) < 2 and turns < 10**6:
            turns += int((matrix @ matrix)[0, 0] > 0)  # NumPy lets go of the GIL
        return data[-1]

    data, matrix = bytearray([1]), np.ones((100, 100))
    fast = check(wait_until_longer, [bytearray(2), matrix])
    timer = threading.Timer(0.02, data.extend, [[7] * 10**5])
    timer.start()
    assert fast(data, matrix) == 7
    timer.join()


def test_a_finaliser_appends_to_a_list_that_the_call_writes():
    def record(log, data):
        for _ in range(50):
            log.append(len(data.tolist()))

    log, data = [0], np.ones((50, 2))

    class Cycle:
        def __del__(self):
            log.append(-1)

    fast = check(record, [log, data])
    old = gc.get_threshold()
    gc.collect(0)
    cycle = Cycle()
    cycle.itself = cycle
    del cycle
    gc.set_threshold(20)
    try:
        fast(log, data)
    finally:
        gc.set_threshold(*old)
    gc.collect(0)
    assert sorted(log) == [-1, 0] + [50] * 50
    assert pyhook.stats(fast).fallbacks == 0 and gc.isenabled()


def _mark(out, row, n):
    out[row] = 1
    return n * n


def test_threads_keep_each_others_rows_and_items():
    def work(out, log, row, matrix):
        out[row] += 1
        log.append(row)
        for _ in range(20):
            np.linalg.norm(matrix @ matrix)  # NumPy lets go of the GIL
        return 3 ** (row * 10)

    out, log, matrix = np.zeros(8), [0], np.ones((100, 100))
    fast = check(work, [out, log, 0, matrix])
    threads = [threading.Thread(target=fast, args=(out, log, row, matrix)) for row in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (out.tolist(), sorted(log)) == ([1] * 8, [0, *range(8)])


def test_a_loop_sees_a_global_that_another_thread_sets():
    namespace = {"STOP": False}
    exec("def f(x):\n while not STOP: x = 3.9 * x * (1 - x)\n return STOP", namespace)
    fast = compiled(namespace["f"])
    timer = threading.Timer(0.5, namespace.update, [{"STOP": True}])
    timer.start()
    assert fast(0.3) is True
    timer.join()


def test_a_call_that_only_reads_stays_compiled_beside_a_thread():
    def middle(data):
        return (np.zeros(len(data)) + np.sort(data))[len(data) // 2]

    with _thread(threading.Event.wait):
        check(middle, [np.arange(1000.0)])


def test_memory_that_processes_share_is_written_in_place():
    fast, out = check(_mark, [np.zeros(2), 0, 2]), np.frombuffer(mmap.mmap(-1, 16))
    assert fast(out, 1, 3) == 9 and out.tolist() == [0, 1]
