"""The truth of instances, and of values whose class varies."""

import re

import pytest
from native_checks import assert_agrees, assert_typed, compiled, profiled


class Sized:
    def __init__(self, size):
        self.size = size

    def __len__(self):
        return self.size

    def __eq__(self, other):
        return self.size == other.size


class Decided(Sized):
    def __bool__(self):
        return self.size


class Items(list):
    pass


def count(values):
    total = 0
    for value in values:
        if value:
            total += 1
    return total


@pytest.mark.parametrize(
    "values",
    [
        [None, Sized(0), Sized(2)],
        [Decided(True), Decided(False)],
        [None, [], Items([1]), "", {1: 2}, count],
    ],
    ids=["length", "bool", "builtins"],
)
def test_truth_is_typed(values):
    assert_typed(count, values * 3, tracked=(Sized, count))


@pytest.mark.parametrize("odd", [Sized(-1), Sized(0.5), Sized(2**70), Sized(True), Decided(1)])
def test_an_odd_answer_has_the_interpreters_outcome(odd):
    for usual in ([Sized(1), Decided(True)], [[], None]):
        assert_agrees(profiled(count, usual * 9), [*usual, odd])


def test_an_optional_parameter_of_a_helper_is_not_read_before_its_test():
    def pick(value, depth):
        total = 0
        for _ in range(depth):
            if value:
                total += 1
        return total + (pick(0.5 if depth % 2 else "ab", depth - 1) if depth else 0)

    assert_agrees(compiled(pick), "abc", 6)


def test_bool_of_a_match_or_none():
    def matched(found):
        return [bool(each) for each in found]

    fast = assert_typed(matched, [re.match("a", "a"), None, "", "a", 0, [1], {}, 0.5] * 4)
    assert_agrees(fast, [type("Never", (int,), {"__bool__": lambda _: False})(1)])
