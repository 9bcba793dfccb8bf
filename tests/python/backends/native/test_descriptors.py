"""Descriptors that are written in Python are compiled into the steps that come to them."""

import enum
import functools
import types

import pytest
from native_checks import assert_agrees, assert_typed, exits, profiled

NUMBERS = [n * n % 23 for n in range(30)]


class Positive:
    def __get__(self, owner, cls=None):
        return owner.stored

    def __set__(self, owner, value):
        if value < 0:
            raise ValueError(value)
        owner.stored = value
        return "ignored"


class Lazy:
    def __get__(self, owner, cls=None):
        owner.double = 2 * owner.size
        return owner.double


class Bound:
    def __init__(self, function):
        self.function = function

    def __get__(self, owner, cls=None):
        return types.MethodType(self.function, owner)


class Item:
    size, double = Positive(), Lazy()

    def __init__(self, size):
        self.size = size

    @functools.cached_property
    def square(self):
        return self.size**2

    @Bound
    def plus(self, other):
        return self.size + other


def sizes(numbers):
    return [Item(each).size for each in numbers]


def doubles(numbers):
    items = list(map(Item, range(23)))
    return [items[each].double for each in numbers]


def squares(numbers):
    items = list(map(Item, range(23)))
    return [items[each].square for each in numbers]


class Side(str, enum.Enum):  # noqa: UP042
    LEFT, RIGHT = "l", "r"


class Level(enum.IntEnum):
    LOW, HIGH = 1, 2


def members(numbers):
    sides = [Side.LEFT if each % 2 else Side.RIGHT for each in numbers]
    return [(each.name, each.value, Level.HIGH.value) for each in sides]


def sums(numbers):
    return [Item(each).plus(1) for each in numbers]


@pytest.mark.parametrize("function", [sizes, squares, members])
def test_it_is_typed(function):
    assert_typed(function, NUMBERS)


def test_one_that_binds_a_method():
    assert_agrees(profiled(sums, NUMBERS), [1, 2.5])


def test_a_setter_may_raise():
    assert type(assert_agrees(profiled(sizes, NUMBERS), [1, -1])) is ValueError


@pytest.mark.parametrize(
    ("function", "owner", "name", "value"),
    [
        (sizes, Positive, "__set__", lambda _, owner, value: setattr(owner, "stored", -value)),
        (sizes, Item, "__setattr__", lambda owner, _, value: vars(owner).update(stored=7)),
        (doubles, Lazy, "__get__", lambda *_: "other"),
        (doubles, Lazy, "__set__", lambda *_: 1 / 0),
        (doubles, Lazy, "__delete__", lambda *_: None),
        (doubles, Item, "double", 5),
        (doubles, Item, "__getattribute__", lambda _, name: name),
    ],
)
def test_a_change_is_seen(function, owner, name, value, monkeypatch):
    fast = profiled(function, NUMBERS)
    before, counted = assert_agrees(fast, NUMBERS), exits(fast)
    monkeypatch.setattr(owner, name, value, raising=False)
    assert assert_agrees(fast, NUMBERS) != before
    assert exits(fast) != counted


def test_a_getters_attribute_error_names_the_attribute():
    def run(items):
        try:
            return [Item.__new__(Item).double if x < 0 else Item(x).double for x in items]
        except AttributeError as error:
            return error.name, type(error.obj)

    assert assert_agrees(profiled(run, NUMBERS), [1, -1]) == ("stored", Item)
