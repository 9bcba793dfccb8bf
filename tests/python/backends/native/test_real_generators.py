"""Generators that are real objects, whose steps are compiled into what consumes them."""

import gc
import inspect
import itertools
import operator
import traceback
import types
import weakref

import pytest
from native_checks import (
    assert_agrees,
    assert_stays_compiled,
    assert_typed,
    compiled,
    exits,
    generic_lines,
    profiled,
)

ROWS = [[1, 2], [], [3, 4, 5], [6]]


def squares(n):
    for i in range(n):
        yield i * i


def guarded(log, n):
    try:
        for i in range(n):
            yield i + 0.5
    finally:
        log.append("closed")


def flattened(rows):
    yield -1
    for row in rows:
        yield from row
    yield from range(7, 9)


def scaled(source, factor):
    return (item * factor for item in source)


def total_of(source):
    total = 0
    for item in source:
        total += item
    return total


def in_a_variable(n):
    doubled = (2 * i for i in range(n))
    return sum(doubled), list(doubled)


def as_an_argument(n):
    return total_of(squares(n))


def returned(n):
    return list(scaled(squares(n), 1.5))


def by_next(n):
    source = squares(n)
    first, second = next(source), next(source, None)
    return first, second, total_of(source)


def with_a_handler(n):
    log = []
    return total_of(guarded(log, n)), log


class Guard:
    def __enter__(self):
        pass

    def __exit__(self, *_):
        pass


def amid_an_expression(n):
    def sums():
        total = 0
        for i in range(n):
            total += (yield total) or i

    return total_of(sums())


def _guarded_squares(n):
    with Guard():
        for i in range(n):
            yield i * i


def test_one_that_waits_in_a_with_block_is_compiled_into_its_consumer():
    fast = profiled(lambda n: total_of(_guarded_squares(n)), 50)
    assert_stays_compiled(fast, 50)
    loop = f"test_real_generators.py:{total_of.__code__.co_firstlineno + 2}"
    assert loop not in generic_lines(fast)


def delegating(n):
    return total_of(flattened(ROWS)) + n


def left_early(n):
    source = squares(n)
    for item in source:
        if item > 9:
            break
    return item


def under_builtins(n):
    numbered = enumerate(scaled(ROWS[2], 2), 5)
    pairs = zip(squares(n), ROWS[2])  # noqa: B905
    odd = filter(None, squares(n))
    return [x for x in numbered], [x for x in pairs], total_of(map(abs, odd))  # noqa: C416


def in_turns(n):
    one, other, out = squares(n), squares(n), []
    for item in one:
        out.append(item - next(other) * 2)
    return out


def by_its_method(n):
    take, out = next_method(list(range(n))), []
    while True:
        try:
            out.append(take())
        except StopIteration:
            return out


@pytest.mark.parametrize("kind", [list, tuple])
def test_an_exhausted_iterator_stays_so_for_other_code(kind):
    def f(items):
        rest = iter(items)
        total = total_of(rest)
        return total, operator.length_hint(rest), [*itertools.islice(rest, 2)], rest.__reduce__()

    assert_agrees(profiled(f, kind(range(9))), kind(range(9)))


def next_method(items):
    return iter(items).__next__


@pytest.mark.parametrize(
    "function",
    [
        as_an_argument, returned, by_next, with_a_handler, amid_an_expression, delegating,
        left_early, under_builtins,
    ],
)  # fmt: skip
def test_it_is_typed_and_each_exit_leaves_the_generator_right(function):
    assert_typed(function, 7, tracked=[ROWS[2]])


@pytest.mark.parametrize("function", [in_a_variable, in_turns, by_its_method])
def test_it_agrees_at_any_length(function):
    fast = profiled(function, 9)
    for n in 0, 1, 30:
        assert_agrees(fast, n, is_exact=True)


def take(source, count):
    out = []
    for item in source:
        out.append(item)
        if len(out) == count:
            break
    return out


def warm(make, count=4):
    fast = profiled(lambda source=None: take(source or make(), count))
    before = exits(fast)
    assert fast() == take(make(), count) and exits(fast) == before
    return fast


def test_the_interpreter_goes_on_where_compiled_code_has_stopped():
    fast, source = warm(lambda: squares(9)), squares(9)
    assert fast(source) == [0, 1, 4, 9]
    assert inspect.getgeneratorlocals(source) == {"n": 9, "i": 3}
    assert next(source) == 16 and fast(source) == [25, 36, 49, 64]
    assert fast(source) == [] and inspect.getgeneratorstate(source) == "GEN_CLOSED"


