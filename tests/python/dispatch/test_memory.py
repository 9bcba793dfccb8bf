"""pyhook keeps nothing alive."""

import gc
import sys
import weakref

import numpy as np
import pytest
from core_checks import copy_code, counts, echo, guarded_by

import pyhook
from pyhook import guards as g


class Thing:
    pass


def define(source="def f(x): return x"):
    namespace = {"marker": Thing()}
    exec(source, namespace)
    return namespace["f"], weakref.ref(namespace["marker"])


def is_freed(reference):
    gc.collect()
    return reference() is None


@pytest.mark.parametrize(
    "compiler",
    [
        copy_code,
        lambda frame: pyhook.Entry(frame.function),
        lambda frame: pyhook.Entry(lambda x: frame, []),
        lambda frame: pyhook.Entry(abs, {"x": g.LambdaGuard(lambda x: frame)}),
        lambda frame: pyhook.Entry(abs, {"marker": g.ValueMatchGuard(frame.f_globals["marker"])}),
        lambda frame: pyhook.Entry(
            abs, [g.ExprGuardNode(g.ExternVarExprNode("f", frame.function))]
        ),
        lambda frame: 1 / 0,
        lambda frame: pyhook.SKIP,
    ],
)
def test_a_decorated_function_is_freed_though_its_entry_refers_back(compiler):
    function, marker = define()
    fast = function.__globals__["f"] = pyhook.accelerate(function, backend=compiler)
    fast(1), fast(1)
    assert counts(fast)[1] == 1
    del function, fast
    assert is_freed(marker)


@pytest.mark.parametrize("compiler", [copy_code, echo, lambda frame: pyhook.Entry(abs)])
def test_under_enable_entries_go_with_the_code(compiler):
    function, marker = define("def f(x): return marker and x")
    with pyhook.enable(compiler):
        function(1), function(1)
    assert counts(function) == (1, 1, 0)
    site = weakref.ref(*pyhook._core.sites_on(function.__code__))
    del function
    assert is_freed(marker)
    assert is_freed(site)


def test_a_dropped_decorator_frees_its_target_without_the_collector():
    target = lambda x: x  # noqa: E731
    targets, alive = [target], weakref.ref(target)
    fast = pyhook.accelerate(lambda x: x, backend=lambda _: pyhook.Entry(targets.pop(), []))
    fast(1)
    gc.disable()
    try:
        del fast, target
        assert alive() is None
    finally:
        gc.enable()


@pytest.mark.parametrize(
    "compiler", [copy_code, lambda _: None, lambda _: 1 / 0, lambda _: pyhook.Entry(id)]
)
def test_an_argument_is_freed_at_once(compiler):
    fast = pyhook.accelerate(lambda x: x is None, backend=compiler)
    gc.disable()
    try:
        for argument in (Thing, Thing, lambda: np.zeros(3)):
            value = argument()
            alive = weakref.ref(value)
            fast(value)
            del value
            assert alive() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("in_cycle", [False, True])
def test_an_entry_is_dropped_when_its_guarded_object_dies(in_cycle):
    compiler = guarded_by(lambda frame: {"config": g.IdMatchGuard(frame.f_locals["config"])})
    fast = pyhook.accelerate(lambda config: config.n, backend=compiler, max_entries=2)
    for n in range(20):
        config = Thing()
        config.n, config.cycle = n, config if in_cycle else None
        assert [fast(config), fast(config)] == [n, n]
        del config
        gc.collect(0 if not in_cycle else 2)
        assert pyhook.stats(fast).entries == 0
    assert counts(fast) == (20, 20, 0)


def test_a_guarded_class_is_freed():
    fast = pyhook.accelerate(lambda x: 1, backend=copy_code)
    refused = pyhook.accelerate(lambda x: 1, backend=lambda frame: 1 / 0)
    cls = type("Local", (), {})
    fast(cls()), refused(cls())
    alive = weakref.ref(cls)
    del cls
    assert is_freed(alive)
    assert pyhook.stats(fast).entries == 0


def test_rounds_of_define_compile_hit_and_drop_leave_no_blocks():
    def rounds(count):
        for _ in range(count):
            function, _ = define("def f(x, *a, k=1, **kw): return x")
            fast = pyhook.accelerate(function, backend=copy_code)
            fast(1), fast(1, 2, z=3), fast("a")
            with pyhook.enable(copy_code):
                function(1), function(1)
        # The type cache keeps a few thousand names, whichever were looked up last.
        getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()
        gc.collect()
        return len(gc.get_objects()), sys.getallocatedblocks()

    before, after = rounds(200), rounds(500)
    assert after[0] - before[0] < 100
    assert after[1] - before[1] < 400
