"""A call of any of many functions pushes its caller's frames only when something could see them."""

import ctypes
import functools
import gc
import sys
import traceback
import warnings
import weakref

import pytest
from native_checks import (
    assert_agrees,
    assert_exits_agree,
    assert_stays_compiled,
    profiled,
    steps,
)

import pyhook

KINDS = 8  # more than a site tells apart
SOURCE = """
class Pair{kind}:
    def __init__(self, left, right):
        self.left, self.right = left, right

    def _value(self, scale, *, hook=None):
        half, both = scale / 2, (scale, {kind})
        first = self.left._value(scale + 1, hook=hook)
        return first + _through(self.right, both, hook) + half + both[1]

class Leaf{kind}:
    def __init__(self, is_marked):
        self.is_marked = is_marked

    def _value(self, *given, hook=None):
        if self.is_marked and hook is not None:
            return hook()
        return given[0] * {kind}
"""


def _through(node, both, hook):
    for scale in both[:1]:
        found = node._value(scale, hook=hook)
    return found


@pytest.fixture(scope="module")
def tree():
    classes, numbers = {"_through": _through}, iter(range(1000))
    for kind in range(KINDS):
        exec(SOURCE.format(kind=kind), classes)

    def grow(depth):
        number = next(numbers)
        if not depth:
            return classes[f"Leaf{number % KINDS}"](number == 23)
        return classes[f"Pair{number % KINDS}"](grow(depth - 1), grow(depth - 1))

    return grow(5)


class Hook(functools.partial):
    """A call of it has no typed form."""


def _warm(tree, hook, **settings):
    hooks = [hook]

    def _evaluate(scale):
        return tree._value(scale, hook=hooks[0])

    fast = profiled(_evaluate, 3, **settings)
    if not settings:
        assert_stays_compiled(fast, 3, most=2000)
    return fast, hooks


@pytest.fixture(scope="module", params=[None, Hook(gc.isenabled)], ids=["exit", "generic form"])
def shared(request, tree):
    """One leaf calls a hook, which a test may replace."""
    return request.param, *_warm(tree, request.param)


@pytest.fixture
def warm(shared):
    hook, fast, hooks = shared
    hooks[0] = hook
    assert_stays_compiled(fast, 3, most=2000)
    return fast, hooks


def _exits_for_frames(fast):
    units = (unit for backend in fast.backends for unit in backend.units)
    return sum(n for unit in units for text, n in unit.exits().items() if "frame" in text)


def _callers():
    frame = sys._getframe(2)
    while frame.f_code.co_name.startswith("_"):
        yield frame
        frame = frame.f_back


def test_a_tree_of_many_classes_stays_in_compiled_code(warm):
    fast, _ = warm
    before = steps(fast), _exits_for_frames(fast)
    assert_agrees(fast, 3, is_exact=True)
    assert (steps(fast), _exits_for_frames(fast)) == before


def test_a_callee_sees_each_callers_line_and_variables(warm):
    fast, hooks = warm
    seen = []

    def look():
        frames = list(_callers())
        seen.append([(x.f_code, x.f_lineno, dict(x.f_locals)) for x in frames])
        return 1

    hooks[0] = look
    assert fast(3) == fast.__wrapped__(3)
    assert seen[0] == seen[1] and len(seen[0]) > 6


def test_a_traceback_has_each_caller(warm):
    fast, hooks = warm
    hooks[0] = lambda: 1 / 0

    def trace(function):
        with pytest.raises(ZeroDivisionError) as raised:
            function(3)
        frames = list(traceback.walk_tb(raised.tb))[1:]
        return [(each.f_code, line, dict(each.f_locals)) for each, line in frames]

    assert trace(fast) == trace(fast.__wrapped__)


def test_a_warning_names_a_distant_callers_line(warm):
    fast, hooks = warm
    hooks[0] = lambda: warnings.warn("far", stacklevel=5) or 0
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert fast(3) == fast.__wrapped__(3)
    assert len({(each.filename, each.lineno) for each in caught}) == 1 < len(caught)