def test_it_stays_in_a_yield_from():
    fast, source = warm(lambda: flattened(ROWS)), flattened(ROWS)
    assert fast(source) == [-1, 1, 2, 3]
    assert list(source.gi_yieldfrom) == [4, 5] and list(source) == [6, 7, 8]


def test_closing_it_later_runs_its_handler():
    fast, log = warm(lambda: guarded([], 3)), []
    source = guarded(log, 9)
    assert fast(source) == [0.5, 1.5, 2.5, 3.5] and not log
    source.close()
    assert log == ["closed"]


def test_another_generator_exits():
    fast = warm(lambda: squares(9))
    assert fast(x for x in "abcde") == list("abcd")
    assert "a generator is another" in exits(fast)


def test_an_error_ends_it_and_shows_its_frame():
    fast, source = warm(lambda: scaled([1, 2, 3, 4, 5], 2)), scaled([1, 2, None, 4], 2)
    with pytest.raises(TypeError) as raised:
        fast(source)
    assert [x.name for x in traceback.extract_tb(raised.tb)][-2:] == ["take", "<genexpr>"]
    assert list(source) == []


def test_it_cannot_be_resumed_while_it_runs():
    def asking(box):
        for i in range(9):
            yield next(box[0]) if box[1] else i

    def make():
        box = [None, False]
        box[0] = asking(box)
        return box[0], box

    fast, (source, box) = warm(lambda: make()[0]), make()
    box[1] = True
    with pytest.raises(ValueError, match="already executing"):
        fast(source)


def test_what_it_holds_is_freed_with_it():
    class Item:
        pass

    def first_of(items):
        source = (each for each in items.pop())
        return next(source) is None

    fast, items = profiled(lambda: first_of([[Item(), Item()]])), [[Item(), Item()]]
    watch = weakref.ref(items[0][1])
    assert fast() is False
    gc.disable()
    try:
        assert profiled(first_of, [[1, 2]])(items) is False and watch() is None
    finally:
        gc.enable()


def test_a_loop_over_a_generator_that_a_variable_has_too_stays_compiled():
    def lines(source):
        total = 0
        for item in source:
            for _ in range(40):
                total += item
            yield total

    def run(n):
        return list(lines(squares(n)))

    assert_stays_compiled(profiled(run, 50), 50)


def averages(limit):
    total = count = 0
    while count < limit:
        sent = yield total / (count or 1)
        total, count = total + (sent or 0), count + 1


def with_a_result():
    return (yield) + (yield)


def feed(source, items):
    return [source.send(each) for each in items]


def fed(limit, items):
    source = averages(limit)
    return source.send(None), feed(source, items)


def test_sending_is_typed():
    fast = assert_typed(fed, 9, [1, 2, 3])
    for items in [None], [1.5, 2**70], ["a"], [*range(12)], []:
        assert_agrees(fast, 9, items, is_exact=True)
        assert_agrees(fast, 0, items, is_exact=True)


def test_a_new_generator_refuses_a_value():
    fast = profiled(lambda items: feed(averages(9), items), [None, 1, 2])
    assert type(assert_agrees(fast, [1])) is TypeError


def test_sending_to_one_that_ends_gives_its_result():
    fast = profiled(lambda items: feed(with_a_result(), items), [None, 1])
    assert assert_agrees(fast, [None, 1, 2]).value == 3


def test_what_is_sent_reaches_the_delegate():
    def outer():
        yield (yield from averages(3))

    def run(items):
        return feed(outer(), items)

    fast = profiled(run, [None, 1, 2, 3])
    assert assert_agrees(fast, [None, 2, 4, 9]) == [0, 2, 3, None]


def test_the_next_method_of_a_generator_is_inlined():
    def pairs():
        while goes_on:
            for each in range(30):
                yield each, each * 2

    def total(count):
        found = 0
        for _ in range(count):
            found += stream.take()[1]
        return found

    goes_on, stream = [True], types.SimpleNamespace(take=pairs().__next__)
    marked = compiled(pairs)()  # This replaces the slot behind `__next__`.
    assert next(marked) == (0, 0)
    fast = profiled(total, 30)
    assert_stays_compiled(fast, 30)
    assert "test_real_generators" not in generic_lines(fast)
    goes_on.clear()
    with pytest.raises(StopIteration):
        fast(31)
