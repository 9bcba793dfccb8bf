"""Typed forms of `match`, `with`, stars and nested functions, and calls of what varies."""

import _thread
import collections
import datetime
import functools
import gc
import operator
import sys
from dataclasses import dataclass
from typing import NamedTuple

import pytest
from native_checks import (
    QUICK,
    assert_agrees,
    assert_exits_agree,
    assert_typed,
    compiled,
    each_exit,
    exits,
    generic_lines,
    profiled,
    settle,
    with_settings,
)

import pyhook

NUMBERS = list(range(1, 30))


@dataclass
class Leaf:
    value: int


@dataclass
class Pair:
    left: object
    right: object


class Vector(NamedTuple):
    x: float
    y: float

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def __mul__(self, factor):
        return Vector(self.x * factor, self.y * factor) if factor else NotImplemented


def evaluate(term):
    match term:
        case int():
            return term
        case str(name):
            return len(name)
        case Leaf(value):
            return value
        case Pair(left, right=right):
            return evaluate(left) - evaluate(right)
        case ("+", left, right):
            return evaluate(left) + evaluate(right)
    return 0


TERM = Pair(("+", 1, "ab"), Pair(Leaf(4), ("+", Leaf(2), 7)))


def matches(numbers):
    return [evaluate(TERM) + n for n in numbers]


class Depth:
    def __init__(self):
        self.now = 0

    def __enter__(self):
        self.now += 1
        return self.now

    def __exit__(self, cls, error, _):
        self.now -= 1
        return cls is ZeroDivisionError


def managed(numbers):
    depth, total = Depth(), 0
    for n in numbers:
        with depth as outer, depth:
            total += outer + depth.now + 60 // n
    return total, depth.now


def stars(numbers):
    out = []
    for n in numbers:
        first, *middle, last = numbers[: n % 5 + 2]
        *rest, end = (n, "a", 2.5)
        out.append((first, middle, last, rest, end, {**{"a": n}, "b": last}))
    return out


def definitions(numbers):
    made, total = [], 0
    for n in numbers:

        def scale(x: int, by=n, *, more=3) -> int:
            return x * by + more + len(numbers)

        total += scale(2) + (lambda x, y=[n]: x + y[0])(1)
        if n % 9 == 0:
            made.append(scale)
    return total, len(made)


def vectors(numbers):
    total = Vector(0.0, 0.0)
    for n in numbers:
        total += Vector(n / 2, 1.0) * n
    return total


def _constant(value):
    return lambda x: value


def _sum(left, right):
    return lambda x: left(x) + right(x)


class Scaled:
    def __init__(self, by):
        self.by = by

    def times(self, x):
        return self.by * x

    def __call__(self, x):
        return x if not range(x % 2) else self.by


FORMULA = _sum(_sum(_constant(2), Scaled(3).times), _sum(Scaled(5), _constant(7)))


def closures(numbers):
    return [FORMULA(n) for n in numbers]


def _area(width, height, scale=1):
    return width * height * scale


def spread_lists(numbers):
    return [_area(*[n, n + 1]) + Scaled(n).times(*numbers[:1]) for n in numbers]


TRIPLED = functools.partial(_area, 3)


def partly_applied(numbers):
    return [TRIPLED(n) + TRIPLED(n, 2) for n in numbers]


def test_a_partial_that_is_changed_in_place(monkeypatch):
    monkeypatch.setitem(globals(), "TRIPLED", functools.partial(_area, 3))
    fast = profiled(partly_applied, [1, 2])
    assert generic_lines(fast) == "none"
    TRIPLED.__setstate__((max, (5,), {}, None))
    assert assert_agrees(fast, [7]) == [14]
    TRIPLED.keywords["key"] = operator.neg
    assert assert_agrees(fast, [7]) == [7]


def reused(numbers, is_swapped=False):
    total, value = 0, {"size": 2}
    for n in numbers:
        value = n if n % 2 else {"size": n}
        total += value["size"] if n % 2 == is_swapped else value
    return total


def test_a_variable_of_two_types_is_typed_by_each_use():
    fast = assert_typed(reused, NUMBERS)
    assert type(assert_agrees(fast, NUMBERS, True)) is TypeError


def fields_of(numbers, day, recent):
    return [(day.month * n, recent.maxlen, _area.__name__) for n in numbers]


def test_fields_of_builtins_are_typed():
    day, recent = datetime.date(2000, 2, 3), collections.deque(maxlen=4)
    assert_typed(fields_of, NUMBERS, day, recent, tracked=(_area,))


def test_a_list_of_another_length_is_spread_too():
    def spread(rows):
        return [_area(*row) for row in rows]

    fast = assert_typed(spread, [[1, 2], [3, 4]])
    assert assert_agrees(fast, [[1, 2, 3]]) == [6]
    assert type(assert_agrees(fast, [[1]])) is TypeError


@pytest.mark.parametrize("change", ["__bases__", "__class__"])
def test_isinstance_of_a_known_class_follows_changes_to_it(change):
    class Root:
        pass

    class Wanted(Root):
        pass

    class Other(Root):
        size = 1

    items = [Other()]

    def count():
        item = items[0]
        return sum(item.size + isinstance(item, Wanted) for _ in range(20))

    fast = profiled(count)
    assert assert_agrees(fast) == 20
    if change == "__bases__":
        Other.__bases__ = (Wanted,)
    else:
        Root.__getattribute__ = lambda _, name: Wanted if name == "__class__" else 1
    assert fast() == count() == 40


@pytest.mark.parametrize(
    "function",
    [matches, managed, stars, definitions, vectors, closures, spread_lists, partly_applied],
)
def test_is_typed(function):
    assert_typed(function, NUMBERS, tracked=(TERM, FORMULA, Vector))


