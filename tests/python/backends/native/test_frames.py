"""Code that looks at a compiled call finds the frames that the interpreter would have had."""

import gc
import logging
import sys
import traceback
import warnings
import weakref

import numpy as np
import pytest
from native_checks import assert_agrees, check, compiled, profiled

import pyhook


def _look():
    frame, seen = sys._getframe(1), []
    while frame.f_code.co_name.startswith("_"):
        seen.append((frame.f_code, frame.f_lineno, repr(sorted(frame.f_locals.items()))))
        frame = frame.f_back
    return seen


def _inner(x, pair):
    doubled = x * 2  # noqa: F841
    return eval("_look")() if x == 2 else None


def _outer(a):
    for i in range(3):
        unused, row = i / 2, a[i:]  # noqa: F841
        if found := _inner(i, (i, 0.5)):
            return found


def test_a_callee_sees_the_code_lines_and_variables_of_its_callers():
    seen = compiled(_outer)(np.ones(3))
    assert seen == _outer(np.ones(3)) and [each[0].co_name for each in seen] == ["_inner", "_outer"]


def test_a_traceback_has_the_helpers_that_led_to_the_error():
    def helper(xs, i):
        return sum(1 / x for x in xs[i:])

    def caller(xs):
        for i in range(2, -1, -1):
            helper(xs, i)

    def frames(function):
        with pytest.raises(ZeroDivisionError) as raised:
            function([0, 1, 2])
        found = traceback.extract_tb(raised.tb)[1:]
        return [(each.name, each.lineno, each.colno) for each in found], dict(
            raised.traceback[1].locals
        )

    assert frames(compiled(caller)) == frames(caller)


def test_warnings_and_log_records_name_the_users_line(caplog):
    def noisy(n):
        for i in range(n):
            warnings.warn("here", stacklevel=1)
            logging.getLogger("app").error("turn %d", i)

    def places(function):
        caplog.clear()
        with warnings.catch_warnings(record=True, action="always") as caught:
            function(2)
        return [w.lineno for w in caught], [(r.funcName, r.lineno) for r in caplog.records]

    assert places(compiled(noisy)) == places(noisy)


def test_locals_eval_and_super():
    class Base:
        def scale(self, x):
            return x * 2

    class Child(Base):
        @compiled
        def scale(self, x):
            y = x + 1
            return super().scale(y), eval("y * x"), locals()["y"]

    assert Child().scale(3) == (8, 12, 4)


def test_a_store_to_a_callers_variable_has_the_interpreters_effect():
    def meddle():
        sys._getframe(1).f_locals.update(n=10, items=[7])

    def victim(n):
        items = [n, n]
        meddle()
        return n + items[0]

    check(victim, [1])


def test_a_debugger_that_starts_in_mid_call_sees_the_next_lines():
    def start(lines):
        def trace(frame, event, _):
            lines.append((event, frame.f_lineno))
            return trace

        sys._getframe(1).f_trace = trace
        sys.settrace(lambda *_: None)

    def stepped(lines):
        start(lines)
        for i in range(2):
            lines.append(i)

    def run(function):
        lines, previous = [], sys.gettrace()
        try:
            function(lines)
        finally:
            sys.settrace(previous)
        return lines

    assert run(compiled(stepped)) == run(stepped)


def test_a_finaliser_runs_before_the_next_store():
    class Noted:
        def __init__(self, log):
            self.log = log

        def __del__(self):
            self.log.append(-1)

    def churn(log):
        for i in range(3):
            kept = Noted(log)
            log.append(i)
            kept = i
            log.append(kept)

    check(churn, [[0]])


def test_a_nan_in_a_list_keeps_its_identity():
    check(lambda xs: [xs.index(x) for x in xs], [[1.0, float("nan"), float("nan")]])
    check(lambda x: [(y in [y], y in (y, x), (y,) == (y,)) for y in (x - x, x)], [float("inf")])


