"""A builtin's error that a handler expects makes no exception, unless something looks."""

import collections
import random
import sys
import traceback

import pytest
from native_checks import (
    QUICK,
    assert_agrees,
    assert_stays_compiled,
    assert_typed,
    define_run,
    each_exit,
    generic_lines,
    profiled,
    with_settings,
)

NUMBERS = [n * n % 23 for n in range(60)]


def count(items):
    counts = {}
    for item in items:
        try:
            counts[item] += 1
        except KeyError:
            counts[item] = 1
    return counts


def _at(table, one, other):
    try:
        return table[one % 4][one, other]
    except (TypeError, LookupError):
        return -1


def nested(items):
    table = {0: {(4, 1): 7, (8, 1): 9}, 1: {}, 2: {(2, 1): 3}}
    return [_at(table, item, 1) for item in items]


def neighbours(items):
    total = 0
    for item in items:
        try:
            total += items[item * 7 - 80] + len("abcdefghij"[item - 11])
        except ValueError:
            total = 0
        except IndexError:
            continue
        finally:
            total += 1
    return total


def _halved(item):
    return item // 2


def _long_helper(item):
    for factor in (3, 5, 7):
        if item % factor == 0:
            item = item // factor + 1 if item > factor else item * factor - 2
        item = max(item - 1, 0) if item % 2 else min(item + 4, 30)
    return item


def after_helpers(items):
    table, total = {0: 5, 4: 7}, 0
    for item in items:
        try:
            total += table[_halved(item)]
        except KeyError:
            total -= 1
        try:
            total += table[_long_helper(item)]
        except KeyError:
            total *= -1
    return total


def _first_of(tables, key):
    for table in tables:
        try:
            return table[key]
        except KeyError:
            pass
    return -1


def retried(items):
    tables, total = [{0: 1}, {4: 2, 0: 3}, {9: 5}], 0
    for item in items:
        total += _first_of(tables, item)
        while True:
            try:
                total += tables[1][item]
                break
            except KeyError:
                item -= 1
    return total


def drained(items):
    total = 0
    for item in items:
        pending, stack, queue = iter(items[: item % 3]), [item], collections.deque([item])
        try:
            while True:
                total += next(pending)
        except StopIteration:
            total += 1
        for _ in range(2):
            try:
                total += stack.pop()
            except IndexError:
                total -= 2
            try:
                total -= queue.popleft()
            except IndexError:
                total *= -1
    return total


def atom(token):
    try:
        return int(token)
    except ValueError:
        try:
            return float(token)
        except ValueError:
            return token


def numerals(tokens):
    found = []
    for token in tokens:
        try:
            found.append(int(token))
        except ValueError:
            found.append(None)
        try:
            found.append(float(token))
        except ValueError:
            found.append(token)
    return found


def test_only_what_is_no_numeral_goes_to_the_handler():
    usual, rng = ["12", "x", "-3", "1.5", "+", "2e3"] * 9, random.Random(0)
    pieces = [*"0123456789+-_.eE x\t\n\x1c\0j\u0663\xa0", "inf", "NaN", "Infinity"]
    tokens = ["".join(rng.choices(pieces, k=rng.randrange(5))) for _ in range(3000)]
    for fast in assert_typed(numerals, usual), profiled(lambda xs: list(map(atom, xs)), usual):
        assert_agrees(fast, tokens, is_exact=True)
        assert_agrees(fast, [b"1", None, 2.5])


def test_a_loop_that_goes_through_a_handler_stays_compiled():
    assert_stays_compiled(profiled(retried, NUMBERS), NUMBERS)


@pytest.mark.parametrize("function", [count, nested, neighbours, after_helpers, retried, drained])
def test_is_typed(function):
    assert_typed(function, NUMBERS, tracked=(KeyError, IndexError, NUMBERS))


def _seen():
    error = sys.exc_info()[1]
    lines = [(each.name, each.lineno) for each in traceback.extract_tb(error.__traceback__)]
    return repr(error), lines, repr(error.__context__)


def looks_once(items, special):
    table, seen = {1: 1}, ()
    for item in items:
        try:
            table[item, "a"]
        except KeyError:
            if item == special:
                seen = _seen()
    return seen


