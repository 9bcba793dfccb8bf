"""Errors that leave helpers which are called natively, and those with constructors of their own."""

import os
import random
import sys
import textwrap
import traceback
import weakref
from unittest import mock

import pytest
from native_checks import assert_agrees, assert_exits_agree, assert_typed, exits, profiled

from pyhook.backends.native.library import error_objects

SEEDS = int(os.environ.get("PYHOOK_TEST_SEEDS", "10"))
NUMBERS = [n * n % 23 for n in range(24)]


class Return(Exception):
    def __init__(self, value):
        self.value = value


class SyntaxProblem(ValueError):
    __slots__ = ("position",)

    def __init__(self, text, *, position=0):
        super().__init__(text, position)
        self.position = position


class Renamed(KeyError):
    def __init__(self, *given):
        self.args = ("renamed", *given)


def descend(depth, item):
    if depth:
        return descend(depth - 1, item) + 1
    if item % 3 == 0:
        raise Return(item)
    if item % 3 == 1:
        raise SyntaxProblem("bad", position=item)
    return {2: 5, 8: 1}[item]


def guarded(depth, item, log):
    try:
        return guarded(depth - 1, item, log) if depth else descend(2, item)
    except KeyError:
        return -1
    finally:
        log.append(depth)


def total_of(items):
    total, log = 0, []
    for item in items:
        try:
            total += guarded(2, item, log)
        except Return as done:
            total += done.value
        except SyntaxProblem as problem:
            total -= problem.position + len(problem.args)
    return total, log


def test_errors_pass_through_recursion_and_handlers_in_typed_code():
    assert_typed(total_of, NUMBERS)


def test_a_function_that_only_raises_is_compiled():
    def throw(depth):
        if depth:
            throw(depth - 1)
        raise Renamed(depth)

    def run(count):
        caught = 0
        for _ in range(count):
            try:
                throw(3)
            except KeyError as error:
                caught += len(error.args)
        return caught

    assert_typed(run, 30)


class Skip(BaseException):
    pass


def count_caught(cls, items):
    caught = 0
    for item in items:
        try:
            if item:
                raise cls(item)
        except cls:
            caught += 1
    return caught


@pytest.mark.parametrize(("cls", "is_made"), [(Skip, False), (Return, True)])
def test_only_an_error_with_a_constructor_is_made(cls, is_made, monkeypatch):
    allocate = mock.Mock(wraps=error_objects.allocate)
    monkeypatch.setattr(error_objects, "allocate", allocate)
    fast = assert_typed(lambda items: count_caught(cls, items), NUMBERS)
    assert allocate.called == is_made
    assert "finaliser" not in exits(fast)


def test_what_an_error_holds_is_finalised_as_its_handler_ends():
    class Noisy:
        def __del__(self):
            log.append("freed")

    def run(count):
        log.clear()
        for index in range(count):
            try:
                raise Return(Noisy() if index % 2 else index)
            except Return:
                log.append("caught")
            log.append(index)
        return list(log)

    log = []
    assert_agrees(profiled(run, 30), 30, is_exact=True)


def describe(error):
    if error is None:
        return None
    frames = [
        (
            frame.f_code.co_name,
            line,
            frame.f_lineno,
            frame.f_back and frame.f_back.f_code.co_name,
            {k: v for k, v in frame.f_locals.items() if type(v) in (int, tuple)},
        )
        for frame, line in traceback.walk_tb(error.__traceback__.tb_next)
    ]
    first = error.__traceback__.tb_lineno
    return type(error), error.args, vars(error), first, frames, describe(error.__context__)


def look(log):
    log.append(describe(sys.exception()))


def test_an_error_that_nothing_expects_has_its_whole_traceback():
    def run(items, last):
        total_of(items)
        return guarded(2, last, [])

    fast = profiled(run, NUMBERS, 2)
    for last in 3, 4:
        found = []
        for each in run, fast:
            with pytest.raises((Return, SyntaxProblem)) as caught:
                each(NUMBERS, last)
            found.append(describe(caught.value)[4])
        assert found[0] == found[1] and len(found[0]) == 7


@pytest.mark.parametrize("keep", ["kept.append(self)", "kept.append(weakref.ref(self))"])
def test_an_error_that_something_else_has_gets_its_traceback(keep):
    space = {"weakref": weakref}
    source = f"""
        class Kept(Exception):
            def __init__(self, kept):
                {keep}

        def has_traceback(error):
            return (error() if callable(error) else error).__traceback__ is not None

        def run(count):
            kept, found = [], 0
            for _ in range(count):
                try:
                    raise Kept(kept)
                except Kept:
                    found += has_traceback(kept[-1])
            return found
    """
    exec(textwrap.dedent(source), space)
    assert profiled(space["run"], 30)(30) == 30


