"""`frame.record()`: its contract, its limit, and its neighbours."""

import bdb
import cProfile
import gc
import sys
import threading
import types
import weakref

import coverage
import numpy as np
import pytest
from inference_checks import Memoize, hits, lines_of_reads, load

import pyhook
from pyhook._inference.record import recorder
from pyhook.compiler import EffectKind, Recorder

PROGRAM = """\
K = 1
def helper(x):
    y = x + K
    return y
def f(x):
    if x:
        return sum(helper(i) for i in range(x))
    return 0
"""


def check_guards(program, run):
    """`run` makes the first call, which is recorded."""
    memoize = Memoize()
    fast = pyhook.accelerate(program.f, backend=memoize)
    assert run(fast) == 3
    assert memoize.effects == []
    assert (fast(2), hits(fast)) == (3, 1)
    program.K = 2
    assert (fast(2), hits(fast)) == (5, 1)


def test_the_runs_exception_goes_to_the_caller_once():
    program = load("LOG = []\ndef f():\n LOG.append(1)\n raise KeyError('k')")
    with pytest.raises(KeyError, match="k"):
        pyhook.accelerate(program.f, backend=Memoize())()
    assert program.LOG == [1]


def test_each_guard_carries_the_line_of_its_read():
    memoize = Memoize()
    pyhook.accelerate(load(PROGRAM).f, backend=memoize)(2)
    lines = lines_of_reads(memoize.runs[0].guards)
    assert (lines["x"], lines["K"]) == (("program.py", 6), ("program.py", 3))


def test_a_branch_that_was_not_taken_is_not_guarded():
    program = load("A = B = 1\ndef f(flag, x): return A if flag else B + x")
    fast = pyhook.accelerate(program.f, backend=Memoize())
    fast(True, 1)
    program.B = 2
    assert (fast(True, []), hits(fast)) == (1, 1)


def test_an_outside_object_in_the_result_is_that_very_object():
    program = load("def f(c): return (c.inner,)")
    fast = pyhook.accelerate(program.f, backend=Memoize())
    for _ in range(2):
        config = program.Box(inner=program.Box())
        assert fast(config)[0] is config.inner
        assert fast(config)[0] is config.inner
    assert hits(fast) == 2


def test_an_argument_array_is_guarded_by_its_data():
    fast = pyhook.accelerate(load("def f(x): return x.sum()").f, backend=Memoize())
    assert [fast(np.ones(2)), fast(np.ones(2)), fast(np.zeros(2))] == [2, 2, 0]
    assert hits(fast) == 1


def test_closures_that_share_entries_get_their_own_answers():
    program = load("def make(k): return lambda: [k for _ in range(1)][0]")
    two, three = program.make(2), program.make(3)
    with pyhook.enable(Memoize()):
        answers = [two(), three(), two(), three()]
    assert (answers, hits(two)) == ([2, 3, 2, 3], 2)


def test_a_decorated_function_may_recurse():
    program = load("K = 1\ndef f(n): return K if n < 2 else f(n - 1) + f(n - 2)")
    program.f = fast = pyhook.accelerate(program.f, backend=Memoize())
    assert (fast(6), fast(6), hits(fast)) == (13, 13, 1)
    program.K = 2
    assert fast(6) == 26


def test_a_decorated_object_is_followed():
    program = load("class C:\n def __call__(self): return self.k\ndef f(): return model()")
    inner = program.C()
    inner.k = 1
    program.model = pyhook.accelerate(inner, backend=Memoize())
    fast = pyhook.accelerate(program.f, backend=Memoize())
    assert (fast(), fast(), hits(fast)) == (1, 1, 1)
    inner.k = 2
    assert fast() == 2


def test_past_the_limit_the_call_runs_on_and_gives_the_reason(monkeypatch):
    monkeypatch.setattr(recorder, "MAX_READS", 50)
    program = load("T = [Box(k=1) for _ in range(99)]\ndef f(): return sum(b.k for b in T)")
    memoize = Memoize()
    assert pyhook.accelerate(program.f, backend=memoize)() == 99
    assert memoize.effects == ["reads more than 50 pieces of outside state (program.py:2)"]


