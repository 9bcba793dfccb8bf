"""Sites that see many classes, dict entries that change in place, and flat profiles."""

import binascii
import collections
import enum
import gc
import math
import random
import weakref

import pytest
from native_checks import (
    QUICK,
    assert_agrees,
    assert_stays_compiled,
    assert_typed,
    profiled,
    steps,
    with_settings,
)

KINDS = [type(f"Kind{place}", (), {"size": place}) for place in range(9)]
THINGS = [each() for each in KINDS] * 3
Pair = collections.namedtuple("Pair", "left right")


class Row(list):
    pass


def sizes():
    total = 0
    for each in THINGS:
        total += each.size + len(each.__class__.__name__) + len(type(each).__mro__)
    return total


def count_kinds(kinds):
    total = 0
    for thing in THINGS:
        for kind in kinds:
            total += isinstance(thing, kind)
    return total


def count_equal(values):
    total = 0
    for one in values:
        for other in values:
            total += (one == other) + 2 * (one != other)
    return total


def count_labels(labels):
    total = 0
    for key in range(40):
        total += labels.get(key) == 1
    return total


def count_in_range(cells):
    total = 0
    for cell in cells:
        total += (cell in range(1, 5)) + 2 * (cell not in range(3))
    return total


def with_rarer_builtins(x):
    total = 0
    for n in range(1, 30):
        total += math.remainder(n, x) + math.ulp(x) + math.nextafter(x, n)
        total += (x * n).as_integer_ratio()[1] + len(binascii.unhexlify(binascii.hexlify(b"ab")))
    return total


def through_bound_methods(table, members):
    has, get, is_member, total = table.__contains__, table.__getitem__, members.__contains__, 0
    for key in range(40):
        total += (get(key) if has(key) else 0) + is_member(key)
    return total


def copy_rows(row):
    total = 0
    for end in range(30):
        total += len(row[:end]) + row[end % 2 == 0] + Pair._make(row[:2]).right
    return total


def spread(weights, keys):
    for key in keys:
        earlier = weights[key]
        weights[key] += 0.5
        weights[keys[0]] += earlier
    return weights


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (sizes, []),
        (count_kinds, [KINDS]),
        (count_equal, [[1, 1.0, True, None, "a", b"a", (1,), [1], frozenset([1]), int]]),
        (count_labels, [{1: 1, 2: 2, 5: 1}]),
        (count_in_range, [[None, 1, 7, 4] * 9]),
        (with_rarer_builtins, [2.5]),
        (through_bound_methods, [{1: 2, 3: 4}, {3, 5}]),
        (copy_rows, [Row([1, 2, 3])]),
        (spread, [{(0, 1): 0.5, (1, 0): 1.5}, [(0, 1), (1, 0)] * 20]),
    ],
)
def test_typed(function, arguments):
    assert_typed(function, *arguments)


def test_an_attribute_of_any_class_may_become_computed(monkeypatch):
    fast = profiled(sizes)
    monkeypatch.setattr(KINDS[3], "size", property(lambda _: 100))
    KINDS[4].__name__ += "x"
    assert_agrees(fast)
    monkeypatch.setattr(KINDS[3], "__getattribute__", lambda _, name: 7 if name == "size" else int)
    assert_agrees(fast)


def test_a_class_that_is_known_late_may_have_its_own_test():
    class Everything(type):
        def __instancecheck__(cls, _):
            return True

    fast = profiled(count_kinds, KINDS)
    for kinds in [Everything("Any", (), {})], [(KINDS[0], (KINDS[1],))], [KINDS[2] | None], [3]:
        assert_agrees(fast, kinds)


class Contrary(int):
    def __ne__(self, other):
        return True


def test_equality_of_any_class_knows_nans_and_overrides():
    fast = profiled(count_equal, [1, 1.0, True, None, "a", b"a", (1,), [1], frozenset([1]), int])
    for values in [math.nan, None], [(math.nan,), "a"], [Contrary(1), 1], [1j, bytearray(), b""]:
        assert fast(values) == count_equal(values)


def test_bytes_are_equal_by_all_their_contents():
    values = [
        b"",
        b"a",
        b"a\0b",
        b"a\0c",
        b"a\0",
        bytes([97, 0, 98]),
        "a",
        (b"ab",),
        (bytes([97, 98]),),
    ]
    fast = profiled(count_equal, values)
    assert fast(values) == count_equal(values)


