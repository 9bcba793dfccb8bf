"""`enable()` with its sampler. Each program works until it is seen to run natively."""

import signal
import subprocess
import sys
import textwrap

import pytest
from observe_checks import environment, python

import pyhook

PRELUDE = """
import os, sys, threading, time
import pyhook

def is_native(name):
    return any(s.function == name and s.native_seconds for s in pyhook.explain().spots)

def until_native(name, work):
    deadline = time.monotonic() + 100
    while not is_native(name):
        work()
        assert time.monotonic() < deadline, str(pyhook.explain())

def squares(n):
    total = 0
    for i in range(n):
        total += i * i % 7
    return total

def check_squares():
    assert squares(700_000) == 1_400_000

def worker(_=None):
    until_native("squares", check_squares)
    return os.getpid()
"""


def run(folder, body, *options, **variables):
    (folder / "program.py").write_text(PRELUDE + textwrap.dedent(body))
    variables = {"PYHOOK_HOT_MS": "0", "PYHOOK_CACHE_DIR": str(folder / "cache")} | variables
    done = python(folder, "-X", "faulthandler", *options, "program.py", **variables)
    assert done.returncode == 0, done.stderr
    return done


def test_calls_loops_and_threads_with_the_default_threshold(tmp_path):
    body = """
    def fib(n):
        return n if n < 2 else fib(n - 1) + fib(n - 2)

    def check_fib():
        assert fib(25) == 75025 and time.monotonic() < deadline, str(pyhook.explain())
        return is_native("fib") and pyhook.stats(fib).hits + pyhook.stats(check_fib).hits

    pyhook.enable()
    thread = threading.Thread(target=worker)
    thread.start()
    thread.join()
    assert is_native("squares") and threading.active_count() == 1
    # A loop in Python could be taken over itself, and its calls would then bypass the caches.
    deadline = time.monotonic() + 100
    assert any(iter(check_fib, None))
    turns = total = 0
    while turns % 500_000 or not is_native("<module>"):
        turns += 1
        total += turns
    assert total == turns * (turns + 1) // 2
    fib.__code__ = (lambda n: -1).__code__
    assert fib(25) == -1
    print(pyhook.explain())
    """
    done = run(tmp_path, body, PYHOOK_HOT_MS="")
    assert "squares (program.py:14)" in done.stdout and len(done.stdout.splitlines()) < 25
    assert not done.stderr


def test_a_short_program_loads_no_compiler_and_leaves_no_thread(tmp_path):
    body = """
    threads = len(os.listdir("/proc/self/task"))
    with pyhook.enable(), pyhook.enable():
        assert len(os.listdir("/proc/self/task")) == threads + 1
        squares(1000)
    assert len(os.listdir("/proc/self/task")) == threads
    assert "pyhook.backends.native" not in sys.modules
    """
    run(tmp_path, body, PYHOOK_HOT_MS="")


def test_reset_disable_and_a_second_run_from_the_disk_cache(tmp_path):
    body = """
    from pyhook._dispatch.auto import sampling
    pyhook.enable()
    worker()
    print(any(each.code.is_from_disk for each in sampling._code.unit.variants))
    pyhook.reset()
    assert not is_native("squares")
    worker()
    pyhook.disable()
    pyhook.wait()
    before = pyhook.explain().seconds
    check_squares()
    assert pyhook.explain().seconds == before
    """
    assert [run(tmp_path, body).stdout for _ in range(2)] == ["False\n", "True\n"]


def test_closures_share_code_and_are_not_kept_alive(tmp_path):
    body = """
    import weakref

    class Data:
        def __init__(self, k): self.k = k

    def make(data):
        def count(n):
            return data.k if n == 0 else count(n - 1) + count(n - 1)
        return count

    def work(references=[]):
        data = Data(len(references))
        references.append(weakref.ref(data))
        assert make(data)(15) == data.k << 15
        return references

    pyhook.enable()
    until_native("make.<locals>.count", work)
    references = work()
    pyhook.wait()
    import gc; gc.collect()
    assert not any(each() for each in references)
    """
    run(tmp_path, body)