def test_a_function_that_was_compiled_again_is_freed_with_its_arguments():
    class Box:
        value = 1

    fast, box = compiled(lambda box: box.value * 2), Box()
    fast(box)
    box.value = np.ones(2)
    for _ in range(100):
        fast(box)
    assert pyhook.stats(fast).compiles == 1
    references = weakref.ref(box), weakref.ref(box.value), weakref.ref(fast)
    del box
    assert [each() is None for each in references] == [True, True, False]
    del fast
    gc.collect()
    assert references[2]() is None


def test_a_profiler_sees_a_return_for_each_call():
    def exits(xs):
        first, *_ = xs
        return sum(x * 2**62 for x in xs) + first

    fast, events = check(exits, [[1, 5]]), []
    previous = sys.getprofile()
    sys.setprofile(lambda frame, event, _: events.append(event))
    try:
        fast([1, 5])
    finally:
        sys.setprofile(previous)
    assert events.count("call") == events.count("return")


def test_a_method_that_becomes_static_between_its_lookup_and_an_effect():
    class Tool:
        def use(self, x=None):
            return x

    fast = compiled(lambda tool, xs: tool.use(xs.pop()))
    assert fast(Tool(), [1]) == 1
    Tool.use = staticmethod(lambda x=None, y=None: (x, y))
    assert fast(Tool(), [1]) == (1, None)


def test_compiling_in_mid_loop_keeps_no_object_alive():
    class Noted:
        def __init__(self, log):
            self.log = log

        def __del__(self):
            self.log.append(-1)

    def churn(log, n):
        for i in range(1200):
            kept = Noted(log)  # noqa: F841
            log.append(n * n * 0 + i)

    check(churn, [[0], 2**40])


def test_a_tracer_that_starts_in_mid_call_sees_the_next_callee():
    def callee(x):
        return x + 1

    def traced(x):
        events, before = [], sys.gettrace()
        sys.settrace(lambda frame, event, _: events.append((event, frame.f_code.co_name)))
        result = callee(x)
        sys.settrace(before)
        return result, events

    assert compiled(traced)(1) == (2, [("call", "callee")])


def test_a_frame_that_outlives_its_call_has_the_last_values():
    def f(n):
        frame = sys._getframe()
        for i in range(n):
            n += i
        return frame

    fast = compiled(f)
    seen = [(each.f_lineno, each.f_locals["n"]) for each in (f(9), fast(9), fast(9))]
    assert seen[0] == seen[1] == seen[2]


def test_a_descriptor_that_fails_names_the_attribute():
    class Slotted:
        __slots__ = ("x",)

    def lookup(owner):
        try:
            return owner.x
        except AttributeError as error:
            return error.name, error.obj is owner, str(error)

    fast = compiled(lookup)
    assert fast(Slotted()) == fast(Slotted()) == lookup(Slotted())


def _keep_caller(kept):
    kept.append(sys._getframe(1))


def _looked_at(kept, n):
    for i in range(n):
        _keep_caller(kept)
        yield i


def _failing(kept, n):
    for i in range(n):
        try:
            int("x")
        except ValueError as error:
            kept.append(error.__traceback__.tb_frame)
        yield i


def _describe(kept):
    first = kept[0]
    return first is kept[-1], first.f_lineno, first.f_locals["i"], first.f_back


def _loop_over(make, n):
    kept, seen = [], []
    for i in make(kept, n):
        seen.append((i, _describe(kept)))
    return seen


def _loop_over_stored(make, n):
    kept, seen = [], []
    generator = make(kept, n)
    for i in generator:
        seen.append((i, _describe(kept), generator.gi_frame is kept[0]))
    return seen


def _ask_for_each(make, n):
    kept = []
    generator = make(kept, n + 1)
    seen = [(next(generator), _describe(kept)) for _ in range(n)]
    return seen, generator.gi_frame is kept[0]


@pytest.mark.parametrize("make", [_looked_at, _failing])
@pytest.mark.parametrize("consume", [_loop_over, _loop_over_stored, _ask_for_each])
def test_a_generator_has_one_frame_object_across_its_yields(consume, make):
    fast = profiled(consume, make, 3)
    for _ in range(300):
        assert_agrees(fast, make, 3)
    assert pyhook.stats(fast).hits >= 300