def test_a_frame_that_is_kept_ends_with_its_last_variables(warm):
    fast, hooks = warm
    kept, before = [], _exits_for_frames(fast)
    hooks[0] = lambda: kept.append(list(_callers())) or 0
    assert fast(3) == fast.__wrapped__(3)
    ours, theirs = ([(x.f_lineno, dict(x.f_locals)) for x in frames] for frames in kept)
    assert ours == theirs and _exits_for_frames(fast) > before


def test_a_callee_may_change_its_callers_variables(warm):
    fast, hooks = warm
    plain = fast(3)

    def change():
        for frame in _callers():
            if "half" in frame.f_locals:
                frame.f_locals["half"] = 1000
                if sys.version_info < (3, 13):
                    ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), 0)
        return 0

    hooks[0] = change
    assert fast(3) == fast.__wrapped__(3) > plain + 1000


def test_a_debugger_that_starts_in_a_callee_sees_the_callers_go_on(warm):
    fast, hooks = warm
    events = []

    def tracer(frame, event, _):
        if event == "return" and frame.f_code.co_name.startswith("_"):
            events.append(frame.f_code)
        return tracer

    def start():
        for frame in _callers():
            frame.f_trace = tracer
        sys.settrace(lambda *_: None)
        return 0

    def traced(function):
        events.clear()
        previous = sys.gettrace()
        try:
            return function(3), events[:]
        finally:
            sys.settrace(previous)

    hooks[0] = start
    expected = traced(fast.__wrapped__)
    assert traced(fast) == expected and len(expected[1]) > 6


def test_each_exit_under_such_calls_gives_the_interpreters_answer(tree):
    fast, hooks = _warm(tree, Hook(gc.isenabled), forces_exits=True)
    assert_exits_agree(fast.__wrapped__, 3, tracked=(tree, tree.left, hooks[0]), fast=fast)


def _steps_of_many_kinds():
    made = {}
    for kind in range(KINDS):
        exec(
            f"def _step(n, steps, *rest):\n"
            f"    return n and {kind} + steps[n % {KINDS}](n - 1, steps, *rest)",
            made,
        )
        yield made["_step"]


def test_recursion_ends_where_the_interpreters_does():
    table = list(_steps_of_many_kinds())

    def descend(n):
        return table[0](n, table, "more")

    def deepest(function):
        for n in range(sys.getrecursionlimit() - 150, 10**6):
            try:
                function(n)
            except RecursionError:
                return n

    fast = profiled(descend, 60)
    assert_stays_compiled(fast, 60, most=2000)
    assert_agrees(fast, 700)
    assert 0 <= deepest(descend) - deepest(fast) <= 2
    assert pyhook.stats(fast).fallbacks == 0


def test_a_finaliser_in_a_callee_runs_on_time_and_sees_the_callers():
    class Resource:
        pass

    log, held, table = [], [], []
    for kind in range(KINDS):
        exec(f"def _use(held):\n    held.clear()\n    return {kind}", made := {})
        table.append(made["_use"])

    def _one(index):
        return table[index](held) + len(log)

    def _all():
        return _one(0) + _one(1) + _one(2) + _one(3) + _one(4) + _one(5) + _one(6) + _one(7)

    def run(function):
        log.clear()
        held.append(Resource())
        watch = weakref.ref(held[0], lambda _: log.append([x.f_code for x in _callers()]))
        return function(), watch(), log[0][-2:]

    fast = profiled(_all)
    assert_stays_compiled(fast, most=2000)
    assert run(fast) == run(_all)


def test_a_loop_sees_what_such_a_callee_does_to_a_class():
    class Item:
        def weight(self):
            return 1

    table, wanted = [], [None]
    for kind in range(KINDS):
        source = "def change(cls, new):\n    if new is not None:\n        cls.weight = new"
        exec(source + f"\n    return {kind}", made := {})
        table.append(made["change"])

    def total(item):
        result = item.weight()
        for index in range(KINDS):
            result += item.weight() + table[index](Item, wanted[0])
        return result

    fast = profiled(lambda: total(Item()))
    assert_stays_compiled(fast, most=2000)
    before, wanted[0] = fast(), lambda self: 100
    assert fast() == before + 99 * (KINDS - 1)
