"""Generators that compiled code consumes: fused with their loops, or resumed on their own."""

import contextlib
import inspect
import itertools
import sys
import traceback

import pytest
from native_checks import (
    QUICK,
    assert_agrees,
    assert_exits_agree,
    assert_typed,
    compiled,
    profiled,
    steps,
    with_settings,
)

ROWS = [[1, 2], [], [3, 4, 5]]


def evens(n):
    for i in range(n):
        if i % 2 == 0:
            yield i


def framed(rows, edge=-1):
    yield edge
    for row in rows:
        total = 0.5
        for item in row:
            total += item
            yield total
    yield edge


def doubled(n):
    for x in evens(n):
        yield x, 2 * x


def one_loop(n):
    total = 0
    for x in evens(n):
        total += x
    return total, x


def several_yields(n):
    out = []
    for x in framed(ROWS):
        out.append(x * n)
    return out


def nested(n):
    for x, y in doubled(n):
        if x + y > 9:
            return x, y
    return None


def folded(n):
    return sum(evens(n)), list(doubled(n)), max(framed(ROWS)), any(evens(n))


def expression(n):
    total = 0
    for square in (x * x + n for row in ROWS for x in row):
        total += square
    return total


def _ranked(n):
    for rank, x in enumerate(evens(n), 1):
        yield rank - x


def numbered(n):
    total = 0
    for i, x in enumerate(framed(ROWS)):
        total += i * x
    pairs = [pair for pair in enumerate((x + n for x in _ranked(n)), n)]  # noqa: C416
    return total, pairs, sum(i * x for i, x in enumerate(_ranked(n)))


def _tokens(text):
    at = 0
    while at < len(text):
        start, first = at, text[at]
        at += 1
        if first.isalpha():
            while at < len(text) and text[at].isalpha():
                at += 1
            yield "word", text[start:at]
        elif first.isdigit():
            yield "number", int(first)
        elif first == "(":
            yield "open", first
            yield "depth", text.count("(", 0, at)
        elif first == ")":
            yield "close", first
        elif first != " ":
            yield "sign", first
    yield "end", None


def many_yields(n):
    return list(_tokens("max(one, 2) + (three)"[: n + 12]))


FUSED = [one_loop, several_yields, nested, folded, expression, numbered, many_yields]


@pytest.mark.costly
@pytest.mark.parametrize("function", FUSED)
def test_a_generator_is_fused_with_its_loop(function):
    assert_typed(function, 9, tracked=(ROWS, *ROWS))
    assert_exits_agree(function, 5, tracked=(ROWS, *ROWS))


def _callers():
    frames = traceback.extract_stack()[-4:-1]
    return [(each.name, each.lineno) for each in frames[1:]]


def asking(n):
    for i in range(n):
        yield i, _callers()


def dividing(n):
    for i in range(n, -1, -1):
        yield 6 // i


def stopping(n):
    yield n
    next(iter(()))


def guarded(log):
    try:
        yield 1
        yield 2
    finally:
        log.append("closed")


def handling(n):
    for i in range(n):
        try:
            raise KeyError(i)
        except KeyError:
            yield sys.exc_info()[1].args
            yield sys.exc_info()[1].args


def consume(source, n):
    out = []
    try:
        for item in source(n):
            out.append((item, sys.exc_info()[0]))
    except Exception as error:
        lines = [(x.name, x.lineno) for x in traceback.extract_tb(error.__traceback__)]
        out.append((repr(error), repr(error.__cause__), lines))
    return out


def consume_numbered(source, n):
    out = []
    try:
        for index, item in enumerate(source(n)):
            out.append((index, item, sys.exc_info()[0]))
    except Exception as error:
        lines = [(x.name, x.lineno) for x in traceback.extract_tb(error.__traceback__)]
        out.append((repr(error), repr(error.__cause__), lines))
    return out


@pytest.mark.costly
@pytest.mark.parametrize("consumer", [consume, consume_numbered])
@pytest.mark.parametrize("source", [asking, dividing, stopping, handling])
def test_frames_errors_and_handlers_are_the_interpreters(source, consumer):
    assert_exits_agree(consumer, source, 3)
    forced = profiled(consumer, source, 30, forces_exits=True)
    assert_exits_agree(consumer, source, 3, fast=forced)


def test_a_numbered_generator_is_taken_over_in_mid_loop():
    class Noted:
        def __init__(self, log):
            self.log = log

        def __del__(self):
            self.log.append(0)

    def made(n, log):
        for i in range(n):
            yield i, Noted(log) if i % 500 == 0 else None

    def run(n):
        total, log = 0, []
        for index, (x, _) in enumerate(made(n, log)):
            total += index * x
        for index, x in enumerate(_ranked(n)):
            total += index * x
        return total, len(log)

    fast = with_settings(run, QUICK._replace(warm_up=200, profiles_first=True))
    assert_agrees(fast, 200_000)
    assert steps(fast) < 200_000


