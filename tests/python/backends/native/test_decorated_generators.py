"""Generator functions that are decorated themselves, and consumed by the interpreter."""

import gc
import inspect
import itertools
import sys
import traceback

import pytest
from native_checks import QUICK, compiled, each_exit, steps, with_settings

import pyhook


def primes(limit, *, start=2):
    found = []
    for n in range(start, limit):
        for factor in range(2, n):
            if n % factor == 0:
                break
        else:
            found.append(n)
            yield n
    return len(found)


def running_totals(log):
    total = 0
    try:
        while True:
            for k in range(50):
                total += k
            try:
                total += (yield total) or 0
            except KeyError:
                log.append("thrown")
    finally:
        log.append(("closed", total))


def drain(generator):
    items = []
    while True:
        try:
            items.append(next(generator))
        except StopIteration as end:
            return items, end.value


def test_its_loops_are_compiled():
    fast = compiled(primes)
    for _ in range(5):
        assert drain(fast(300, start=5)) == drain(primes(300, start=5))
    before = steps(fast)
    count = len(list(fast(300)))
    assert 0 < steps(fast) - before < 30 * count


def test_one_that_a_plain_function_returns_is_compiled_too():
    def checked(limit):
        return primes(max(limit, 0), start=3)

    fast = compiled(checked)
    for _ in range(5):
        assert drain(fast(300)) == drain(checked(300))
    before, generator = steps(fast), fast(300)
    assert (generator.__name__, generator.gi_code) == ("primes", primes.__code__)
    assert 0 < len(list(generator)) * 30 > steps(fast) - before
    units = [unit for backend in fast.backends for unit in backend.units]
    assert any(script.code is primes.__code__ for unit in units for script, _ in unit.installed)


def test_each_exit_goes_on_with_the_same_items():
    fast = with_settings(primes, QUICK._replace(forces_exits=True))
    drain(fast(300))
    assert all(each == drain(primes(12)) for each in each_exit(lambda: drain(fast(12))))


def test_send_throw_and_close():
    def talk(function):
        log = []
        generator = function(log)
        log += itertools.islice(generator, 60)
        for turn in range(9):
            log += next(generator), generator.send(turn), generator.throw(KeyError)
        generator.close()
        return log, list(generator), inspect.getgeneratorstate(generator)

    fast = compiled(running_totals)
    assert talk(fast) == talk(running_totals)
    assert any(unit.installed for backend in fast.backends for unit in backend.units)


def test_it_looks_like_the_interpreters():
    def outer(scale):
        def inner(n):
            for k in range(n):
                yield scale * k, [each.name for each in traceback.extract_stack(limit=2)]

        inner.__name__ = "renamed"
        return inner

    def look(generator):
        first = next(generator)
        names = generator.__name__, generator.__qualname__, generator.gi_code
        variables = dict(inspect.getgeneratorlocals(generator))
        return type(generator), first, names, variables

    assert look(compiled(outer(2))(3)) == look(outer(2)(3))


def test_an_error_has_the_interpreters_traceback():
    def inverses(n):
        for k in range(n, -1, -1):
            yield 1 / k

    def lines(function):
        with pytest.raises(ZeroDivisionError) as caught:
            list(function(5000))
        return [(each.name, each.lineno) for each in traceback.extract_tb(caught.tb)]

    assert lines(compiled(inverses)) == lines(inverses)


def test_it_cannot_be_entered_twice():
    def nosy():
        yield next(generator)

    generator = compiled(nosy)()
    with pytest.raises(ValueError, match="already executing"):
        next(generator)


def test_it_outlives_its_compiled_code():
    generator = compiled(primes)(400)
    first = list(itertools.islice(generator, 40))
    pyhook.reset()
    gc.collect()
    assert first + list(generator) == list(primes(400))


def test_one_that_is_dropped_is_closed():
    log = []
    next(compiled(running_totals)(log))
    assert log == [("closed", 1225)]


def test_one_that_does_little_for_each_item_is_left_to_the_interpreter():
    def count(n):
        for k in range(n):  # noqa: UP028
            yield k

    fast = pyhook.accelerate(count)
    assert sum(fast(500_000)) == sum(range(500_000))
    assert pyhook.explain(fast).notes["generic operations"] == "all, for a profile"


def multiples(value, n, log):
    try:
        while n:
            n -= 1
            value = value * 48271 % 1_000_003
            if value % 3 == 0:
                yield 1000 // value, value
    finally:
        log.append(n)


def has_resumer(fast):
    units = [unit for backend in fast.backends for unit in backend.units]
    return any(script in unit._resumed for unit in units for script, _ in unit.installed)


def test_a_builtin_gets_its_items_with_no_frame():
    fast, log = compiled(multiples), []
    assert list(fast(5, 3000, log)) == list(multiples(5, 3000, log))
    assert has_resumer(fast)
    assert pyhook.explain(fast).notes["generic operations"] == "none"
    made = fast(7, 3000, log)
    next(made)
    before = steps(fast)
    assert max(itertools.islice(made, 500)) == max(itertools.islice(multiples(7, 3000, []), 1, 501))
    assert steps(fast) == before


def test_each_exit_under_a_builtin():
    def consume(function):
        made = function(5, 14, log := [])
        return list(made), log, list(made), made.gi_frame

    fast = with_settings(multiples, QUICK._replace(forces_exits=True))
    list(fast(5, 3000, []))
    assert has_resumer(fast)
    assert all(each == consume(multiples) for each in each_exit(lambda: consume(fast)))


def test_an_error_and_a_tracer_under_a_builtin_show_no_other_frame():
    def observe(function):
        made, called = function(5, 300, []), set()
        next(made)
        sys.setprofile(lambda frame, *_: called.add(frame.f_code.co_name))
        try:
            items = list(made)
        finally:
            sys.setprofile(None)
        with pytest.raises(ZeroDivisionError) as caught:
            list(function(0, 9, log := []))
        return items, called, log, [each.name for each in traceback.extract_tb(caught.tb)]

    fast = compiled(multiples)
    list(fast(5, 3000, []))
    assert has_resumer(fast)
    assert observe(fast) == observe(multiples)