def test_reading_the_same_state_again_does_not_count_against_the_limit(monkeypatch):
    monkeypatch.setattr(recorder, "MAX_READS", 50)
    program = load("o = Box(k=1)\ndef f(): return sum(o.k for _ in range(500))")
    memoize = Memoize()
    pyhook.accelerate(program.f, backend=memoize)()
    assert memoize.effects == []


def test_a_long_chain_of_objects_is_guarded_to_its_end():
    program = load(
        """
        head = last = Box(next=None, k=1)
        for _ in range(500): head = Box(next=head)
        def f():
            node = head
            while node.next is not None: node = node.next
            return node.k
        """
    )
    fast = pyhook.accelerate(program.f, backend=Memoize(), fallback=False)
    assert (fast(), fast(), hits(fast)) == (1, 1, 1)
    program.last.k = 2
    assert fast() == 2


def test_endless_recursion_is_a_recursion_error():
    program = load("def helper(): return helper()\ndef f(): return helper()")
    with pytest.raises(RecursionError):
        pyhook.accelerate(program.f, backend=Memoize())()
    check_guards(load(PROGRAM), lambda fast: fast(2))


def test_a_recording_keeps_nothing_alive_even_without_a_collection():
    program = load("def f(c):\n c.k, old = 1, c.k\n c.k = old\n return c.inner.j")
    fast = pyhook.accelerate(program.f, backend=Memoize())
    argument = program.Box(k=0, inner=program.Box(j=1))
    references = weakref.ref(argument), weakref.ref(argument.inner)
    gc.disable()
    try:
        fast(argument)
        del argument
        assert [reference() for reference in references] == [None, None]
    finally:
        gc.enable()


def test_a_finaliser_that_the_collector_runs_meanwhile_is_not_the_calls_effect():
    program = load(
        """
        LOG = []
        class Garbage:
            def __del__(self): LOG.append(1)
        def f(): return len([[[] for _ in range(50)] for _ in range(500)])
        """
    )

    def compiler(frame):
        gc.collect(0)
        garbage = program.Garbage()
        garbage.cycle = garbage
        del garbage
        return memoize(frame)

    memoize = Memoize()
    pyhook.accelerate(program.f, backend=compiler)()
    assert (program.LOG, memoize.effects) == ([1], [])


def test_threads_record_at_the_same_time():
    programs = [load("K = 1\ndef f(): return sum(K for _ in range(3000))") for _ in range(4)]
    functions = [pyhook.accelerate(program.f, backend=Memoize()) for program in programs]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        threads = [threading.Thread(target=function) for function in functions]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
    finally:
        sys.setswitchinterval(interval)
    for program, fast in zip(programs, functions, strict=True):
        assert (fast(), hits(fast)) == (3000, 1)
        program.K = 2
        assert fast() == 6000


def test_nothing_is_left_installed():
    before = sys.gettrace()
    check_guards(load(PROGRAM), lambda fast: fast(2))
    assert sys.gettrace() is before
    if hasattr(sys, "monitoring"):
        assert "pyhook" not in map(sys.monitoring.get_tool, range(6))


@pytest.mark.parametrize("core", ["ctrace", "pytrace", "sysmon"][: 2 + hasattr(sys, "monitoring")])
def test_coverage_sees_the_recorded_run(core, tmp_path, monkeypatch):
    monkeypatch.setenv("COVERAGE_CORE", core)
    path = tmp_path / "measured.py"
    path.write_text(PROGRAM)
    program = load("")
    exec(compile(PROGRAM, str(path), "exec"), vars(program))
    measuring = coverage.Coverage(data_file=None, config_file=False, include=[str(path)])

    def run(fast):
        with measuring.collect():
            return fast(2)

    check_guards(program, run)
    assert sorted(measuring.get_data().lines(str(path))) == [3, 4, 6, 7]


