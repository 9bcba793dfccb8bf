"""A frame that the evaluator is running moves to compiled code, and ends as it would have."""

import sys
import textwrap
import traceback
import weakref

import pytest
from auto_checks import trap, was_compiled, was_taken_over, without_sampler

import pyhook
from pyhook import _core
from pyhook import guards as g
from pyhook.backends.native import _runtime, entries

TURNS = 300


def both_ways(source, *, compiles=True, **settings):
    """Runs a module that sets `result`. `hot()` stands for a sample of its caller."""
    code = compile(textwrap.dedent(source), "<test>", "exec")
    trapped = []

    def hot():
        trapped.append(sys._getframe(1).f_code)
        trap(trapped[-1])

    def run(hot):
        names = {"hot": hot, "TURNS": TURNS, "sys": sys, "weakref": weakref}
        arguments = code, names  # A plain call takes one level less once CPython specialises it.
        try:
            exec(*arguments)
        except Exception as error:
            places = traceback.extract_tb(error.__traceback__)[1:]
            return repr(error), [(each.name, each.lineno) for each in places], names.get("result")
        return names["result"]

    expected = run(lambda: None)
    with without_sampler(**settings) as unit:
        assert repr(run(hot)) == repr(expected)
        assert (was_compiled if compiles else was_taken_over)(unit, trapped[0])
    return expected, unit


CASES = {
    "a result": """
        def f(n):
            total = 0.0
            hot()
            for i in range(n):
                total += i * 0.5
            return total, i
        result = [f(TURNS), "the caller's stack", f(3)]
    """,
    "an error with a traceback": """
        def f(n):
            hot()
            while True:
                n -= 1
                1 / n
        def g():
            f(TURNS)
        g()
    """,
    "handlers around the loop run once": """
        result = []
        class Block:
            def __enter__(self): result.append("in")
            def __exit__(self, *error): result.append(error[0])
        def f(n):
            try:
                with Block():
                    hot()
                    for i in range(n):
                        [1][i // (n - 1)]
            finally:
                result.append(i)
        f(TURNS)
    """,
    "a caller that is written in C": """
        def f(n):
            hot()
            for i in range(n):
                n += i
            return n
        result = sorted([TURNS, 5], key=f), list(map(f, [TURNS]))
    """,
    "cells and an inner loop": """
        def f(n):
            total = 0
            def add(x):
                nonlocal total
                total += x
            hot()
            for i, row in enumerate([range(9)] * n):
                for x in row:
                    add(x * i)
            return total, (lambda: i)()
        result = f(TURNS)
    """,
    "a frame object that was taken before": """
        def f(n):
            frame, seen = sys._getframe(), set()
            hot()
            for i in range(n):
                seen.add((frame is sys._getframe(), frame.f_lineno, frame.f_back.f_code.co_name))
            return frame, seen
        frame, seen = f(TURNS)
        result = seen, frame.f_lineno, frame.f_locals["i"], frame.f_back.f_code.co_name
    """,
    "variables die with the call": """
        class Thing: pass
        def f(n):
            thing = Thing()
            hot()
            for i in range(n):
                thing.x = i
            return weakref.ref(thing)
        result = f(TURNS)() is None
    """,
    "the depth of recursion": """
        def depth():
            try:
                return depth() + 1
            except RecursionError:
                return 0
        def f(n):
            hot()
            for i in range(n):
                n += i
            return depth()
        result = f(TURNS)
    """,
    "globals at the top level": """
        def scaled():
            return total * 2
        total, count, kept, name = 0.0, 2000, [], ""
        hot()
        for i in range(5000, 5000 + TURNS):
            before, old = total, count
            total += i
            count = count * 3 % (1 << 61) - i
            if i % 50 == 0:
                kept.append((i, before, old, total, count, scaled()))
        x: int = 3
        from math import *
        hot()
        while count > 0:
            count //= 2
            name += "a"
            del old
            old = count
        result = kept, total, count, name, floor(2.5), old
    """,
    "globals that are read in other ways": """
        import types
        module = types.ModuleType("module")
        module.__dict__.update(hot=hot, TURNS=TURNS, module=module)
        exec('''if 1:
            names, x, n, total = globals(), 0.5, 5000, 0
            hot()
            for i in range(TURNS):
                first, second = module.x, names["n"]
                x += 1
                n += 1
                total += (module.x - first) + (names["n"] - second)
                names[i] = names[f"new {i}"] = i
        ''', module.__dict__)
        result = module.total
    """,
    "a generator under a builtin": """
        def items(n):
            hot()
            for i in range(n):
                for j in range(TURNS):
                    n += i ^ j
                yield n
        made = items(9)
        result = sum(made), made.gi_code is items.__code__, made.gi_frame, made.__name__, [*made]
    """,
    "a generator that never yields": """
        def nothing(n):
            hot()
            for i in range(n):
                if i < 0:
                    yield i
        def outer():
            yield (yield from nothing(TURNS))
        result = list(outer())
    """,
    "a generator's result": """
        def total(n):
            hot()
            for i in range(n):
                n += i
            return n
            yield
        def outer():
            yield (yield from total(TURNS))
        result = [each for each in outer()]
    """,
    "an error in a generator": """
        def items(n):
            yield 1
            try:
                hot()
                while True:
                    n -= 1
                    1 / n
            finally:
                result.append(made.gi_running)
        result, made = [], items(TURNS)
        try:
            for each in made:
                result.append(each)
        finally:
            result += made.gi_code is items.__code__, made.gi_frame, next(made, "ended")
    """,
    "StopIteration in a generator": """
        def items(source):
            hot()
            while True:
                if next(source) < 0:
                    yield
        result = list(items(iter(range(TURNS))))
    """,
    "send, throw and close": """
        def worker(n):
            hot()
            try:
                while True:
                    for i in range(TURNS):
                        n += i
                    try:
                        n += yield n
                    except KeyError:
                        n = yield repr(sys.exc_info()[1])
            finally:
                result.append(n)
        made = worker(0)
        result = [next(made), made.gi_suspended, made.send(5), made.throw(KeyError(1))]
        result += sys.exc_info(), made.send(7), made.gi_frame.f_lineno, made.gi_frame.f_locals["n"]
        made.close()
    """,
    "a generator that is looked at or resumed while it runs": """
        def items():
            hot()
            for i in range(TURNS):
                if i % 100 == 99:
                    result.append(made.gi_frame.f_code.co_name)
                    try:
                        next(made)
                    except ValueError as error:
                        yield str(error)
        result, made = [], items()
        result.append(list(made))
    """,
    "a generator's variables die when it ends": """
        class Thing: pass
        def items(thing):
            hot()
            for i in range(TURNS):
                thing.x = i
            return
            yield
        thing = Thing()
        alive, made, thing = weakref.ref(thing), items(thing), None
        result = alive() is None, list(made), alive() is None
    """,
    "an error at the top level": """
        result = 0
        hot()
        for i in range(TURNS):
            result += 1
            if i == TURNS - 5:
                missing
    """,
}