@pytest.mark.parametrize(
    "term", [True, 2.5, ["+", 1, 2], ("+", 1), Leaf("a"), Pair(None, 1), b"ab"]
)
def test_other_subjects(term):
    assert_agrees(profiled(evaluate, TERM), term)


@pytest.mark.parametrize("names", [("right", "left"), ("right",), (), ["left"], ("gone",)])
def test_changed_match_args(monkeypatch, names):
    fast = profiled(matches, NUMBERS)
    monkeypatch.setattr(Pair, "__match_args__", names)
    before = exits(fast)
    assert_agrees(fast, NUMBERS)
    assert exits(fast) != before


@pytest.mark.parametrize("function", [managed, stars, vectors])
@pytest.mark.parametrize("numbers", [[3, 0, 2], [4], [1, "a"]])
def test_errors(function, numbers):
    assert_agrees(profiled(function, NUMBERS), numbers, is_exact=True)


@pytest.mark.parametrize("name", ["__enter__", "__exit__"])
def test_a_manager_that_loses_a_method(monkeypatch, name):
    fast = profiled(managed, NUMBERS)
    monkeypatch.delattr(Depth, name)
    assert isinstance(assert_agrees(fast, NUMBERS), TypeError)


def test_no_signal_handler_runs_between_enter_and_the_block():
    class Manager:
        __enter__ = staticmethod(int)
        exits = 0

        def __exit__(self, *_):
            Manager.exits += 1

    def run():
        with Manager():
            for _ in range(3):
                pass

    def outcome(function):
        before = Manager.exits
        with pytest.raises(KeyboardInterrupt):
            function()
        return Manager.exits - before

    fast = profiled(run)
    Manager.__enter__ = staticmethod(_thread.interrupt_main)
    assert outcome(fast) == outcome(run) == (sys.version_info < (3, 14))  # From then, one may.


def test_a_function_that_escapes_has_all_its_fields():
    def make(n):
        def inner(x: int, by=n, *, more=3) -> str:
            return x * by + more + n

        return inner

    def fields(count):
        made = [make(n) for n in range(count)][-1]
        return made.__defaults__, made.__kwdefaults__, made.__annotations__, made(2)

    assert profiled(fields, 20)(5) == ((4,), {"more": 3}, {"x": int, "return": str}, 15)


def test_a_cached_property_is_read_in_place():
    class Box:
        def __init__(self, n):
            self.n = n

        @functools.cached_property
        def double(self):
            return 2 * self.n

    boxes = [Box(1), Box(2)]

    def total(count):
        found = 0
        for _ in range(count):
            for box in boxes:
                found += box.double
        return found

    fast = with_settings(total, QUICK._replace(profiles_first=True))
    assert fast(300) == 1800  # The profile sees it computed.
    settle(fast, 300)
    assert generic_lines(fast) == "none"


def test_a_tuple_that_may_be_in_a_cycle_is_tracked():
    def pairs(count):
        slot = [None]
        for n in range(count):
            slot[0] = n, n + 1000  # It dies, and the next one takes its memory.
            slot[0] = (n, []), n
        return slot[0]

    made = profiled(pairs, 20)(20)
    assert gc.is_tracked(made) and gc.is_tracked(made[0])


def _replaced_at_all(items, limit):
    first = latest = items[0], items[1]
    for item in items:
        if item > limit:
            latest = first[0], first[1]
    return latest is not first


def _passed_on(count, *given):
    kept = given
    for index in range(count):
        print(end="")
        kept = (index, 2) if index > 5 else kept
    return kept is given


def compare_tuples(items):
    return [(_replaced_at_all(items, n), _passed_on(n, 7, 2)) for n in range(9)]


def test_a_tuple_in_two_variables_is_one_object():
    items = [1, 2, 3, 4]
    assert_agrees(compiled(compare_tuples), items)
    assert_exits_agree(compare_tuples, items, tracked=(items,))
    assert_agrees(profiled(compare_tuples, items), items)


class Link:
    def __init__(self):
        self.back = None


def cycles(count):
    found = []
    for n in range(count):
        in_list, in_dict, in_object = ([], n), ({}, n), (Link(), n)
        if n % 2:
            print(end="")
        in_list[0].append(in_list)
        in_dict[0][n] = in_dict
        in_object[0].back = in_object
        found += in_list, in_dict, in_object
    return found


def test_a_tuple_that_is_stored_in_its_own_item_stays_one_object():
    forced = profiled(lambda: len(cycles(4)), forces_exits=True)
    assert all(each == 12 for each in each_exit(forced))
    for fast in compiled(cycles), pyhook.accelerate(cycles, fallback=False):
        for _ in range(30):
            found = fast(40)
        assert all(each[0][0] is each for each in found[::3])
        assert all(each[0][each[1]] is each for each in found[1::3])
        assert all(each[0].back is each for each in found[2::3])


def route(events):
    found = []
    for event in events:
        match event:
            case {"kind": "move", "by": step}:
                found.append(step + 1)
            case {"kind": kind, 1: [first, _]}:
                found.append((kind, first))
            case {}:
                found.append(len(event))
    return found


def test_a_match_on_mappings():
    fast = assert_typed(route, [{"kind": "move", "by": 2}, {"kind": "a", 1: [3, 4]}, {"by": 1}])
    filling = collections.defaultdict(int, kind="move")
    for event in {}, {"kind": "move", "by": 0.5}, {"kind": 1, 1.0: "ab"}, filling, [], None:
        assert_agrees(fast, [event], is_exact=True)