def test_an_exit_in_the_handler_finds_the_exception():
    fast = profiled(looks_once, NUMBERS, -1)
    assert generic_lines(fast) == "none"
    try:
        raise ValueError("outer")
    except ValueError:
        assert fast(NUMBERS, 4) == looks_once(NUMBERS, 4)
        assert fast(NUMBERS, 4)[::2] == ("KeyError((4, 'a'))", "ValueError('outer')")


def test_each_exit_leaves_no_exception_behind():
    fast = profiled(looks_once, NUMBERS, -1, forces_exits=True)
    assert set(each_exit(lambda: fast([3, 4], -1))) == {()}
    assert sys.exc_info()[1] is None


def keeps(items):
    errors = []
    for item in items:
        try:
            {}[item]
        except KeyError as error:
            errors.append((error.args, error.__traceback__.tb_lineno))
    return errors


def always_looks(items):
    seen = []
    for item in items[:20]:
        try:
            items[item + 50]
        except IndexError:
            seen.append(_seen())
    return seen


def twice(items):
    total = 0
    for item in items:
        try:
            total += {1: 2}[item]
        except KeyError:
            try:
                total += items[10 * item]
            except IndexError:
                total += len(_seen()[2]) if item == 22 else 1
    return total


@pytest.mark.parametrize("function", [keeps, always_looks, twice])
def test_a_handler_that_looks_gets_a_real_exception(function):
    assert_agrees(profiled(function, NUMBERS), [*NUMBERS, 22], is_exact=True)


def test_an_error_in_the_handler_has_its_context():
    def divide(items, divisor):
        total = 0
        for item in items:
            try:
                total += {1: 2}[item]
            except KeyError:
                total += item // divisor
        return total

    fast = profiled(divide, NUMBERS, 1)
    assert generic_lines(fast) == "none"
    with pytest.raises(ZeroDivisionError) as caught:
        fast([5], 0)
    assert repr(caught.value.__context__) == "KeyError(5)"


def test_a_missing_method_and_another_class_in_the_handler_are_seen(monkeypatch):
    class Table(dict):
        pass

    def total(table, items):
        found = 0
        for item in items:
            try:
                found += table[item]
            except KeyError:
                found -= 1
        return found

    fast = profiled(total, Table({1: 5}), NUMBERS)
    assert generic_lines(fast) == "none"
    monkeypatch.setitem(globals(), "KeyError", ValueError)
    assert isinstance(assert_agrees(fast, Table(), NUMBERS), LookupError)
    Table.__missing__ = lambda self, key: 100
    assert assert_agrees(fast, Table(), [1, 2]) == 200


@pytest.mark.parametrize(
    "take",
    ["int(str(item) + 'x')", "next(iter(items[:0]))", "items[:0].pop()", "queue.popleft()"],
)
def test_an_exit_in_a_handler_finds_the_builtins_own_error(take):
    source = f"""
def look(items, special):
    seen, queue = (), collections.deque()
    for item in items:
        try:
            {take}
        except (ValueError, StopIteration, IndexError):
            if item == special:
                seen = _seen()
    return seen
"""
    exec(source, globals(), space := {})
    assert assert_agrees(profiled(space["look"], NUMBERS, -1), NUMBERS, 4)


class Shape:
    def __init__(self, size):
        if size % 3:
            self.size = size

    def __eq__(self, other):
        return vars(self) == vars(other)


def sizes(shapes):
    total = 0
    for shape in shapes:
        try:
            total += shape.size
        except AttributeError:
            total -= 1
    return total


def decoded(items):
    found = []
    for item in items:
        try:
            item = item.decode()
        except AttributeError:
            item = str(item)
        found.append(item)
    return found


@pytest.mark.parametrize(
    ("function", "items"),
    [
        (sizes, list(map(Shape, NUMBERS))),
        (sizes, [Shape(1), "text", None, 2.5] * 15),
        (decoded, list(map(str, NUMBERS))),
        (decoded, [b"a", "b", 3] * 20),
    ],
)
def test_a_missing_attribute_is_typed(function, items):
    assert_typed(function, items)