def test_a_generator_that_is_left_is_closed_at_once():
    def leave():
        log = []
        for _ in guarded(log):
            break
        log.append("after")
        return log

    assert profiled(leave)() == ["closed", "after"]


def echo(n):
    received = []
    for i in range(n):
        with contextlib.suppress(KeyError):
            received.append((yield i, len(received)))
    return received


def test_one_that_escapes_takes_send_throw_and_close():
    def drive(n):
        out = []
        for ending in ("close", "exhaust"):
            source = echo(3 * n)
            for item in source:
                out += [item, source.send(item[0]), source.throw(KeyError())]
                out.append(inspect.getgeneratorstate(source))
                if item[0] >= n:
                    break
            out.append(source.close() if ending == "close" else list(source))
            out += [inspect.getgeneratorstate(source), next(source, None)]
        return out

    assert_agrees(profiled(drive, 40), 50)


def test_a_running_generator_cannot_be_entered_again():
    def drive(n):
        def source():
            for i in range(n):
                yield i, again.gi_running
            next(again)

        again, out = source(), []
        for item in again:
            out.append(item)

    assert isinstance(assert_agrees(profiled(drive, 40), 5), ValueError)


def tree(depth, log):
    if not depth:
        yield _callers()
        if len(log) % 3 == 2:
            raise KeyError(len(log))
        return len(log) % 2 or None
    try:
        log.append((yield from tree(depth - 1, log)))
    except KeyError as error:
        log.append([each.name for each in traceback.extract_tb(error.__traceback__)])
    yield depth
    log.append((yield from itertools.islice("ab", depth)))
    if depth % 2:
        yield from tree(depth - 1, log)
    return depth


@pytest.mark.parametrize("depth", [1, 2, 5])
def test_a_chain_of_yield_from_passes_on_items_results_and_errors(depth):
    def drive(depth):
        log, out = [], []
        with contextlib.suppress(KeyError):
            for item in tree(depth, log):
                out.append(item)
        return log, out

    assert_agrees(profiled(drive, depth), depth)


def test_a_chain_longer_than_the_shortcut_and_one_past_the_limit():
    def down(n):
        if n:
            yield from down(n - 1)
        yield n

    def drive(n):
        total = 0
        for item in down(n):
            total += item
        return total

    fast = compiled(drive)
    assert fast(300) == drive(300)
    with pytest.raises(RecursionError):
        fast(5000)


def test_builtins_that_gather_a_generator():
    def gather(words):
        return (
            tuple(len(each) for each in words),
            "-".join(each[0] for each in words),
            sorted((each for each in words), key=len, reverse=True),
            sorted(set(len(each) for each in words)),  # noqa: C401
            tuple(evens(len(words))),
        )

    fast = profiled(gather, ["a", "bcd", "ef"] * 9)
    assert isinstance(assert_agrees(fast, ["a", ""]), IndexError)
    assert_exits_agree(gather, ["a", "bcd", "ef"])


class Countdown:
    def __init__(self, n):
        self.n = n

    def __iter__(self):
        return self

    def __next__(self):
        if not self.n:
            raise StopIteration
        self.n -= 1
        return self.n


def passing_on(function):
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


@passing_on
def scaled(x, **options):
    return x * options.get("by", 2)


def mapped(n):
    table = list(range(n))
    total = 0
    for x in map(abs, table):
        total += scaled(x)
    return total, list(map(lambda i, j: table[i] ^ j, table, range(3, 7))), "".join(map(str, table))


def test_map_and_wrappers_are_compiled_in():
    assert_typed(mapped, 9, tracked=(scaled,))
    fast = profiled(lambda n, keywords: [scaled(i, **keywords) for i in range(n)], 9, {})
    assert assert_agrees(fast, 3, {"by": 5}) == [0, 5, 10]
    assert isinstance(assert_agrees(fast, 3, {"x": 5}), TypeError)


def test_stop_iteration_from_a_call_ends_the_loop():
    def halve(x):
        return 8 // x if x != 3 else next(iter(()))

    def drive(first):
        out = []
        for x in Countdown(first):
            out.append(x)
        for x in map(halve, range(first, -1, -1)):
            out.append(x)
        return out, sum(map(halve, range(4, first)))

    forced = profiled(drive, 20, forces_exits=True)
    for first in (6, 2):
        assert_exits_agree(drive, first, fast=forced)
