"""Back ends by name and by class, under the decorator and under `enable`."""

import logging
import textwrap

import numpy as np
import pytest
from core_checks import counts, only

import pyhook
from pyhook import compiler
from pyhook import guards as g
from pyhook._dispatch import frame as frame_module


def total(values):
    result = 0.0
    for value in values:
        result += value
    return result


def scaler(factor):
    def scaled_total(values):
        result = 0.0
        for value in values:
            result += factor * value
        return result

    return scaled_total


class Counting(compiler.Backend):
    def __init__(self):
        self.misses = 0

    def __call__(self, frame):
        self.misses += 1
        number, (x,) = self.misses, frame.arguments
        return pyhook.Entry(lambda _: number, {"x": g.ValueMatchGuard(x)})


@pytest.mark.parametrize("name", ["numba", "auto"])
def test_enable_takes_a_back_ends_name_and_its_entries_outlast_the_block(name):
    values = np.arange(20_000.0)
    expected = total(values)
    for _ in range(2):
        with pyhook.enable(name):
            results = list(map(total, [values] * 20))  # A comprehension would inline it.
        assert results == [expected] * 20
    assert pyhook.stats(total).compiles == 1
    assert pyhook.stats(total).hits >= 30


def test_closures_of_one_code_keep_their_own_answers_under_a_named_back_end():
    values, (twice, thrice) = np.ones(20_000), map(scaler, (2, 3))
    with pyhook.enable("numba"):
        results = set(zip(map(twice, [values] * 20), map(thrice, [values] * 20), strict=True))
    assert results == {(40_000, 60_000)}
    assert pyhook.stats(twice).hits >= 20


def test_a_named_back_end_leaves_installed_code_alone_without_a_warning(caplog):
    with caplog.at_level(logging.WARNING, "pyhook"), pyhook.enable("numba"):
        assert textwrap.shorten("a b c", 5) == "a b c"
        assert list(each for each in "ab") == ["a", "b"]  # noqa: C400
    assert pyhook.stats(textwrap.shorten).compiles == 0
    assert "SKIP" in pyhook.explain(textwrap.shorten)
    assert caplog.messages == []


def test_enable_names_the_back_ends_that_it_knows():
    with pytest.raises(ValueError, match=r"compiler: expected .*'torch'.*, got 'nmuba'"):
        pyhook.enable("nmuba")


def test_a_back_end_class_gets_an_instance_for_each_function():
    decorator = pyhook.accelerate(backend=Counting, fallback=False)
    first, second = decorator(lambda x: 0), decorator(lambda x: 0)
    assert [first("a"), first("b"), second("a"), first("a")] == [1, 2, 1, 1]


def test_a_back_end_class_has_its_entries_tried_against_the_interpreter():
    fast = pyhook.accelerate(lambda x: 1, backend=Counting)
    assert [fast("a") for _ in range(30)] == [1] * 30
    assert pyhook.explain(fast).fallbacks["trial"] > 0


def test_a_back_end_whose_entries_are_always_stale_stops_compiling_and_warns(caplog):
    class Stale(compiler.Backend):
        def __call__(self, frame):
            return pyhook.Entry(lambda x: "compiled", {"x": g.ValueMatchGuard("another")})

    fast = pyhook.accelerate(lambda x: x, backend=Stale)
    with caplog.at_level(logging.WARNING, "pyhook"):
        assert [fast("this") for _ in range(20)] == ["this"] * 20
    assert counts(fast) == (0, 3, 20)
    [warning] = caplog.messages
    assert "x is 'this', was 'another'" in warning


def many_functions(count):
    return [eval(f"lambda: {index}") for index in range(count)]


def test_enable_soon_stops_scanning_for_a_compiler_that_never_uses_the_scan(monkeypatch):
    scans, take = [], frame_module.Scan.take
    monkeypatch.setattr(frame_module.Scan, "take", lambda self: scans.append(1) or take(self))
    functions = many_functions(500)
    with pyhook.enable(lambda frame: pyhook.SKIP):
        for function in functions:
            function()
    assert 0 < len(scans) < 50


def test_inferred_guards_are_still_fresh_once_scanning_has_stopped():
    namespace = {"RATE": 2}
    rated = eval("lambda: RATE", namespace)

    def fold_then_change(frame):
        rate, namespace["RATE"] = namespace["RATE"], 3
        return pyhook.Entry(lambda: rate)

    functions = many_functions(500)
    with pyhook.enable(only(rated, fold_then_change)):
        for function in functions:
            function()
        rated()
        assert rated() == 3
        namespace["RATE"] = 4
        assert rated() == namespace["RATE"]
    assert pyhook.stats(rated).hits == 1