def test_a_float_in_a_dict_is_not_changed_for_its_other_holders():
    keys = [(0, 1), (1, 0)] * 20
    fast = profiled(spread, dict.fromkeys(keys, 0.5), keys)
    shared = float("2.5")
    first, second = dict.fromkeys(keys, shared), dict.fromkeys(keys, shared)
    assert fast(first, keys) == spread(second, keys)
    assert repr(shared) == "2.5"


@pytest.mark.parametrize("key", [0, 1], ids=["present", "new"])
def test_a_dict_that_comes_to_hold_a_cycle_is_collected(key):
    def link(table, key, value):
        for _ in range(40):
            table[key] = value

    fast = profiled(link, {0: 1}, key, [])
    table, witness = {0: 1}, KINDS[0]()
    fast(table, key, [table, witness])
    alive = weakref.ref(witness)
    del table, witness
    gc.collect()
    assert alive() is None


def test_a_global_comes_to_hide_a_builtin(monkeypatch):
    fast = profiled(sizes)
    monkeypatch.setitem(globals(), "len", lambda _: 1000)
    assert_agrees(fast)


class Rank:
    def __init__(self, value):
        self.value = value

    def __lt__(self, other):
        room.add(stack_room())
        return self.value < other.value


room = set()


def stack_room(depth=0):
    """It counts hidden frames too."""
    try:
        return stack_room(depth + 1)
    except RecursionError:
        return depth


def test_a_sort_by_keys_that_python_compares_does_not_nest():
    fast = profiled(lambda rows: [sorted(row, key=Rank) for row in rows], [[1]] * 30)
    for _ in range(30):
        fast([[1]] * 30)
    room.clear()
    assert fast([[2, 1]]) == [[1, 2]]
    assert min(room) > stack_room() - 20


def test_a_flat_profile_is_compiled_within_about_a_warm_up_for_each_function():
    space = {}
    for place in range(12):
        exec(f"def part{place}(n): return n * {place} + n % 7 - (n >> 1)", space)
    parts = [space[f"part{place}"] for place in range(12)]

    def run(n):
        for _ in range(20):
            for part in parts:
                n = part(n) % 1000
        return n

    fast = with_settings(run, QUICK._replace(profiles_first=True))
    assert_stays_compiled(fast, 3)
    assert steps(fast) < 2 * len(parts) * QUICK.warm_up


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


def test_an_int_subclass_acts_as_an_int_until_it_has_methods_of_its_own(monkeypatch):
    class Count(int):
        pass

    def f(level, count, items):
        items[level] = count
        return level + 0.5, 2 * count, count - level, level < count, 1 == level, items[level]  # noqa: SIM300

    fast = assert_typed(f, Level.LOW, Count(7), [0, 0, 0])
    for level, count in (Level.HIGH, Count(-3)), (Level.LOW, Count(2**70)), (1, 2):
        assert_agrees(fast, level, count, [0, 0], is_exact=True)
    monkeypatch.setattr(Count, "__rmul__", lambda *_: "own", raising=False)
    monkeypatch.setattr(Count, "__gt__", lambda *_: "too", raising=False)
    assert assert_agrees(fast, Level.LOW, Count(7), [0, 0])[1] == "own"


@pytest.mark.parametrize("use", ["x / y", "x / y.real", "x.conjugate() / 3"])
def test_complex_numbers_are_divided_to_the_last_bit(use):
    fast, chance = assert_typed(eval(f"lambda x, y: {use}"), 1 + 2j, 3 - 1j), random.Random(1)
    special = [0.0, -0.0, 1.0, -1.0, 1e308, 5e-324, math.inf, math.nan]
    for _ in range(400):
        parts = [chance.choice([*special, *[chance.uniform(-9, 9)] * 12]) for _ in range(4)]
        assert_agrees(fast, complex(*parts[:2]), complex(*parts[2:]), is_exact=True)


class _Dual:
    def __init__(self, data):
        self.data = data

    def __mul__(self, other):
        other = other if isinstance(other, _Dual) else _Dual(other)
        made = _Dual(self.data * other.data)
        made.factor = lambda: other.data
        return made


def coerced(count):
    factors, product = [2, _Dual(3), 1, _Dual(1)], _Dual(1)
    for index in range(count):
        product = product * factors[index % 4]
    return product.data, product.factor()


def test_an_option_that_lacks_the_attribute_is_left_to_an_exit():
    assert_typed(coerced, 12)
