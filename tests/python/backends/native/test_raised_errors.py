"""An error from an inlined helper to its caller makes no exception, unless something looks."""

import random
import sys
import traceback

import pytest
from native_checks import assert_agrees, assert_typed, each_exit, profiled, steps

NUMBERS = [n * n % 23 for n in range(40)]


class RefusedError(ValueError):
    pass


class Box:
    def __init__(self, value):
        self.value = value


def _checked(box, table):
    half, pair = box.value / 2, (box, table)
    if box.value % 3 == 0:
        raise RefusedError("threefold", box.value)
    if box.value == 4:
        raise RefusedError
    return table[box.value] + half + len(pair)


def _outer(value, table):
    unbound = None
    del unbound
    return _checked(Box(value), table) + 1


def _describe(error):
    frames = [
        (x.f_code.co_name, line, x.f_locals) for x, line in traceback.walk_tb(error.__traceback__)
    ]
    shown = [(name, line, sorted(variables)) for name, line, variables in frames[1:]]
    inner = frames[-1][2]
    return (
        type(error),
        error.args,
        frames[0][:2],
        shown,
        inner["half"],
        inner["pair"][0] is inner["box"],
    )


def caught(items, look=None):
    table, found = dict.fromkeys(range(23), 1), []
    for item in items:
        try:
            found.append(_outer(item, table))
        except ValueError as error:  # noqa: F841
            found.append(look(sys.exception()) if look else -1)
    return found


def test_an_error_from_two_frames_down_is_typed():
    assert_typed(caught, NUMBERS)


def test_a_handler_that_looks_finds_the_whole_traceback():
    fast = profiled(caught, NUMBERS)
    found = assert_agrees(fast, [3, 4, 5], _describe, is_exact=True)
    assert [each[0] for each in found[0][3]] == ["_outer", "_checked"]


def test_each_exit_in_a_handler_makes_the_same_exception():
    def run(items, looks):
        table, found = dict.fromkeys(range(23), 1), []
        for item in items:
            try:
                found.append(_outer(item, table))
            except ValueError:
                found.append(item * len(found))
                if looks[0]:
                    found.append(_describe(sys.exception()))
        return found

    fast = profiled(run, NUMBERS, [False], forces_exits=True)
    expected = run([1, 3, 4], [True])
    assert all(each == expected for each in each_exit(lambda: fast([1, 3, 4], [True])))


def test_an_error_that_the_handler_does_not_match_goes_on_with_its_frames():
    def trace(function):
        with pytest.raises(KeyError) as raised:
            function([1, 3, 50])
        return [(each.name, each.lineno) for each in traceback.extract_tb(raised.tb)[1:]]

    assert trace(profiled(caught, NUMBERS)) == trace(caught)


def _lookup(table, key):
    return table[key]


def _kept(error):
    return error


@pytest.mark.parametrize(
    "use", ["0", "error.args", "_kept(error)", "(lambda: error)()", "[error]", "(other := error)"]
)
def test_a_handler_may_do_anything_with_the_errors_name(use):
    space = {"_lookup": _lookup, "_kept": _kept}
    exec(
        f"""def run(items):
    found = []
    for item in items:
        try:
            _lookup({{1: 2}}, item)
        except KeyError as error:
            found.append({use})
    return repr(found)""",
        space,
    )
    profiled(space["run"], NUMBERS)


def test_a_helpers_variables_live_as_long_as_its_error():
    log = []

    class Noisy:
        def __del__(self):
            log.append("freed")

    def _fail(held):
        held = held.pop()
        raise KeyError

    def run(make):
        for _ in range(3):
            try:
                _fail([make()])
            except KeyError:
                log.append("handled")
            log.append("after")

    makers = [list]
    fast = profiled(lambda: run(makers[0]))
    makers[0] = Noisy
    log.clear()
    fast()
    assert log == ["handled", "freed", "after"] * 3