@pytest.mark.parametrize("name", CASES)
def test_it_ends_as_in_the_interpreter(name):
    both_ways(CASES[name])


@pytest.mark.parametrize(
    "name", ["a result", "globals at the top level", "a generator under a builtin"]
)
def test_each_exit_in_turn(name):
    code = compile(textwrap.dedent(CASES[name]), "<test>", "exec")
    exec(code, expected := {"hot": lambda: None, "TURNS": 60})
    with without_sampler(forces_exits=True):
        for count in range(0, 120, 3):
            _runtime.force_exit(count)
            exec(code, names := {"hot": lambda: trap(sys._getframe(1).f_code), "TURNS": 60})
            _runtime.force_exit(-1)
            assert names["result"] == expected["result"]


def test_a_loop_at_the_top_level_has_no_generic_form():
    _, unit = both_ways("""
        result = 0.0
        hot()
        for i in range(TURNS):
            x = (i + 0.5) / TURNS
            result += 4 / (1 + x * x)
    """)
    assert [variant.generic_sites for variant in unit.installed.values()] == [{}]


def test_a_guard_sees_a_global_that_a_compiled_loop_has_stored():
    names = {"x": 0.5, "trap": trap, "sys": sys}
    exec("def read(): return x", names)

    def compiler(frame):
        value = names["x"]
        return pyhook.Entry(lambda: value, {"x": g.ValueMatchGuard(value + 0)})

    read = pyhook.accelerate(names["read"], backend=compiler)
    code = compile("trap(sys._getframe().f_code)\nfor i in range(300): x += 1", "<test>", "exec")
    with without_sampler() as unit:
        for _ in range(3):
            assert read() == read() == names["x"]
            exec(code, names)
        assert was_compiled(unit, code)
    assert pyhook.stats(read)[:2] == (3, 3)


