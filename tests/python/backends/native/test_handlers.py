"""Exceptions that are common, and so are raised and caught in compiled code."""

import contextlib
import os
import random
import sys
import textwrap
import traceback

import pytest
from native_checks import (
    QUICK,
    assert_agrees,
    assert_exits_agree,
    assert_stays_compiled,
    each_exit,
    profiled,
    with_settings,
)

SEEDS = range(int(os.environ.get("PYHOOK_TEST_SEEDS", "12")))
WORDS = ["1", "x", "22", "", "x", "3"] * 4


def tally(words):
    counts = {}
    for place, word in enumerate(words):
        try:
            counts[word, place % 3] += 1
        except KeyError:
            counts[word, place % 3] = 1
    return counts


def parse(word):
    return int(word) + 1


def reject(word):
    if not word.isdigit():
        raise ValueError(word)
    return len(word)


def from_a_helper(words):
    total = 0.5
    for word in words:
        try:
            total += parse(word)
        except ValueError as error:
            total += len(error.args[0])
            continue
        total *= 1.5
    return total


def from_a_raise(words):
    seen = []
    for word in words:
        try:
            seen.append(reject(word))
        except (TypeError, ValueError):
            seen.append(sys.exc_info()[2].tb_next.tb_lineno)
    return seen, sys.exc_info()[0]


def chained(words):
    seen = []
    for word in words:
        try:
            try:
                reject(word)
            except ValueError as error:
                raise KeyError(word) from error
            finally:
                seen.append(word)
        except KeyError as error:
            seen.append((repr(error.__cause__), error.__context__ is error.__cause__))
    return seen


def suppressed(words):
    total = 0
    for word in words:
        with contextlib.suppress(ValueError):
            total += parse(word)
    return total


def in_a_generator_expression(words):
    total = 0
    for end in range(len(words)):
        try:
            total += sum(parse(word) for word in words[end : end + 2])
        except ValueError:
            total -= 1
    return total


@pytest.mark.parametrize(
    "function", [tally, from_a_helper, from_a_raise, chained, suppressed, in_a_generator_expression]
)
def test_a_common_exception_is_caught_in_compiled_code(function):
    fast = profiled(function, WORDS)
    assert_stays_compiled(fast, WORDS)
    assert_agrees(fast, [None, *WORDS])
    assert_exits_agree(function, WORDS[:4], fast=profiled(function, WORDS, forces_exits=True))


def test_an_exception_that_becomes_common_is_compiled_in():
    assert_stays_compiled(profiled(from_a_helper, ["1", "2"] * 12), WORDS)


@pytest.mark.parametrize("cause", [None, OSError(), OSError, 3])
@pytest.mark.parametrize("wanted", [(OSError, KeyError, TypeError), (), (KeyError, 3), ((),)])
def test_each_kind_of_cause_and_of_tuple_of_classes(cause, wanted):
    def run(words, cause, wanted):
        seen = []
        for word in words:
            try:
                try:
                    int(word)
                except ValueError:
                    raise KeyError(word) from cause
            except wanted as error:
                seen.append(repr((error.__cause__, error.__context__, error.__suppress_context__)))
        return seen

    fast = profiled(run, WORDS, None, (OSError, KeyError))
    assert_agrees(fast, WORDS, cause, wanted)


class Logged:
    def __init__(self, log, name):
        self.log, self.name = log, name

    def __enter__(self):
        return self

    def __exit__(self, cls, *_):
        self.log.append(("exit", self.name, cls))
        return cls is IndexError

    def __del__(self):
        self.log.append(("freed", self.name))


def fail(log, n):
    held = Logged(log, n)
    if n % 3 == 0:
        raise KeyError(n)
    return [held.name, 1][n % 3]


STATEMENTS = [
    "n += 1",
    "x = x * 0.5 + n",
    "n += fail(log, n)",
    "n += table[n % 4]",
    "x = 1 / (n % 2)",
    "if n % 5 == 0: raise ValueError(n)",
    "if n % 7 == 1: continue",
    "n += next(iter([1][: n % 2]))",
    "n += sum(table[k] for k in range(n % 4))",
    "log.append(repr(sys.exc_info()[1]))",
]
BLOCKS = [
    "try:\n{}\nexcept KeyError:\n{}",
    "try:\n{}\nexcept (ZeroDivisionError, StopIteration) as e:\n    log.append(trace(e))\n{}",
    "try:\n{}\nexcept Exception:\n{}\nelse:\n{}",
    "try:\n{}\nexcept LookupError:\n{}\n    raise",
    "try:\n{}\nfinally:\n    log.append(n)",
    "with Logged(log, -n):\n{}",
    "for j, k in enumerate(table):\n{}",
    "if n % 2:\n{}\nelse:\n{}",
]


def trace(error):
    lines = [each.lineno for each in traceback.extract_tb(error.__traceback__)]
    return repr(error), repr(error.__context__), lines


def block(draw, depth):
    def statement():
        if depth == 0 or draw.random() < 0.4:
            return draw.choice(STATEMENTS)
        return draw.choice(BLOCKS).format(*(block(draw, depth - 1) for _ in range(3)))

    return textwrap.indent("\n".join(statement() for _ in range(draw.randint(1, 2))), "    ")


@pytest.mark.parametrize("seed", SEEDS)
def test_generated_handlers(seed):
    body = f"try:\n{block(random.Random(seed), 3)}\nexcept Exception as e:\n    log += [trace(e)]"
    head = "def program(table):\n    log, x = [], 0\n    for n in range(30):\n"
    space = dict(globals())
    exec(f"{head}{textwrap.indent(body, ' ' * 8)}\n    return log, x, n", space)
    program, table = space["program"], {0: 1, 1: 2}
    expected = program(table)
    fast = with_settings(program, QUICK._replace(profiles_first=True, forces_exits=True))
    assert all(fast(table) == expected for _ in range(20))
    assert all(each == expected for each in each_exit(lambda: fast(table), most=150))
    assert any(unit.variants for backend in fast.backends for unit in backend.units)