def test_coverage_and_debuggers_see_every_line(tmp_path):
    body = """
    def tracer(frame, event, _):
        lines.append(event)
        return tracer

    pyhook.enable()
    worker()
    lines = []
    sys.settrace(tracer)
    squares(100_000)
    sys.settrace(None)
    assert lines.count("line") == 200_003
    """
    run(tmp_path, body)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_of_multiprocessing(tmp_path, method):
    body = f"""
    import multiprocessing
    if __name__ == "__main__":
        pyhook.enable()
        check_squares()
        context = multiprocessing.get_context({method!r})
        with context.Pool(1, initializer={"None" if method == "fork" else "pyhook.enable"}) as pool:
            assert pool.apply(worker) != os.getpid()
        assert os.listdir("cache")
        worker()
    """
    assert not run(tmp_path, body, "-W", "error::DeprecationWarning").stderr


def test_ctrl_c_stops_a_loop_that_was_taken_over(tmp_path):
    body = """
    n = 0
    while n % 500_000 or not is_native("<module>"):
        n += 1
    print(flush=True)
    while True:
        n += 1
    """
    (tmp_path / "program.py").write_text(PRELUDE + textwrap.dedent(body))
    command = sys.executable, "-m", "pyhook", "run", "--auto", "program.py"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    variables = environment(PYHOOK_HOT_MS="0", PYHOOK_CACHE_DIR="off")
    with subprocess.Popen(command, cwd=tmp_path, env=variables, **pipes) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        _, errors = process.communicate(timeout=60)
    assert process.returncode == 130
    assert "KeyboardInterrupt" in errors and "of it in compiled code" in errors


@pytest.mark.parametrize("program", [["program.py"], ["-m", "program"], ["folder"]])
def test_a_program_cannot_tell_that_the_command_runs_it(tmp_path, program):
    source = """\ufeffimport sys\r
print(__name__, __file__, sys.argv, sys.path[0], input(), sys.modules["__main__"].sys is sys)\r
1 / 0\r
"""
    (tmp_path / "folder").mkdir()
    for path in ("program.py", "folder/__main__.py"):
        (tmp_path / path).write_text(source)
    command = [*program, "--auto", "-m", "a b", "-h"]
    plain = python(tmp_path, *command, stdin="typed\n")
    ran = python(tmp_path, "-m", "pyhook", "run", "--auto", *command, stdin="typed\n")
    assert (ran.returncode, ran.stdout, ran.stderr) == (1, plain.stdout, plain.stderr)


def test_the_command_keeps_a_trace_with_the_hot_functions(tmp_path):
    (tmp_path / "program.py").write_text(PRELUDE + "worker()")
    command = "-m", "pyhook", "run", "--auto", "--trace", "kept", "program.py"
    ran = python(tmp_path, *command, PYHOOK_HOT_MS="0", PYHOOK_CACHE_DIR="off")
    assert ran.returncode == 0 and ran.stderr.count("of it in compiled code") == 1
    assert "squares (program.py:14)" in python(tmp_path, "-m", "pyhook", "report", "kept").stdout


def test_bad_input_is_named(tmp_path, monkeypatch):
    ran = python(tmp_path, "-m", "pyhook", "run", "--auto", "absent.py")
    assert ran.returncode == 2 and "'absent.py'" in ran.stderr
    monkeypatch.setenv("PYHOOK_HOT_MS", "soon")
    with pytest.raises(ValueError, match=r"PYHOOK_HOT_MS: expected a whole number.*'soon'"):
        pyhook.enable()


def test_a_generator_expression_is_not_served_as_a_call_once_it_has_been_compiled(tmp_path):
    body = """
    def count(kind, items):
        return sum(1 for each in items if isinstance(each, kind))

    def work(items=[1, "a", 2.0] * 50_000):
        assert count(int, items) == count(str, items) == 50_000

    pyhook.enable()
    for _ in range(60):
        work()
        pyhook.wait()
    inner, = (each for each in count.__code__.co_consts if hasattr(each, "co_code"))
    from pyhook import _core
    _core.note_compiled(inner)
    import types
    make = types.FunctionType(inner, globals(), closure=(types.CellType(int),))
    for _ in range(20):
        assert sum(make(iter([1] * 50_000))) == 50_000
        pyhook.wait()
    assert pyhook.stats(make).misses == 0
    """
    run(tmp_path, body)