@pytest.mark.parametrize(
    ("method", "statement"),
    [
        ("__add__", "v = v + 1"),
        ("__add__", "v += 1"),
        ("__iadd__", "v += 1"),
        ("__rmul__", "v = 2 * v"),
        ("__rmul__", "w = 2; w *= v"),
    ],
)
def test_the_method_behind_an_operator_is_profiled_with_the_loop(method, statement):
    source = f"""
        class Tally:
            count = 0
            def {method}(self, other):
                self.count += other
                return self
        def loop(v):
            trap(loop.__code__)
            for _ in range(TURNS):
                {statement}
            return v.count
    """
    exec(textwrap.dedent(source), names := {"trap": trap, "TURNS": TURNS})
    with without_sampler() as unit:
        assert names["loop"](names["Tally"]()) == TURNS * (2 if "2" in statement else 1)
        assert was_taken_over(unit, getattr(names["Tally"], method).__code__)


def test_a_module_with_names_of_its_own_stays_with_the_evaluator():
    code = compile("trap(code)\nfor i in range(300): x += 1", "<test>", "exec")
    with without_sampler() as unit:
        exec(code, outer := {"trap": trap, "code": code, "x": 0}, inner := {})
        assert not was_taken_over(unit, code)
    assert (outer["x"], inner["x"]) == (0, 300)


def test_a_debugger_that_starts_in_the_loop_sees_its_lines():
    both_ways("""
        result = []
        def tracer(frame, event, _):
            result.append((event, frame.f_lineno))
            return tracer
        def start():
            sys._getframe(1).f_trace = tracer
            sys.settrace(lambda *_: None)
        def f(n):
            hot()
            for i in range(n):
                if i == n - 2:
                    start()
                n += 0
            return n
        previous = sys.gettrace()
        f(TURNS)
        sys.settrace(previous)
        result = result[-6:]
    """)


def test_another_frame_hook_is_offered_the_calls_that_it_surrounds():
    offered = []

    def helper(i):
        return i

    def loop():
        trap(loop.__code__)
        for i in range(TURNS):
            helper(i)
            if i >= TURNS - 3:
                with pyhook.enable(lambda frame: offered.append(frame.f_code)):
                    helper(i)

    with without_sampler() as unit:
        loop()
        assert was_compiled(unit, loop.__code__)
    assert offered.count(helper.__code__) == 3


def test_a_fault_in_the_compiler_is_logged_once_and_the_loop_goes_on(monkeypatch, caplog):
    monkeypatch.setattr(entries, "at_loop", {}.popitem)
    source = CASES["a result"] + CASES["cells and an inner loop"]
    _, unit = both_ways(source, compiles=False, is_strict=False)
    assert len(unit.given_up) >= 2
    assert sum("the native compiler has failed" in line for line in caplog.messages) == 1


def test_an_error_of_the_programs_own_is_not_taken_for_a_fault(monkeypatch):
    def signal_handler(*_):
        raise TimeoutError

    def loop():
        trap(loop.__code__)
        for _ in range(TURNS):
            pass

    monkeypatch.setattr(entries, "at_loop", signal_handler)
    with without_sampler(is_strict=False), pytest.raises(TimeoutError):
        loop()
    assert not _core.hook_is_installed()


@pytest.mark.parametrize("source", ["range(TURNS)", "enumerate([0] * TURNS)"])
def test_a_comprehension_takes_over_its_iterator(source):
    _, unit = both_ways(f"""
        def f():
            return [x for x in {source} if started or started.append(hot())]
        started = []
        result = f()
    """)
    failed = [check.reason for each in unit.variants for check, _ in each.failures()]
    assert "shared" not in failed


def test_hurried_code_is_promoted_with_its_helpers():
    source = """
        def fib(n):
            return n if n < 2 else fib(n - 1) + fib(n - 2)
        def f(n):
            hot()
            for i in range(n):
                n += fib(i % 9)
            return n
        result = f(TURNS)
    """
    _, unit = both_ways(source, hurries=True, warm_up=2000)
    (variant,) = (each for each in unit.installed.values() if each.place[0].code.co_name == "f")
    (helper,) = (each.variant for each in variant.calls)
    assert (variant.code.level, variant.with_quick_code()[-1]) == (0, variant)
    unit.promote(variant)
    assert variant.code.level and helper.code.level and not variant.with_quick_code()
    assert helper.link.words[0] == helper.code.address
