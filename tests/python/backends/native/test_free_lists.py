"""An object that is made from a dead one's memory shows nothing of that."""

import gc
import sys
import weakref

import pytest
from native_checks import assert_agrees, assert_typed, profiled


class Plain:
    def __init__(self, flag, value):
        if flag:
            self.first, self.second = value, [value]
        else:
            self.second = value
            self.third = (value, self.second)


class Slotted:
    __slots__ = ("__weakref__", "first", "second", "third")
    __init__ = Plain.__init__


def fields_of(made):
    names = vars(made) if type(made) is Plain else Slotted.__slots__[1:]
    return [(name, getattr(made, name, "unset")) for name in names]


def churn(cls, count):
    kept = []
    for i in range(count):
        kept.append(cls(i % 3 == 0, i * 1000))
        if i % 4:
            kept.pop(0)
    return kept


@pytest.mark.parametrize("cls", [Plain, Slotted])
def test_an_instance_has_only_its_own_attributes_in_its_own_order(cls):
    fast = profiled(lambda count: len(churn(cls, count)), 40)
    assert fast(40) == 10
    fast = profiled(lambda: [fields_of(each) for each in churn(cls, 40)])
    assert fast() == fast.__wrapped__()


@pytest.mark.parametrize("cls", [Plain, Slotted])
def test_an_instance_dies_on_time_and_is_seen_by_the_collector(cls):
    def empty(items):
        while items:
            items.pop()

    fast, events = profiled(empty, [cls(1, i) for i in range(50)]), []
    watched = [cls(1, 0), cls(0, cls(1, 0))]
    watches = [weakref.ref(each, events.append) for each in (watched[0], watched[1].second)]
    count = sys.getrefcount(cls)
    fast(watched + [cls(1, i) for i in range(50)])
    fast(watched)
    assert events == watches[::-1] and sys.getrefcount(cls) == count - 3
    make = profiled(lambda: len([cls(1, i) for i in range(9)]) and [cls(0, 5)][0].second)
    assert make() == 5
    looped = profiled(lambda: [gc.is_tracked(each) for each in churn(cls, 20)])
    assert all(looped())


def test_dead_instances_keep_no_class_alive():
    def empty(items):
        while items:
            items.pop()

    fast, classes = profiled(empty, [Plain(1, i) for i in range(50)]), []
    for number in range(200):  # These take turns in the few places for classes.
        body = {"__init__": Plain.__init__} | (
            {"__slots__": Slotted.__slots__} if number % 2 else {}
        )
        cls = type("Brief", (), body)
        classes.append(weakref.ref(cls))
        fast([cls(i % 2, i) for i in range(5)])
    del cls
    gc.collect()
    assert not any(each() for each in classes)


def test_a_finaliser_that_a_class_gets_later_runs():
    class Late:
        pass

    def empty(items):
        while items:
            items.pop()

    fast, events = profiled(empty, [Late() for _ in range(50)]), []
    Late.__del__ = lambda _: events.append("gone")
    fast([Late(), Late()])
    assert events == ["gone", "gone"]


def test_strings_have_their_own_hashes():
    def count(text):
        seen = {}
        for i in range(len(text)):
            for size in range(2, 26):
                part = text[i : i + size]
                seen[part] = seen.get(part, 0) + 1
                seen[part + "!"] = part + "?" in seen
        return seen

    assert_typed(count, "abracadabra, abracadabra and abra")


def test_lists_have_the_room_that_the_interpreter_gives():
    def grow(count):
        made = []
        for i in range(count):
            row = [i] * (i % 10)
            for j in range(i % 7):
                row.append(j)
            made.append(row)
            if i % 3:
                made.pop()
        return made

    fast = assert_typed(grow, 80)
    assert list(map(sys.getsizeof, fast(80))) == list(map(sys.getsizeof, grow(80)))


def test_an_int_is_changed_in_place_only_if_nothing_else_has_it():
    def count(totals, node):
        kept = []
        for i in range(20):
            if i % 5 == 0:
                kept.append(totals[0])
                kept.append(node["n"])
            before = totals[0]
            totals[0] += 1000 * i - 2**29 * (i % 3) + 2**31 * (i % 2)
            node["n"] -= 300
            if i % 7 == 0:
                kept.append(before)
        return kept

    assert_typed(count, [1000], {"n": 2000})


def records(seed):
    made, tables = [], [{}] * 3
    for i in range(60):
        seed = (seed * 1103515245 + 12345) % 2**31
        kind, key = seed >> 8 & 7, seed >> 12 & 7
        table = {"a": i, "b": [i]} if kind == 0 else {key: i} if kind == 1 else {}
        for extra in range(kind - 2):
            table[str(key + extra) if seed & 1 << 20 else key + extra] = i
        table.pop("a", None)
        tables[i % 3] = table
        made.append((list(table.items()), "a" in table, 1 in table))
    return made, tables


def test_a_dict_has_only_its_own_items():
    def look(function, seed):
        made, tables = function(seed)
        return made, [(each, sys.getsizeof(each), gc.is_tracked(each)) for each in tables]

    fast = assert_typed(records, 1)
    for seed in range(60):
        assert look(fast, seed) == look(records, seed)


def test_long_runs_of_one_item_are_counted_rightly():
    marks = [object(), object()]

    def run(size):
        row = [marks[0]] * size + [marks[1]] * size + [[]] * size
        row[size // 2] = marks[1]
        return len(row[1:]) + len(row[size:][:-1])

    fast = assert_typed(run, 50, tracked=marks)
    before = list(map(sys.getrefcount, marks))
    for size in range(8, 90):
        assert_agrees(fast, size)
    assert list(map(sys.getrefcount, marks)) == before
