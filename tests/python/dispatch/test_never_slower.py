"""Which calls are compiled, and which interpreted. The C++ tests cover the timing rules."""

import functools
import math
import time

import numpy as np
import pytest
from core_checks import counts, run_program, while_resizing

import pyhook
from pyhook import guards as g
from pyhook._dispatch import backends
from pyhook._dispatch.loops import may_loop
from pyhook.compiler import Backend


def spin(seconds):
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        pass


class Race:
    """A function and its target, which take as long as they are told to and say which ran."""

    def __init__(self, compiled, interpreted):
        self.compiled, self.interpreted = compiled, interpreted

        def target(x):
            spin(self.compiled(x))
            return "compiled"

        def function(x):
            spin(self.interpreted(x))
            return "interpreted"

        class Fixed(Backend):
            def __call__(self, frame):
                return pyhook.Entry(target, [])

        self.fast = pyhook.accelerate(function, backend=Fixed)

    def until(self, way, x, in_a_row=20):
        """A busy machine only delays a verdict."""
        deadline = time.monotonic() + 60
        while not all(self.fast(x) == way for _ in range(in_a_row)):
            if time.monotonic() > deadline:
                return False
        return True


SIZES = {
    "int": int,
    "float": float,
    "list": lambda n: [0] * n,
    "str": lambda n: "x" * n,
    "range": range,
    "set": lambda n: set(range(n)),
    "array": np.zeros,
    "in a tuple": lambda n: (1, n),
    "in a dict": lambda n: {"n": n},
}


@pytest.mark.parametrize("make", SIZES.values(), ids=SIZES)
def test_a_loss_on_small_calls_leaves_a_large_one_compiled(make):
    race = Race(lambda x: 5e-5, lambda x: 0)
    assert race.until("interpreted", make(10))
    assert race.fast(make(10_000)) == "compiled"


def test_long_calls_are_not_interpreted_between_short_ones_and_claim_no_time():
    race = Race(lambda n: 0.006 * (n > 10), lambda n: 1e-4 if n == 10 else 1)
    assert {(race.fast(10), race.fast(10_000))[1] for _ in range(20)} == {"compiled"}
    assert (pyhook.explain(race.fast).saved_seconds or 0) < 0.1


def test_an_entry_that_stops_paying_is_dropped_and_gets_another_chance():
    race = Race(lambda x: 0, lambda x: 2e-5)
    assert race.until("compiled", 1, in_a_row=2000)
    race.compiled = lambda x: 1e-4
    assert race.until("interpreted", 1)
    assert "the compiled code is slower" in pyhook.explain(race.fast)
    race.compiled = lambda x: 0
    assert race.until("compiled", 1)
    assert pyhook.explain(race.fast).entries[0].state == "compiled"


def test_calls_that_turn_long_with_the_same_arguments_are_compiled_again():
    race = Race(lambda x: 5e-5, lambda x: 0)
    assert race.until("interpreted", 1)
    race.interpreted = lambda x: 0.06
    assert [race.fast(1) for _ in range(20)].count("interpreted") <= 2


def test_a_target_that_is_warming_up_is_not_judged():
    class Learner:
        is_warming_up = True

        def __call__(self):
            spin(2e-5)

    class Learning(Backend):
        def __call__(self, frame):
            return pyhook.Entry(Learner(), [])

    fast = pyhook.accelerate(lambda: None, backend=Learning)
    for _ in range(100):
        fast()
    assert counts(fast) == (99, 1, 0)
    Learner.is_warming_up = False
    for _ in range(200_000):
        fast()
        if pyhook.stats(fast).fallbacks:
            break
    assert pyhook.stats(fast).fallbacks > 0


def integrate(f, n):
    total = 0.0
    for i in range(n):
        total += f((i + 0.5) / n)
    return total / n


def test_a_large_call_after_a_small_one_is_compiled_and_so_is_each_fresh_lambda():
    fast = pyhook.accelerate(integrate)
    for k, n in enumerate([100, 100_000, 100, 100_000]):
        assert fast(lambda x, k=k: k * x, n) == pytest.approx(k / 2)
    assert counts(fast) == (3, 1, 0)


class Thing:
    pass


class ByIdentity(Backend):
    def __call__(self, frame):
        return pyhook.Entry(lambda x: 1, {"x": g.IdMatchGuard(frame.arguments[0])})