def test_a_profiler_sees_the_recorded_run():
    program, profile = load(PROGRAM), cProfile.Profile()
    check_guards(program, lambda fast: profile.runcall(fast, 2))
    calls = {entry.code: entry.callcount for entry in profile.getstats()}
    assert calls[program.helper.__code__] == 2


@pytest.mark.parametrize("stops", [1, 100], ids=["continuing", "stepping"])
def test_a_debugger_steps_through_the_recorded_run(stops, capsys):
    program, lines = load(PROGRAM), []

    class Debugger(bdb.Bdb):
        def user_line(self, frame):
            if frame.f_code is program.helper.__code__:
                lines.append((frame.f_lineno, frame.f_locals["x"]))
            self.set_step() if len(lines) < stops else self.set_continue()

    # A decorated function falls back under a debugger, so this one starts inside the compiler.
    def compiler(frame):
        runs.append(Debugger().runcall(frame.record))
        return pyhook.Entry(lambda x: runs[-1].result, runs[-1].guards)

    runs = []
    fast = pyhook.accelerate(program.f, backend=compiler)
    assert fast(2) == 3
    assert lines == [(3, 0), (4, 0), (3, 1), (4, 1)][:stops]
    assert (runs[0].effects, capsys.readouterr().out) == ([], "")
    assert (fast(2), hits(fast)) == (3, 1)
    program.K = 2
    assert fast(2) == 5


def test_a_call_that_starts_a_tracer_has_that_as_an_effect():
    program = load(
        """
        EVENTS = set()
        def tracer(frame, event, argument):
            EVENTS.add(event)
            return tracer
        def f():
            sys.settrace(tracer)
            sys._getframe().f_trace = tracer
            x = 1
            sys.settrace(None)
        """
    )
    memoize, before = Memoize(), sys.gettrace()
    try:
        pyhook.accelerate(program.f, backend=memoize)()
    finally:
        sys.settrace(before)
    assert "takes over tracing" in memoize.effects[0]
    assert {"line"} == program.EVENTS


def recorded_by(program, *args, **options):
    recorders = []

    def compiler(frame):
        recorders.append(Recorder(frame, **options))
        recorders[0].record()

    pyhook.accelerate(program.f, backend=compiler)(*args)
    return recorders[0]


def test_a_back_end_gets_opaque_tensors_and_left_numbers_with_their_places():
    program = load("RATE = 0.5; o = Box(w=np.ones(2))\ndef f(x, n): return x * o.w * RATE * n")
    recording = recorded_by(program, np.ones(2), 3, tensors_of="numpy", numbers={"RATE"})
    assert [place.path for place in recording.tensors] == [
        (("argument", "x"),),
        (("global", "o"), ("attribute", "w")),
    ]
    assert list(recording.numbers) == ["RATE", "n"]
    text = "\n".join(node.stringify() for node in recording.guards())
    assert "ndarray" not in text
    assert "0.5" not in text
    assert (recording.places(program.o)[0].label, recording.places([])) == ("o", [])


def test_a_second_run_adds_the_guards_of_its_own_branch():
    program = load("A = B = 1\ndef f(x): return A if x is None else B")
    recording = recorded_by(program, None)
    assert list(recording.numbers) == ["A"]
    assert recording.run(lambda: program.f(object())) == 1
    assert (list(recording.numbers), recording.effects) == (["A", "B"], [])


@pytest.mark.parametrize(
    ("setup", "body", "kind", "text"),
    [
        ("import functools; g = functools.cache(abs)", "g(x)", "WRITE", "fills the cache of g"),
        ("it = iter([1, 2])", "next(it)", "READ", "uses it, a list_iterator whose state is hidden"),
        ("import time", "list(map(time.sleep, [0]))", "CALL", "hands time.sleep to code"),
    ],
)
def test_an_effect_has_its_kind_whatever_its_verb(setup, body, kind, text):
    program = types.ModuleType("program")
    exec(f"{setup}\ndef f(x): return {body}", vars(program))
    effect = recorded_by(program, 1).effects[0]
    assert effect.kind is EffectKind[kind]
    assert str(effect).startswith(text)
