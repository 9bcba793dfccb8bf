"""Threads, re-entry, processes and signals."""

import asyncio
import random
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from core_checks import by_value, copy_code, counts, only, run_program

import pyhook
from pyhook import guards as g


@pytest.fixture
def eager_switching():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def test_eight_threads_call_miss_reset_and_toggle(eager_switching):
    def square(x):
        return x * x

    def compiler(frame):
        x = frame.f_locals["x"]
        guard = g.ValueMatchGuard(x) if x % 2 else g.LambdaGuard(lambda value: value == x)
        return pyhook.Entry(lambda _: x * x, {"x": guard})

    fast, hooked = pyhook.accelerate(square, backend=compiler), only(square, compiler)

    def work(seed):
        rng, hits = random.Random(seed), 0
        for _ in range(125):
            numbers = [rng.randrange(6) for _ in range(10)] * 50
            squares = [n * n for n in numbers]
            if rng.random() < 0.5:
                pyhook.enable(hooked)
            assert list(map(fast, numbers)) == list(map(square, numbers)) == squares
            pyhook.disable()
            hits = max(hits, min(counts(fast)[0], counts(square)[0]))
            if rng.random() < 0.1:
                pyhook.reset(rng.choice([None, fast, square]))
        return hits

    with ThreadPoolExecutor(8) as pool:
        assert min(pool.map(work, range(8))) > 0
    assert not pyhook._core.hook_is_installed()


def test_threads_that_miss_together_make_no_duplicates(eager_switching):
    fast, start = pyhook.accelerate(lambda x: -x, backend=by_value), threading.Barrier(8)

    def work(_):
        for n in range(40):
            start.wait()
            assert fast(n) == -n

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert [fast(n) for n in range(40)] == [-n for n in range(40)]
    assert pyhook.stats(fast).entries == 40


def test_a_slow_compile_blocks_no_hit_and_no_other_function():
    started, finish = threading.Event(), threading.Event()

    def compiler(frame):
        if frame.f_locals["x"] == 2:
            started.set()
            assert finish.wait(60)
        return by_value(frame)

    slow, other = (pyhook.accelerate(lambda x: -x, backend=compiler) for _ in range(2))
    slow(1)
    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(slow, 2)
        assert started.wait(60)
        assert [slow(1), slow(3), other(1), other(1)] == [-1, -3, -1, -1]
        assert (counts(slow), counts(other)) == ((1, 3, 1), (1, 1, 0))
        finish.set()
        assert pending.result() == -2


@pytest.mark.parametrize("action", ["reset", "call", "enable", "explain"])
@pytest.mark.parametrize("place", ["guard", "compiler", "target", "finaliser"])
def test_calling_back_into_pyhook(place, action):
    busy = []

    def call_back(here):
        if here == place and not busy:
            busy.append(True)
            if action == "reset":
                pyhook.reset()
            elif action == "call":
                assert fast(50) == 51
            elif action == "explain":
                assert str(pyhook.explain(fast))
            else:
                with pyhook.enable(copy_code):
                    assert fast.__wrapped__(1) == 2
            done.append(busy.pop())
        return True

    class Target:
        def __call__(self, x):
            return call_back("target") and x + 1

        def __del__(self):
            call_back("finaliser")

    def compiler(frame):
        call_back("compiler")
        guards = {"x": g.GuardGroup([g.LambdaGuard(lambda x: call_back("guard")), g.DummyGuard()])}
        return pyhook.Entry(Target(), guards)

    fast, done = pyhook.accelerate(lambda x: x + 1, backend=compiler), []
    for _ in range(3):
        assert [fast(n) for n in range(4)] == [1, 2, 3, 4]
        pyhook.reset(fast)
    assert done
    assert not busy
    place = None


def test_asyncio_tasks_enable_and_call_in_turn():
    fast = pyhook.accelerate(lambda x: -x, backend=by_value)

    async def task(n):
        with pyhook.enable(copy_code):
            for _ in range(n):
                await asyncio.sleep(0)
            return fast(n)

    async def main():
        return await asyncio.gather(*map(task, [3, 1, 4, 1, 5]))

    assert asyncio.run(main()) == [-3, -1, -4, -1, -5]
    assert not pyhook._core.hook_is_installed()


def test_ctrl_c_during_a_compile_leaves_it_ready_for_the_next():
    signals = [signal.SIGINT]

    def compiler(frame):
        if signals:
            signal.raise_signal(signals.pop())
        return by_value(frame)

    fast = pyhook.accelerate(lambda x: -x, backend=compiler)
    with pytest.raises(KeyboardInterrupt):
        fast(1)
    assert ([fast(1), fast(1)], counts(fast)) == ([-1, -1], (1, 2, 0))


def test_a_child_forked_during_a_compile_can_compile():
    program = """
        import os, threading, pyhook
        started, finish = threading.Event(), threading.Event()
        def compiler(frame):
            if threading.current_thread() is not threading.main_thread():
                started.set()
                finish.wait()
            return pyhook.Entry(lambda: "compiled", [])
        fast = pyhook.accelerate(lambda: "interpreted", backend=compiler)
        thread = threading.Thread(target=lambda: (pyhook.enable(lambda frame: None), fast()))
        thread.start()
        started.wait()
        if os.fork() == 0:
            print(fast(), pyhook._core.hook_is_installed(), flush=True)
            os._exit(0)
        os.wait()
        finish.set()
    """
    assert run_program(program) == "compiled False"


def test_exit_with_live_entries_and_busy_daemon_threads():
    program = """
        import threading, time, pyhook
        from pyhook import guards as g
        def nap(x=None):
            time.sleep(0.0005)
            return True
        class Slow:
            def __del__(self, sleep=time.sleep):
                sleep(0.1)  # lets the daemons ask for the GIL during finalisation
        def accelerated(compiler):
            return pyhook.accelerate(lambda x: nap(), backend=compiler)
        def hooked(x):
            pyhook.enable(lambda frame: pyhook.Entry(frame.f_code.replace(), []))
            while nap():
                pass
        def loop(function):
            while True:
                function(1)
        for function in (
            accelerated(lambda frame: pyhook.Entry(nap, [])),
            accelerated(lambda frame: pyhook.Entry(abs, {"x": g.LambdaGuard(nap)})),
            accelerated(lambda frame: nap() and None),
            g.LambdaGuard(nap).check,
            hooked,
        ):
            threading.Thread(target=loop, args=[function], daemon=True).start()
        time.sleep(0.3)
        import os
        os.slow = Slow()
        pyhook.enable(lambda frame: None)
        print("done")
    """
    assert run_program(program) == "done"


@pytest.mark.parametrize("imported_first", [False, True])
def test_a_subinterpreter_gets_an_import_error(imported_first):
    program = f"""
        import _testcapi
        if {imported_first}:
            import pyhook
        _testcapi.run_in_subinterp('''if True:
            try:
                import pyhook
            except ImportError as error:
                print(error, flush=True)
        ''')
        import pyhook
        fast = pyhook.accelerate(lambda: 1, backend=lambda frame: pyhook.Entry(lambda: 2, []))
        assert fast() == fast() == 2
    """
    assert "subinterpreter" in run_program(program)


def test_finalisers_run_at_exit_while_enabled():
    program = """
        import os, sys, pyhook
        sys.unraisablehook = lambda *_, leave=os._exit: leave(1)
        class Late:
            def __del__(self, write=os.write):
                write(1, self.fast(b"late"))
        os.late = Late()
        os.late.fast = pyhook.accelerate(lambda x: x, backend=lambda frame: None)
        pyhook.enable(lambda frame: None)
    """
    assert run_program(program) == "late"