@pytest.mark.parametrize(("fallback", "calls"), [(True, 1), (True, 20), (False, 1)])
def test_entries_that_die_unused_stop_being_made(fallback, calls):
    fast = pyhook.accelerate(lambda x: 1, backend=ByIdentity, fallback=fallback)
    for _ in range(50):
        thing = Thing()
        assert [fast(thing) for _ in range(calls)] == [1] * calls
    is_waste = fallback and calls == 1
    assert pyhook.stats(fast).misses < 10 if is_waste else pyhook.stats(fast).misses == 50
    assert ("keep dying" in pyhook.explain(fast)) == is_waste


def test_one_liners_wait_without_the_back_end_being_imported():
    program = """
        import sys, pyhook
        for n in range(30):
            f = pyhook.accelerate(eval(f"lambda x: abs(x) + {n}"))
            assert [f(1), f(2), f(3)] == [n + 1, n + 2, n + 3]
        assert tuple(pyhook.stats(f)) == (0, 1, 0, 3, 0)
        assert "it has no loop" in pyhook.explain(f)
        print([name for name in sys.modules if "llvm" in name or "backends.native" in name])
    """
    assert run_program(program) == "[]"


def test_a_one_liner_is_compiled_once_it_has_run_long_enough(monkeypatch):
    monkeypatch.setattr(backends, "WORTH_A_COMPILE", 0.3)
    fast = pyhook.accelerate(lambda seconds: time.sleep(seconds))
    fast(0), fast(0.35)
    assert tuple(pyhook.stats(fast)) == (0, 2, 0, 2, 0)
    fast(0), fast(0)
    assert tuple(pyhook.stats(fast)) == (1, 3, 1, 2, 1)
    assert pyhook.explain(fast).fallbacks == {"waiting": 2}
    pyhook.reset(fast)
    fast(0)
    assert pyhook.stats(fast).compiles == 0


def test_a_one_liner_on_arrays_or_without_fallback_compiles_at_once():
    for argument, fallback in (np.ones(3), True), (1, False):
        fast = pyhook.accelerate(lambda x: x + x, fallback=fallback)
        fast(argument)
        assert pyhook.stats(fast).compiles == 1


def test_a_wait_for_many_kinds_of_call_stays_within_the_limit(caplog):
    fast = pyhook.accelerate(lambda x: x)
    things = [type("Kind", (), {})() for _ in range(100)]
    assert list(map(fast, things)) == things
    assert pyhook.stats(fast).misses < 10
    assert caplog.messages == []


def square(x):
    return x * x


def factorial(n):
    return n * factorial(n - 1) if n else 1


class Model:
    def __init__(self, part=None):
        self.part = part

    def fit(self):
        return integrate(square, 10)

    def name(self):
        return str(self)

    def __getattr__(self, name):
        raise AssertionError("The search runs no code.")


decorated = pyhook.accelerate(factorial)
CALLS = {
    "lambda x: x + 1": (1, False),
    "lambda x: math.sqrt(square(x) + square(x))": (1, False),
    "lambda f: f(2)": (square, False),
    "lambda f: f": (factorial, False),
    "lambda m: m.name()": (Model(), False),
    "lambda x: sum(each for each in x)": ([], True),
    "lambda x: factorial(x)": (1, True),
    "lambda x: decorated(x)": (1, True),
    "lambda x: Model().fit()": (1, True),
    "lambda m: m.part.fit()": (Model(Model()), True),
    "lambda f: f()": (Model().fit, True),
    "lambda f: f(10)": (functools.partial(integrate, square), True),
    "lambda table: table['f'](3)": ({"f": factorial}, True),
    "lambda x: functools.update_wrapper(x, x)": (1, True),
}


@pytest.mark.parametrize("source", CALLS)
def test_what_may_loop(source):
    argument, loops = CALLS[source]
    assert may_loop(eval(source, globals() | {"math": math}), [argument]) == loops


def test_the_search_for_loops_survives_a_dict_that_another_thread_grows():
    table = {"work": integrate}
    assert while_resizing(
        lambda: table.setdefault(len(table), 0),
        lambda: may_loop(lambda given: given["work"](), [table]),
    )


@pytest.mark.parametrize("doubts", [False, True])
def test_long_calls_are_compared_only_if_the_target_doubts_its_gain(doubts):
    class Target:
        is_warming_up, may_be_slower = False, doubts

        def __call__(self):
            spin(0.002)
            return "compiled"

    class Fixed(Backend):
        def __call__(self, frame):
            return pyhook.Entry(Target(), [])

    fast = pyhook.accelerate(lambda: "interpreted", backend=Fixed)
    assert ("interpreted" in {fast() for _ in range(100)}) == doubts
