"""Containers whose elements hash and compare in Python."""

import bisect
import enum
import heapq
import random
import sys
from dataclasses import dataclass, field
from typing import NamedTuple

import pytest
from native_checks import assert_agrees, assert_typed, exits, generic_lines, profiled


@dataclass(frozen=True, order=True)
class Point:
    x: int
    y: int


@dataclass(order=True)
class Event:
    time: float
    payload: object = field(compare=False, default=None)


class Colour(enum.Enum):
    RED = 1
    BLUE = 2


class Span(NamedTuple):
    start: int
    end: int

    def __hash__(self):
        return self.start

    def __eq__(self, other):
        return self.start == other.start


def keys(numbers):
    table, seen, total = {}, set(), 0
    for n in numbers:
        key = Point(n % 5, n % 3)
        table[key] = table.get(key, 0) + 1
        if key in seen:
            seen.discard(key)
            total += table.pop(key) + table.setdefault(Point(n, 9), n)
        else:
            seen.add(key)
    return table, list(seen), total


def heap(numbers):
    events, out = [], []
    for n in numbers:
        heapq.heappush(events, Event(n % 7 / 2, n))
        if n % 3 == 0:
            out.append(heapq.heappop(events).payload)
    return out, events


def in_order(numbers):
    points = []
    for n in numbers:
        bisect.insort(points, Point(n % 4, -n))
    events = [Event(float(n % 3), n) for n in numbers]
    events.sort(reverse=True)
    return points, events, points.index(Point(numbers[0] % 4, -numbers[0]))


def members(numbers):
    after, colour, total = {Colour.RED: Colour.BLUE, Colour.BLUE: Colour.RED}, Colour.RED, 0
    for n in numbers:
        colour = after[colour]
        total += n * (colour is Colour.RED)
    return total


@pytest.mark.parametrize("function", [keys, heap, in_order])
def test_is_typed(function):
    assert_typed(function, list(range(1, 25)), tracked=(Point, Event))


def test_members_of_an_enum_are_keys():
    fast = profiled(members, list(range(1, 200)))
    assert "after[colour]" not in generic_lines(fast)


@pytest.mark.costly
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("function", [keys, heap, in_order])
def test_any_numbers_agree(function, seed):
    draw, fast = random.Random(seed), profiled(function, list(range(1, 25)))
    for most in (5, 1000, 2**70):
        assert_agrees(fast, [draw.randrange(-most, most) for _ in range(60)], is_exact=True)


class Summed:
    def __init__(self, name, rank):
        self.name, self.rank = name, rank

    def __eq__(self, other):
        return self.name == other.name and self.rank == other.rank

    def __hash__(self):
        return hash(self.name) * 31 + hash((self.rank, self.name)) - hash(self.rank)


def hashes_past_a_word(count):
    items = {Summed("abcdefg"[n % 7], n % 5) for n in range(count)}
    return [(each.name, each.rank, hash(each)) for each in items]


def test_a_hash_may_be_worked_out_past_64_bits():
    assert_typed(hashes_past_a_word, 60)


class Term:
    def __init__(self, name, *parts):
        self.name, self.parts = name, parts

    def __eq__(self, other):
        return isinstance(other, Term) and self.name == other.name and self.parts == other.parts

    def __hash__(self):
        return hash(self.name) ^ hash(self.parts)


def _term(number):
    return Term("fg"[number % 2], *map(_term, range(number % 4))) if number else Term("x")


def terms_as_keys(terms):
    counts = {}
    for term in terms:
        counts[term] = counts.get(term, 0) + 1
    pairs = [{one, other} for one in terms[:4] for other in terms[4:8]]
    found = [{terms[index], terms[-1]} in pairs for index in range(6)]
    found += [frozenset(each) in {frozenset(pairs[1])} for each in pairs]
    found += [Term(*[term.name, *term.parts]) in counts.copy() for term in terms]
    return list(counts.values()), found, hash((terms[3], 1))


def test_the_methods_may_lead_to_themselves():
    terms = [_term(n) for n in range(14)]
    fast = assert_typed(lambda: terms_as_keys(terms))
    for _ in range(sys.getrecursionlimit()):
        terms[0] = Term("f", terms[0])
    with pytest.raises(RecursionError):
        fast()


class Graded:
    def __init__(self, grade):
        self.grade = grade

    def __eq__(self, other):
        return self.grade == other.grade

    def __lt__(self, other):
        return max(other.grade - self.grade, 0)


def test_an_order_of_tuples_is_what_their_items_give():
    rows = [(0, Graded(grade)) for grade in (1, 4, 4, 2)]
    assert_typed(lambda: [1 if one < other else 0 for one in rows for other in rows])
    fast = profiled(lambda: [one < other for one in rows for other in rows])
    assert fast()[1] == 3


def gather(items):
    found, table = set(), {}
    for item in items:
        found.add(item)
        table[item] = len(table)
    return list(found), table


@pytest.mark.parametrize(
    "others",
    [
        [Point(-1, 0), Point(-2, 0), Point(-2, 0), Point(-1, 0)],  # The hashes are the same.
        [Point(1, 1), Point(1.0, 1), Point("a", 1), (1, 1), None],
        [Point(1, 1), Point([], 1)],
    ],
)
def test_what_the_methods_were_not_compiled_for(others):
    fast = profiled(gather, [Point(n % 9, 1) for n in range(40)])
    assert generic_lines(fast) == "none"
    before = exits(fast)
    assert_agrees(fast, others, is_exact=True)
    assert exits(fast) != before


def test_a_named_tuple_with_methods_of_its_own():
    fast = profiled(gather, [Span(n % 9, n) for n in range(40)])
    assert generic_lines(fast) == "none"


def test_a_method_that_is_replaced_is_seen(monkeypatch):
    points = [Point(n % 9, n % 2) for n in range(40)]
    fast = profiled(gather, points)
    assert generic_lines(fast) == "none" and len(fast(points)[0]) == 18
    monkeypatch.setattr(Point, "__hash__", lambda self: self.y)
    monkeypatch.setattr(Point, "__eq__", lambda self, other: self.y == other.y)
    assert len(fast(points)[0]) == 2


def test_a_method_with_an_effect_runs_as_often_as_in_the_interpreter():
    class Counted:
        def __init__(self, n):
            self.n, self.hashes = n, 0

        def __hash__(self):
            self.hashes += 1
            return self.n

    def count(size):
        items = [Counted(n) for n in range(size)]
        gather(items + items)
        return [each.hashes for each in items]

    assert profiled(count, 20)(20) == [4] * 20


def test_a_key_that_changes_is_hashed_again():
    class Cell:
        def __init__(self):
            self.n = 0

        def __hash__(self):
            return self.n

    def lost(turns):
        cell = Cell()
        held, found = set(), 0
        held.add(cell)
        for turn in range(turns):
            cell.n = 64 * (turn % 2)
            found += cell in held
        return found

    fast = profiled(lost, 30)
    assert fast(30) == 15 and generic_lines(fast) == "none"
