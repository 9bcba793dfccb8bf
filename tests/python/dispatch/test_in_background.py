"""`accelerate(background=True)`."""

import pickle
import threading

import pytest
from core_checks import counts, run_program

import pyhook
from pyhook import guards as g
from pyhook.compiler import Backend, FunctionCache


class Held:
    """A function, and a compiler that folds its global once it is let go."""

    def __init__(self, guards=None):
        self.state = {"RATE": 2}
        self.began, self.go, self.guards = threading.Event(), threading.Event(), guards
        function = eval("lambda: RATE", self.state)
        self.fast = pyhook.accelerate(function, backend=self.compile, background=True)

    def compile(self, frame):
        rate = self.state["RATE"]
        self.began.set()
        assert self.go.wait(60)
        return pyhook.Entry(lambda: rate, self.guards)

    def __enter__(self):
        assert self.fast() == 2
        assert self.began.wait(60)
        return self

    def __exit__(self, *_):
        self.go.set()
        pyhook.wait()


def test_calls_are_interpreted_until_the_compiler_has_answered():
    with Held() as held:
        assert held.fast() == 2
        assert "in the background" in pyhook.explain(held.fast)
    assert held.fast() == 2
    assert tuple(pyhook.stats(held.fast)) == (1, 2, 1, 2, 1)
    assert pyhook.explain(held.fast).fallbacks == {"background": 2}


@pytest.mark.parametrize("guards", [None, {"RATE": g.ValueMatchGuard(2)}])
def test_state_that_changes_meanwhile_gives_no_entry(guards):
    with Held(guards) as held:
        held.state["RATE"] = 3
    assert pyhook.stats(held.fast).entries == 0
    assert held.fast() == 3
    pyhook.wait()


def test_state_that_a_call_saw_changed_gives_no_entry_though_it_is_put_back():
    with Held() as held:
        held.state["RATE"] = 3
        assert held.fast() == 3
        held.state["RATE"] = 2
    assert pyhook.stats(held.fast).entries == 0
    held.fast(), pyhook.wait()
    assert pyhook.stats(held.fast).entries == 1


def test_a_reset_drops_the_answer():
    with Held() as held:
        pyhook.reset(held.fast)
    assert tuple(pyhook.stats(held.fast)) == (0, 0, 0, 0, 0)
    held.fast(), pyhook.wait()
    assert pyhook.stats(held.fast).entries == 1


def test_record_raises_and_the_call_runs_once(caplog):
    runs = []
    fast = pyhook.accelerate(lambda: runs.append(1), backend=pyhook.Frame.record, background=True)
    fast(), pyhook.wait(), fast()
    assert runs == [1, 1]
    assert counts(fast) == (0, 1, 2)
    assert "RuntimeError: record()" in caplog.text


@pytest.mark.parametrize(
    ("compiler", "error"), [(lambda frame: 1 / 0, pyhook.CompileError), (lambda _: 3, TypeError)]
)
def test_an_error_for_the_caller_goes_to_the_next_one(compiler, error):
    fast = pyhook.accelerate(lambda: 1, backend=compiler, background=True, fallback=False)
    assert fast() == 1
    pyhook.wait()
    with pytest.raises(error):
        fast()


@pytest.mark.parametrize("by_itself", [False, True])
def test_a_back_end_and_its_parts_compile_on_the_calling_thread(by_itself):
    threads = []

    def compile_part(frame):
        threads.append(threading.get_ident())
        return pyhook.Entry(lambda: "compiled", [])

    class Whole(Backend):
        compiles_in_background = by_itself

        def __call__(self, frame):
            assert FunctionCache(frame).background
            return pyhook.Entry(FunctionCache(frame).accelerate(lambda: 1, compile_part), [])

    fast = pyhook.accelerate(lambda: 1, backend=Whole, background=True)
    assert fast() == "compiled"
    assert threads == [threading.get_ident()]
    assert ("background: not used" in pyhook.explain(fast)) != by_itself


def test_the_option_is_checked_and_pickled():
    with pytest.raises(TypeError, match="background: expected a bool"):
        pyhook.accelerate(background="yes")
    copy = pickle.loads(pickle.dumps(pyhook.accelerate(counts, background=True)))
    assert copy._site.options.background


def test_a_fork_and_exit_do_not_wait_for_a_compiler_that_hangs():
    program = """
        import os, threading, pyhook
        parent, began = os.getpid(), threading.Event()

        def compiler(frame):
            began.set()
            if os.getpid() == parent:
                threading.Event().wait()
            return pyhook.Entry(lambda: "compiled", [])

        f = pyhook.accelerate(lambda: "plain", backend=compiler, background=True)
        f(), began.wait()
        if child := os.fork():
            os.waitpid(child, 0)
        else:
            f(), pyhook.wait()
        print(f())
    """
    assert run_program(program, timeout=30).split() == ["compiled", "plain"]


def test_the_native_back_end_compiles_in_the_background():
    state = {}
    exec("def f(n, t=0):\n for i in range(n): t += i * i * RATE\n return t", state)
    squares = state["f"]
    fast = pyhook.accelerate(squares, background=True)
    for rate in (2, 3):
        state["RATE"] = rate
        assert fast(100) == squares(100)
        pyhook.wait()
        assert fast(100) == squares(100)
    explanation = pyhook.explain(fast)
    assert "background" not in explanation.notes
    assert explanation.lines and {line.kind for line in explanation.lines} == {"native"}