def test_the_variables_of_the_frames_that_it_has_left_live_as_long_as_the_error():
    class Noisy:
        def __init__(self, log):
            self.log = log

        def __del__(self):
            self.log.append("freed")

    def throw(depth, box):
        if depth:
            return throw(depth - 1, box)
        held = box.pop()  # noqa: F841
        raise Return(0)

    def run(boxes, log):
        for box in boxes:
            try:
                throw(2, box)
            except Return:
                log.append("handled")
            log.append("after")

    fast = profiled(run, [[1] for _ in range(30)], [])
    log = []
    fast([[Noisy(log)], [Noisy(log)]], log)
    assert log == ["handled", "freed", "after"] * 2


def test_a_constructor_that_changes_is_seen():
    class Changing(Exception):
        def __init__(self, value):
            self.value = value

    def run(items):
        total = 0
        for item in items:
            try:
                raise Changing(item)
            except Changing as error:
                total += error.value
        return total

    fast = assert_typed(run, NUMBERS)
    Changing.value = property(lambda self: self.__traceback__.tb_lineno, lambda *_: None)
    assert assert_agrees(fast, NUMBERS) != sum(NUMBERS)


_CLASSES = ["Return", "SyntaxProblem", "KeyError", "(Return, ValueError)", "Exception"]
_SIMPLE = [
    "total += 1",
    "pair = (x, total)",
    "if depth: total += first(depth - 1, x + total, log)",
    "if depth: total += second(depth - 1, x + 1, log)",
    "if depth: total += len([second(depth - 1, x + i, log) for i in (1, 2)])",
    "if depth: total += sum(first(depth - 1, x + i, log) for i in (1, 2))",
    "if (x + depth) % 4 == 0: raise Return(total)",
    "if x % 5 == 0: raise SyntaxProblem('bad', position=x)",
    "if x % 7 == 3: raise Renamed(x)",
    "if x % 6 == 1: raise StopIteration",
    "total += {0: 1, 1: 2, 2: 3, 3: 4}[x % 5]",
    "if x > 90: look(log)",
    "log.append(total)",
]
_NAMED = {
    "Return": "total += error.value",
    "SyntaxProblem": "total += error.position",
    "Exception": "if x > 90: log.append(describe(error))",
}


def _block(draw, depth, in_handler=False):
    lines = [_statement(draw, depth, in_handler) for _ in range(draw.randint(1, 3))]
    return textwrap.indent("\n".join(lines), "    ")


def _statement(draw, depth, in_handler):
    if not depth or draw.random() < 0.6:
        return draw.choice(_SIMPLE + ["if x > 90: raise"] * in_handler)
    parts = [f"try:\n{_block(draw, depth - 1, in_handler)}"]
    for cls in draw.sample(_CLASSES, draw.randrange(3)):
        use = _NAMED.get(cls) if draw.random() < 0.5 else None
        head = f"except {cls} as error:\n    {use}" if use else f"except {cls}:"
        parts.append(f"{head}\n{_block(draw, 0, True)}")
    if len(parts) == 1 or draw.random() < 0.3:
        parts.append(f"finally:\n{_block(draw, 0)}")
    return "\n".join(parts)


def _generated(seed):
    draw = random.Random(seed)
    helpers = [
        f"def {name}(depth, x, log):\n    total = 0\n{_block(draw, 2)}\n    return total % 9\n"
        for name in ("first", "second")
    ]
    source = """def run(items):
    log = []
    for x in items:
        try:
            log.append(first(2, x, log) + second(2, x, log))
        except Exception:
            log.append(-1)
            if x > 90:
                look(log)
    return log"""
    space = dict(globals())
    exec("".join([*helpers, source]), space)
    return space["run"]


@pytest.mark.parametrize("seed", range(SEEDS))
def test_generated_recursions_agree(seed):
    run = _generated(seed)
    assert_agrees(profiled(run, NUMBERS), [*range(91, 103), *range(30)], is_exact=True)
    if seed % 5 == 0:
        assert_exits_agree(run, [95, 4, 6], fast=profiled(run, NUMBERS, forces_exits=True))


class Parser:
    def __init__(self, text):
        self.text, self.place = text, 0

    def first(self, *choices):
        start = self.place
        for choice in choices:
            try:
                return choice()
            except SyntaxProblem:
                self.place = start
        raise SyntaxProblem("no choice fits", position=start)

    def take(self, letters):
        if self.place == len(self.text) or self.text[self.place] not in letters:
            raise SyntaxProblem(letters, position=self.place)
        self.place += 1
        return self.text[self.place - 1]

    def expression(self):
        return self.first(self.addition, self.term)

    def addition(self):
        return self.term(), self.take("+"), self.expression()

    def term(self):
        return self.first(self.digit, self.group)

    def digit(self):
        return int(self.take("0123456789"))

    def group(self):
        return [self.take("("), self.expression(), self.take(")")]


def test_a_parser_that_backtracks_by_errors_is_typed():
    fast = assert_typed(lambda text: Parser(text).expression(), "1+(2+3)")
    for text in "", "(1", "((4))+", "+":
        assert_agrees(fast, text, is_exact=True)
