"""When a kernel doubts its gain, and when it stops spending on compiles."""

import decimal
import textwrap

import pytest
from native_checks import QUICK

import pyhook
from pyhook.backends.native import NativeBackend, economy


def unit_of(function, *arguments, **settings):
    units = []

    class Kept(NativeBackend):
        def __call__(self, frame):
            self.settings = QUICK._replace(**settings)
            entry = super().__call__(frame)
            units.extend(self.units)
            return entry

    fast = pyhook.accelerate(function, backend=Kept)
    fast(*arguments)
    (unit,) = units
    return fast, unit


def negated(numbers):
    return [each.next_plus() for each in numbers]


def negated_and_summed(numbers):
    total = 0.0
    for i in range(20_000):
        total += i * 0.5
    return negated(numbers), total


def test_generic_code_doubts_its_gain_unless_it_has_a_tight_loop():
    numbers = list(map(decimal.Decimal, range(2000)))
    for function, doubts in (negated, True), (negated_and_summed, False):
        _, unit = unit_of(function, numbers, warm_up=60_000, profiles_first=True)
        for _ in range(50):
            assert unit.kernel(numbers) == function(numbers)
        assert unit.installed and unit.kernel.may_be_slower is doubts


def test_compiling_pauses_while_the_budget_is_spent(monkeypatch):
    monkeypatch.setattr(economy, "MANY_VARIANTS", 0)
    monkeypatch.setattr(economy, "_ALLOWANCE", -1000)
    numbers = list(map(decimal.Decimal, range(2000)))
    fast, unit = unit_of(negated, numbers, profiles_first=True)
    steps = unit.kernel.clock
    assert fast(numbers) == negated(numbers)
    assert not unit.variants and unit.kernel.clock - steps < 100
    assert "compiling: paused after" in str(pyhook.explain(fast))

    monkeypatch.setattr(economy, "_ALLOWANCE", 1000)
    for _ in range(3):
        assert fast(numbers) == negated(numbers)
    assert unit.variants and "paused" not in str(pyhook.explain(fast))


@pytest.mark.parametrize(("generic", "goes_on"), [(1, True), (5, False)])
def test_only_code_that_is_mostly_typed_gets_the_larger_budget(generic, goes_on):
    budget = economy.Budget()
    budget.compile_seconds = 9.0
    assert (budget.left(0, [economy.Weights(100, generic, False)]) > 0) is goes_on


def test_a_long_call_of_another_package_is_looked_into_without_many_calls(monkeypatch):
    def measure(text):
        return len(textwrap.wrap(text, 9))

    monkeypatch.setattr("pyhook.backends.native.unit._MOST_EAGER", 0)
    text = "some words to wrap " * 10_000
    fast, unit = unit_of(measure, "", profiles_first=True, is_strict=False)
    assert unit._known_script(textwrap.wrap.__code__) is None
    for _ in range(3):
        assert fast(text) == measure(text)
    assert unit._known_script(textwrap.wrap.__code__) is not None


def lengths(words):
    return [len(each) + 1 for each in words]


def test_short_calls_get_quick_code_and_then_careful_code():
    words = ["a", "bc"] * 20
    _, unit = unit_of(lengths, words, profiles_first=True)
    while (unit.script, -1) not in unit.installed:
        unit.kernel(words)
    variant = unit.installed[unit.script, -1]
    assert variant.is_quick and variant.code.level == 0
    for _ in range(variant.entries_to_wait + 1):
        result = unit.kernel(words)
    assert not variant.is_quick and variant.code.level > 0
    assert result == lengths(words)


def test_the_time_of_later_compiles_is_reported():
    words = ["a", "bc"] * 20
    fast, unit = unit_of(lengths, words, profiles_first=True)
    before = pyhook.explain(fast).compile_seconds
    while not unit.variants:
        unit.kernel(words)
    found = pyhook.explain(fast)
    assert found.compile_seconds == pytest.approx(before + unit.compile_seconds)
    assert found.compile_seconds > before and "later_compile_seconds" not in found.notes


def first_even(row):
    for each in row:
        if each % 2 == 0:
            return each
    return 0


def test_a_tight_loop_of_a_turn_or_two_leaves_the_doubt():
    def run(rows):
        return [(x.next_plus().next_plus().next_plus(), first_even(row)) for x, row in rows]

    rows = [(decimal.Decimal(each), [1, 3, 2]) for each in range(2000)]
    _, unit = unit_of(run, rows, warm_up=200_000, profiles_first=True)
    for _ in range(50):
        assert unit.kernel(rows) == run(rows)
    assert unit.installed and unit.kernel.may_be_slower