def test_an_attribute_that_appears_is_seen():
    class Bare:
        def __eq__(self, _):
            return True

    items = [Bare() for _ in range(40)]
    fast = profiled(sizes, items)
    assert generic_lines(fast) == "none" and assert_agrees(fast, items) == -40
    items[0].size = 41
    assert assert_agrees(fast, items) == 2
    Bare.__getattr__ = lambda self, name: (
        0 if name == "size" else object.__getattribute__(self, name)
    )
    assert assert_agrees(fast, items) == 41
    Bare.size = 1
    assert assert_agrees(fast, items) == 80


@pytest.mark.parametrize("use", ["item.size", "item.size()"])
@pytest.mark.parametrize("item", [Shape(0), "text", 3, type("Long" * 20, (), {})()])
def test_an_exit_in_a_handler_finds_the_missing_attributes_own_error(use, item):
    source = f"""
def look(item, special):
    for turn in range(40):
        try:
            {use}
        except AttributeError:
            if turn == special:
                error = sys.exception()
                return error.args, error.name, error.obj is item, error.__traceback__.tb_lineno
"""
    exec(source, globals(), space := {})
    fast = with_settings(space["look"], QUICK._replace(warm_up=200, profiles_first=True))
    for _ in range(40):
        fast(item, -1)
    assert fast(item, 30) == space["look"](item, 30)


class Refusing:
    """Each of its lookups raises once it is told to."""

    __slots__ = ("__dict__", "slot")

    def __init__(self):
        self.slot, self.refuses = int, False

    def give(self):
        if self.refuses:
            raise AttributeError("refused")
        return int

    class Reader:
        def __get__(self, owner, cls):
            return owner.give()

    class Accessor(Reader):
        def __set__(self, owner, value):
            pass

    computed, read, accessed = property(give), Reader(), Accessor()


class Asking(Refusing):
    def __getattr__(self, name):
        return self.give()


@pytest.mark.parametrize("use", ["", "()"])
@pytest.mark.parametrize("name", ["slot", "computed", "read", "accessed"])
@pytest.mark.parametrize("cls", [Refusing, Asking])
def test_a_descriptors_error_is_named_only_where_the_interpreter_does_that(cls, name, use):
    source = f"""
def run(item):
    try:
        for _ in range(40):
            item.{name}{use}
    except AttributeError as error:
        return error.args, error.name, error.obj is item
"""
    fast, item = with_settings(define_run({}, source), QUICK._replace(warm_up=200)), cls()
    for _ in range(40):
        assert fast(item) is None
    del item.slot
    item.refuses = True
    fresh = define_run({}, source)  # From 3.12, a specialised lookup of a property names nothing.
    assert fast(item) == fresh(item)


@pytest.mark.parametrize("symbol", ["/", "//", "%"])
@pytest.mark.parametrize("classes", [(int, int), (int, float), (float, int), (float, float)])
def test_a_division_by_zero_that_is_expected(symbol, classes):
    space = {"sys": sys}
    exec(
        f"""def run(pairs, looks):
    found = []
    for one, other in pairs:
        try:
            found.append(one {symbol} other)
        except ZeroDivisionError:
            found.append(looks and repr(sys.exception()))
    return found""",
        space,
    )
    pairs = [(classes[0](n), classes[1](n % 3 - 1)) for n in range(-9, 30)]
    assert_agrees(assert_typed(space["run"], pairs, False), pairs, True, is_exact=True)


@pytest.mark.parametrize(
    "use", ["x = len(item)", "x = item[0]", "x, _ = item", "x = [each for each in item]"]
)
def test_a_number_where_a_container_is_tried_first(use):
    space = {"sys": sys}
    exec(
        f"""def run(items, looks):
    found = []
    for item in items:
        try:
            {use}
        except TypeError:
            x = looks and repr(sys.exception())
        found.append(x)
    return found""",
        space,
    )
    fast = assert_typed(space["run"], [(1, 2), 1.5, (3, 4), None] * 8, False)
    assert_agrees(fast, [1.5, None, 3, True, 2j, (5, 6), "ab", [7, 8], object], True, is_exact=True)
    fast = assert_typed(space["run"], [1.5, 2.5] * 8, False)
    assert_agrees(fast, [1.5, (5, 6)], True, is_exact=True)