def test_nothing_is_compiled_while_the_program_measures_its_memory(tmp_path):
    body = """
    import tracemalloc
    pyhook.enable()
    tracemalloc.start()
    squares(300_000)
    assert tracemalloc.get_traced_memory()[1] < 100_000
    tracemalloc.stop()
    worker()
    """
    run(tmp_path, body)


def test_nothing_is_compiled_while_a_module_that_the_compiler_needs_is_half_imported(tmp_path):
    source = """
import sys, pyhook

def spin(name, arguments, spun=[]):
    if name == "import" and "inspect" in sys.modules and not spun:
        spun.append(sum(i for i in range(2_000_000)))
        for i in range(2_000_000):
            pass
        print("pyhook.backends.native" in sys.modules)

assert "inspect" not in sys.modules
sys.addaudithook(spin)
pyhook.enable()
import inspect
"""
    (tmp_path / "program.py").write_text(source)
    done = python(tmp_path, "program.py", PYHOOK_HOT_MS="0")
    assert (done.stdout, done.stderr) == ("False\n", "")


def test_a_script_with_the_name_of_a_standard_module_runs_once(tmp_path):
    (tmp_path / "bisect.py").write_text("for i in range(3_000_000): pass\nprint(i)")
    done = python(tmp_path, "-m", "pyhook", "run", "--auto", "bisect.py", PYHOOK_HOT_MS="0")
    assert (done.returncode, done.stdout) == (0, "2999999\n")
    assert "bisect.py hides a standard module" in done.stderr


def test_a_long_loop_and_a_generator_get_quick_code_and_then_careful_code(tmp_path):
    body = """
    from pyhook._dispatch.auto import sampling

    def levels(name):
        unit = sampling._code.unit
        variants = unit.running() if unit else ()
        return [x.code.level for x in variants if unit._shown(x.place[0]).code.co_name == name]

    def sums():
        deadline = time.monotonic() + 100
        while not any(levels("sums")):
            assert time.monotonic() < deadline
            total = 0
            for i in range(700_000):
                total += i * i % 7
            yield total

    pyhook.enable()
    assert set(sums()) == {1_400_000}
    """
    run(tmp_path, body, PYHOOK_HOT_MS="100")


def test_a_hot_call_does_not_scan_what_it_can_reach(tmp_path):
    body = """
    def is_served(_):
        check_squares()
        return any(pyhook.stats(each).compiles for each in (is_served, check_squares, squares))

    pyhook.enable()
    assert any(map(is_served, range(500)))  # A loop here would be taken over, with its calls.
    assert "pyhook._inference.scan.scanner" not in sys.modules
    """
    run(tmp_path, body)


def test_a_function_that_only_makes_calls_is_compiled(tmp_path):
    body = """
    callees = [eval(f"lambda n: n + {each}") for each in range(20)]

    def call_all():
        total = 0
        for _ in range(2000):
            for each in callees:
                total = each(total)
        assert total == 380_000

    pyhook.enable()
    until_native("call_all", call_all)
    """
    run(tmp_path, body, PYHOOK_HOT_MS="")


def test_a_loop_is_taken_over_while_compiled_code_waits_in_c(tmp_path):
    """The waiting call has set the run-time's hook, and the loop makes no call that removes it."""
    body = """
    def spin(lock):
        total = 0
        for i in range(30_000_000):
            total += i
        lock.release()

    def start_and_wait():
        while not is_native("start_and_wait"):
            for i in range(1_000_000):
                pass
        lock = threading.Lock()
        lock.acquire()
        threading.Thread(target=spin, args=[lock]).start()
        lock.acquire()

    pyhook.enable()
    until_native("spin", start_and_wait)
    """
    run(tmp_path, body)
