"""Builtins that are reached by an unusual way: by a special method's name, or through a class."""

import collections
import datetime
import functools
import math
import threading

import pytest
from native_checks import assert_agrees, assert_typed, profiled


class Table(dict):
    def __len__(self):
        return dict.__len__(self) + 1

    def __iter__(self):
        return iter(["hidden"])


class Text(str):
    pass


class Blind(str):
    def __contains__(self, part):
        return False


def backwards(table):
    return [[x for x in reversed(each)] for each in (table.keys(),)], [  # noqa: C416
        *reversed(table.values()),
        *reversed(table.items()),
        *reversed(table),
    ]


def kept_iterators(table, marks):
    stack = []
    stack.append(iter(table))
    stack.append(table.values().__iter__())
    stack.append(marks.__iter__())
    return [list(each) for each in stack]


def scaled(factor, item):
    return factor * item


ODD_TABLES = {}, Table(a=1), collections.OrderedDict(b=2, a=1), [1], None
CASES = {
    "__len__": (lambda x: x.__len__() + x.keys().__len__(), {1: 2}, ODD_TABLES),
    "a base's __len__": (lambda x: dict.__len__(x) * len(x), Table(a=1), ODD_TABLES),
    "a base's __iter__": (lambda x: [k for k in dict.__iter__(x)], Table(a=1), ODD_TABLES),  # noqa: C416
    "__hash__": (lambda x: x.__hash__() ^ (x * 2).__hash__(), 2.5, [1, -1, math.inf, "a", []]),
    "reversed": (backwards, {1: 2, 3: 4}, ODD_TABLES),
    "iterators in a list": (lambda x: kept_iterators(x, {4}), {1: 2, 3: 4}, ODD_TABLES),
    "in a subclass of str": (lambda x: "b" in x and "cd" not in x, Text("abc"), [Blind("b"), 1]),
    "equal dicts": (
        lambda x: (x == {1: [2], "a": {}}, x != {1: [3], "a": {}}),
        {"a": {}, 1: [2]},
        [{1: [2], "b": {}}, {1.0: [2.0], "a": Table()}, {1: math.nan, "a": 1}, *ODD_TABLES],
    ),
    "class methods of dates": (
        lambda x: datetime.datetime.combine(datetime.date.fromordinal(x), datetime.time(1)),
        700_000,
        [0, 10**9, 1.5, None],
    ),
    "a map that is kept": (lambda x: max(map(abs, x), default=0), [1, -3], [[], ["a"], None]),
    "partial": (lambda x: functools.partial(scaled, 2)(x), 3, [1.5, "a", None]),
    "object": (lambda x: type(object()) is object and x, 1, [0]),
    "get_ident": (lambda x: threading.get_ident() + x, 1, [None]),
}


@pytest.mark.parametrize("name", CASES)
def test_each_is_typed_and_agrees(name):
    function, usual, others = CASES[name]
    fast = assert_typed(function, usual)
    for each in others:
        assert_agrees(fast, each, is_exact=True)


def test_a_dict_that_holds_itself_compares_as_in_the_interpreter():
    def run(count):
        one, other = {}, {}
        one[0], other[0] = (one, other) if count else (1, 1)
        return one == other

    assert type(assert_agrees(profiled(run, 0), 1)) is RecursionError


def test_a_reversed_dict_that_changes_raises():
    def run(table, last):
        for key in reversed(table):
            if key == last:
                table[-1] = 0

    assert type(assert_agrees(profiled(run, dict.fromkeys(range(9)), 99), {1: 1, 2: 2}, 2)) is (
        RuntimeError
    )


def test_a_counter_on_a_class():
    class Node:
        count = 0

        def __init__(self):
            Node.count += 1
            self.number = self.count

    def run(times):
        Node.count = 0
        return [Node().number for _ in range(times)], Node.count

    fast = assert_typed(run, 20)
    freed = []
    Node.count = type("Noisy", (), {"__del__": lambda _: freed.append(Node.count)})()
    assert fast(2) == ([1, 2], 2) and len(freed) == 1


def test_a_metaclass_has_its_say_in_a_store():
    class Meta(type):
        pass

    class Counted(metaclass=Meta):
        count = 0

    def run(times):
        Counted.count = 0
        for _ in range(times):
            Counted.count += 1
        return Counted.count

    fast = assert_typed(run, 20)
    Meta.__setattr__ = lambda cls, name, value: type.__setattr__(cls, name, 2 * value)
    assert fast(3) == 14


def test_a_site_that_sees_several_classes_finds_the_methods_of_each():
    class Base:
        size = 1

        @classmethod
        def make(cls, item):
            return cls.size * item

    class Double(Base):
        size = 2

    class Negative(Base):
        @classmethod
        def make(cls, item):
            return -item

    def run(count):
        return [[Base, Double, Negative][index % 3].make(index) for index in range(count)]

    fast = assert_typed(run, 12)
    Double.make = classmethod(lambda cls, item: 0)
    assert assert_agrees(fast, 12)[1] == 0
