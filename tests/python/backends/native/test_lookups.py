"""Lookups that remember where they last found a name, and those of an unboxed character."""

import math
import random
import types

import pytest
from native_checks import assert_agrees, assert_typed, profiled

from pyhook.compiler import MISSING

WIDE = "\u0416"


def by_character(text, table, letters):
    found = [table[each] for each in text if each in table]
    return found, [table.get(each, 0) for each in text], [each in letters for each in text]


def test_characters_of_any_width_are_keys():
    table = {"a": 1, "é": 2, WIDE: 3, "ab": 4}
    fast = assert_typed(by_character, f"abé{WIDE}\U0001f600", table, set(table))

    class Same(str):
        __hash__ = str.__hash__

        def __eq__(self, other):
            return other == "b"

    for key in Same("a"), Same("b"), "ab"[1:], "B".lower(), hash("a"):
        assert_agrees(fast, "abé", {key: 5}, frozenset([key]), is_exact=True)


def by_name(records):
    return [(each["x"], each.get("y"), "z" in each and each["z"]) for each in records]


def test_a_constant_key_is_found_wherever_it_lies():
    fast, rng = (
        assert_typed(by_name, [{"x": 1, "y": 2, "z": 3}, {"x": 4, "y": 5}]),
        random.Random(1),
    )
    names = ["x", "y", "z", "w", *map(str, range(20))]
    for _ in range(300):
        keys = rng.sample(names, rng.choice([1, 3, 24])) + [0] * (rng.random() < 0.1)
        record = {key: rng.randrange(9) for key in keys}
        record.pop(rng.choice(keys))
        split = vars(types.SimpleNamespace(**{str(key): 1 for key in keys}))
        assert_agrees(fast, [{"x": 0, "y": 1, "z": 2}, record, split], is_exact=True)


def test_a_dict_may_hold_the_compilers_own_mark_for_nothing():
    def look(table, owner):
        return "k" in table, table["k"] is table.get("k", 0), hasattr(owner, "k")

    fast = profiled(look, {"k": [1]}, types.SimpleNamespace(k=[1]))
    assert fast({"k": MISSING}, types.SimpleNamespace(k=MISSING)) == (True, True, True)


@pytest.mark.parametrize("first", [2**30, -(2**45), 2**60 - 2, 2**61 - 3])
def test_keys_of_several_digits(first):
    def count(table, first):
        return [table.get(key, -1) for key in range(first, first + 5)]

    table = {first + 1: 1, float(first): 2, first + 2 + (2**61 - 1): 3, 0: 4}
    assert_agrees(profiled(count, table, first), table, first, is_exact=True)


def make_class():
    class Record:
        shared = 1

        def __init__(self, count):
            for index in range(count):
                setattr(self, f"field{index}", index)
            self.size = count

        def weight(self):
            return 2

    return Record


def use(records):
    for each in records:
        each.size += 1
    return [(each.size, each.shared, each.weight()) for each in records]


CHANGES = {
    "an attribute hides a method": lambda cls, x: setattr(x, "weight", lambda: 7),
    "an attribute hides the class's": lambda cls, x: setattr(x, "shared", 7),
    "a property hides an attribute": lambda cls, x: setattr(
        cls, "size", property(lambda _: 7, lambda *_: None)
    ),
    "a hook takes stores": lambda cls, x: setattr(cls, "__setattr__", lambda *_: None),
    "a hook takes loads": lambda cls, x: setattr(
        cls, "__getattribute__", lambda self, name: 7 if name != "weight" else int
    ),
    "the dict is replaced": lambda cls, x: setattr(x, "__dict__", {"shared": 8, "size": 7}),
    "the dict gains another kind of key": lambda cls, x: vars(x).update({1: 2, "weight": int}),
    "the attribute moves": lambda cls, x: vars(x).update(other=0, size=vars(x).pop("size") + 5),
    "the method is replaced": lambda cls, x: setattr(cls, "weight", lambda _: 7),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("counts", [(50, 50), (2, 50)])
def test_objects_with_dicts_of_their_own(change, counts):
    results = []
    for is_compiled in False, True:
        cls = make_class()
        cls.__eq__ = lambda *_: True
        function = assert_typed(use, list(map(cls, counts))) if is_compiled else use
        records = list(map(cls, counts))
        before = function(records)
        CHANGES[change](cls, records[-1])
        results.append((before, function(records), function(records)))
    assert results[0] == results[1]
    assert results[0][1] != [(size + 1, *rest) for size, *rest in results[0][0]]


def set_each(owner, names, value):
    for name in names:
        setattr(owner, name, value)
    return owner.size, owner.weight()


def test_a_store_under_a_name_that_is_computed():
    cls = make_class()
    cls.__eq__, cls.fixed = (lambda *_: True), property(lambda _: 1)
    fast = assert_typed(set_each, cls(2), ["size", "field0"], 5)
    for names in ["weight"], ["new"], ["si" + "zE".lower()], ["fixed"], ["__class__"], [1]:
        for count in 2, 50:
            assert_agrees(fast, cls(count), names, int)


def test_a_nan_that_the_profile_has_seen_takes_no_exit():
    def measure(wanted, n):
        for i in range(n):
            first = second = math.nan
            if wanted & 1:
                first = i * 0.5
            if wanted & 2:
                second = i * 0.25
            made = [first, second]
        return made.count(math.nan)

    fast = assert_typed(measure, 1, 20)
    assert [fast(wanted, 20) for wanted in range(4)] == [2, 1, 1, 0]


def test_asking_for_a_slot_that_may_be_empty():
    class Node:
        __slots__ = ("cached",)

    def ask(n):
        nodes = [Node() for _ in range(n)]
        for each in nodes[::2]:
            each.cached = n
        return [(hasattr(each, "cached"), getattr(each, "cached", None)) for each in nodes]

    assert_typed(ask, 4)
    fast = profiled(ask, 4)
    Node.__getattr__ = lambda self, name: name
    assert assert_agrees(fast, 2) == [(True, 2), (True, "cached")]


def test_setattr_interns_a_name_that_was_put_together():
    class Options:
        def __init__(self):
            self.size0 = self.size1 = 0

    def fill(count):
        options = kept[0]
        for each in range(count):
            setattr(options, "size" + str(each % 2), each)
        return options.size0, options.size1

    kept = [Options()]
    assert_typed(fill, 20)
