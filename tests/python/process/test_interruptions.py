"""A fork or a signal that comes in the middle of a compile."""

import os

from core_checks import run_program

_PRELUDE = """
        import os, signal, sys, threading, time, pyhook
        from pyhook import compiler
        def accelerated(work):
            class Working(compiler.Backend):
                def __call__(self, frame):
                    work(frame)
                    return pyhook.Entry(lambda: "compiled", [])
            return pyhook.accelerate(lambda: "interpreted", backend=Working())
        def in_child(work):
            if os.fork() == 0:
                signal.alarm(60)
                print(work(), flush=True)
                os._exit(0)
            os.wait()
"""


def run(program, folder=""):
    return run_program(f"{_PRELUDE}        sys.path.insert(0, {str(folder)!r})\n{program}")


def test_a_fork_waits_until_a_back_end_has_let_go_of_its_locks():
    program = """
        import logging
        lock, started = threading.Lock(), threading.Event()
        def work(_):
            with lock:
                started.set()
                time.sleep(0.3)
                logging.getLogger("needs the lock that logging takes for a fork")
        threading.Thread(target=accelerated(work)).start()
        started.wait()
        in_child(accelerated(work))
    """
    assert run(program) == "compiled"


def test_a_fork_that_a_back_end_waits_for_goes_ahead_and_its_child_interprets():
    program = """
        from pyhook._process import forks
        forks.PATIENCE = 0.1
        started, forked = threading.Event(), threading.Event()
        threading.Thread(target=accelerated(lambda _: (started.set(), forked.wait()))).start()
        started.wait()
        fast = accelerated(lambda _: None)
        in_child(lambda: (fast(), "forked in the middle" in pyhook.explain(fast)))
        forked.set()
        print(fast())
    """
    assert run(program).splitlines() == ["('interpreted', True)", "compiled"]


def test_the_recorded_call_itself_may_wait_for_a_fork_and_sees_its_own_handlers():
    program = """
        class Recording(compiler.Backend):
            def __call__(self, frame):
                frame.record()
        def call():
            thread = threading.Thread(target=in_child, args=[accelerated(lambda _: None)])
            thread.start()
            thread.join()
            return signal.getsignal(signal.SIGINT) is signal.default_int_handler
        print(pyhook.accelerate(call, backend=Recording)())
    """
    assert run(program).splitlines() == ["compiled", "True"]


def test_children_forked_beside_real_compiles_can_compile():
    program = """
        import itertools, os, signal, threading, time, numpy as np, pyhook
        numbers, done = itertools.count(), threading.Event()
        def compile_one():
            fast = pyhook.accelerate(eval(f"lambda a: a[0] * {next(numbers)}"), fallback=False)
            fast(np.ones(3))
        def keep_compiling():
            while not done.is_set():
                compile_one()
        threading.Thread(target=keep_compiling).start()
        for _ in range(3):
            time.sleep(0.05)
            if os.fork() == 0:
                signal.alarm(100)
                compile_one()
                os._exit(0)
            print(os.wait()[1])
        done.set()
    """
    assert run_program(program, env={**os.environ, "PYHOOK_CACHE_DIR": "off"}) == "0\n0\n0"


def test_ctrl_c_waits_for_a_back_ends_import_and_then_stops_the_compile(tmp_path):
    source = "import signal\nsignal.raise_signal(signal.SIGINT)\nWHOLE = True\n"
    (tmp_path / "library.py").write_text(source)
    program = """
        def work(_):
            if "library" not in sys.modules:
                import library
                for _ in range(6000):
                    time.sleep(0.01)
                print("was not interrupted")
        fast = accelerated(work)
        try:
            fast()
        except KeyboardInterrupt:
            print(sys.modules["library"].WHOLE)
        print(fast(), signal.getsignal(signal.SIGINT) is signal.default_int_handler)
    """
    assert run(program, tmp_path).splitlines() == ["True", "compiled True"]


def test_a_handler_runs_once_and_at_once_even_if_the_compile_ends_with_the_import(tmp_path):
    source = "import signal\nsignal.raise_signal(signal.SIGTERM)\nprint('imported')\n"
    (tmp_path / "library.py").write_text(source)
    program = """
        def stop(*_):
            print("handled")
            raise TimeoutError
        signal.signal(signal.SIGTERM, stop)
        class Importing(compiler.Backend):
            def __call__(self, frame):
                import library
        try:
            pyhook.accelerate(lambda: 0, backend=Importing)()
        except TimeoutError:
            time.sleep(0.1)
            print("raised")
    """
    assert run(program, tmp_path).splitlines() == ["handled", "imported", "raised"]


def test_a_handlers_error_reaches_the_program_even_if_the_back_end_catches_it():
    program = """
        def stop(*_):
            raise TimeoutError
        signal.signal(signal.SIGALRM, stop)
        def work(_):
            try:
                signal.raise_signal(signal.SIGALRM)
            except Exception:
                print("caught")
        try:
            accelerated(work)()
        except TimeoutError:
            print("raised")
    """
    assert run(program).splitlines() == ["caught", "raised"]