def test_an_errors_class_may_change():
    class LateError(ValueError):
        pass

    def _fail():
        raise LateError(1)

    def run():
        try:
            _fail()
        except ValueError:
            return "value"
        except KeyError:
            return "key"

    fast, made = profiled(run), []
    LateError.__init__ = lambda self, code: made.append(code)
    assert (fast(), made) == ("value", [1])
    del LateError.__init__
    LateError.__bases__ = (KeyError,)
    assert fast() == "key"


class Countdown:
    def __init__(self, left, end):
        self.left, self.end = left, end

    def __iter__(self):
        return self

    def __next__(self):
        self.left -= 1
        if self.left < 0:
            raise self.end
        return self.left


def iterated(sizes, end):
    total = 0
    for size in sizes:
        for item in Countdown(size % 4, end):
            total += item
    return total


def test_an_iterators_end_is_no_exception():
    fast = assert_typed(iterated, NUMBERS, StopIteration)
    for end in StopIteration(5), KeyError, type("Done", (StopIteration,), {}), 7:
        assert_agrees(fast, NUMBERS, end)


def test_a_generator_still_may_not_raise_stop_iteration():
    def _stop():
        raise StopIteration

    def items():
        yield 1
        _stop()

    def run():
        try:
            return [each for each in items()]  # noqa: C416
        except RuntimeError as error:
            return error.args

    assert profiled(run)() == ("generator raised StopIteration",)


def removals(items):
    table, members, row, found = {}, set(), [], []
    for item in items:
        table[item] = item
        try:
            del table[item // 2]
        except KeyError:
            row.append(item % 5)
        try:
            found.append(table.pop(item - 1))
        except KeyError:
            members.add(item % 7)
        try:
            members.remove(item)
        except KeyError:
            found.append(-1)
        try:
            found.append(row.index(item))
        except ValueError:
            found.append(-2)
        try:
            row.remove(item % 9)
        except ValueError:
            found.append(-3)
        try:
            found.append("abcdef".index("aXcY"[item % 4]))
        except ValueError:
            found.append(-4)
    return table, members, row, found


def test_searches_and_removals_that_fail():
    fast, chance = assert_typed(removals, NUMBERS), random.Random(3)
    for _ in range(30):
        assert_agrees(fast, chance.choices(range(12), k=20), is_exact=True)


@pytest.mark.parametrize(
    "failing",
    ["[1].index(x)", "[1].remove(x)", "(1, x * 0)[:1].index(x)", "{1}.remove(x)", "{}.pop(x)"],
)
@pytest.mark.parametrize("value", [7, "it's"])
def test_the_error_of_a_search_is_the_interpreters(failing, value):
    space = {"sys": sys}
    exec(
        f"""def run(x, looks):
    try:
        {failing}
    except (KeyError, ValueError):
        return looks and repr(sys.exception())""",
        space,
    )
    assert_agrees(profiled(space["run"], value, False), value, True)


def test_words_that_are_floats_after_all():
    def run(words):
        found = []
        for word in words:
            try:
                found.append(repr(float(word)))
            except ValueError:
                found.append(None)
        return found

    fast = profiled(run, ["info", "banana", "1.5", "x"])
    words = ["inf", " -INF\n", "nan ", "+Infinity", "infinit", "Nan", "reinf", "", " ", "nan\x1f"]
    assert_agrees(fast, words, is_exact=True)


def _take(items, depth):
    """Only its handler leads to a return."""
    taken = 0
    try:
        while True:
            taken += _item(items, taken, depth)
    except RefusedError:
        return taken


def _item(items, index, depth):
    if depth:
        return _item(items, index, depth - 1)
    if index == len(items):
        raise RefusedError
    return 1


def _nested(items, depth):
    return _nested(items, depth - 1) + _take(items, 2) if depth else 0


def test_a_helper_that_returns_only_from_its_handler_stays_compiled():
    fast = profiled(lambda: _nested(NUMBERS, 3))
    assert_agrees(fast)
    before = steps(fast)
    assert_agrees(fast)
    assert steps(fast) - before < len(NUMBERS)
