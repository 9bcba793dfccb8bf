"""Dicts, sets, lists, deques and heaps have typed forms, and each exit from them is right."""

import bisect
import functools
import heapq
import itertools
import operator
from collections import Counter, defaultdict, deque, namedtuple

import pytest
from native_checks import assert_agrees, assert_typed, generic_lines, profiled

Point = namedtuple("Point", "x y", defaults=[7])


class Node:
    """It hashes by identity, and a copy is the same object."""

    def __deepcopy__(self, _):
        return self


class Table(dict):
    pass


ONE, TWO = Node(), Node()
KEYS = [3, -1, 2**70, 2.5, "a", b"b", None, (1, ("c", ONE)), TWO, 3.0, frozenset([1])]
NUMBERS = [5, 1000, -1, 5, 2**61, 8]


def items_of_a_dict(keys):
    table = {"first": ONE, "second": 2}
    for key in keys:
        table[key] = table.get(key, ONE) if key in table else [key]
    del table["first"]
    return table, len(table), table.pop(3), table.pop(4, TWO), table.get(5), table.popitem()


def unboxed_keys(numbers):
    table, seen = {(5.0, 6): 1, True: 2}, {(8, 9), -1.0}
    for number in numbers:
        table[number, number + 1] = table.get((number, number + 1), 0) + number
        table.setdefault(number, []).append(ONE) if number != 1 else None
        if (number, number + 1) not in seen and number not in seen:
            seen.add((number, TWO))
    return table, list(seen)


def subclasses(numbers, given):
    groups, counts = defaultdict(list), Counter(numbers)
    for number in numbers:
        groups[number % 3].append(ONE)
        counts[number + 1] += 1
        given[number] = counts[0]
    return groups, counts, given, not given


def factories(numbers):
    table = defaultdict(lambda: defaultdict(lambda: 0.5))
    for number in numbers:
        table[number % 2][number in range(1, 8)] += 1.0
    return [dict(row) for row in table.values()]


def whole_dicts(numbers):
    table = {number: [ONE] for number in numbers}
    copy, pairs = table.copy(), dict(zip(numbers, numbers, strict=False))
    copy.update(pairs)
    pairs.clear()
    return copy, pairs, dict(table.items()), list(table.values()), 5 in table


def items_of_a_set(keys):
    found = {key for key in keys if key is not ONE}
    found.discard(4)
    found.remove(TWO)
    return list(found), found.pop(), len(found), 3 in found


def set_operators(numbers):
    one, other = set(numbers), frozenset([5, ONE, (8,)])
    made = [one | other, one & other, other - one, one ^ other, one.union(numbers), one.copy()]
    tests = one <= other, one > made[1], one == made[4], one.isdisjoint(other)
    return [list(each) for each in made[:1]], made, tests


def set_updates(numbers):
    found = {ONE, 8, *numbers}
    found -= {5}
    found ^= {TWO, 8}
    found &= {TWO, ONE, -1}
    found.update(range(3))
    order = list(found)
    found.clear()
    return order, found


def scans(table, found):
    seen = []
    for key, value in table.items():
        table[key] = ONE
        seen.append((key, value))
    for index, key in enumerate(found):
        seen.append((index, key))
    for pair in zip(table, table.values(), strict=False):
        seen.append(pair)
    return seen, next(iter(found)), next(iter(table), None)


def real_iterators(numbers, table):
    rest, seen = iter(numbers), []
    first = next(rest)
    for pair in zip(rest, rest, strict=False):
        seen.append(pair)
    keys = iter(table)
    for index, key in enumerate(keys):
        seen.append((key, index))
    return first, seen, next(rest, ONE), list(keys)


def tools(numbers):
    seen = list(itertools.islice(itertools.chain(numbers, (), [ONE]), 4, None))
    for pair in itertools.combinations(numbers[:3], 2):
        seen.append(pair)
    seen.extend(itertools.product(range(2), "a"))
    return seen


def searches(keys):
    keys.remove("a")
    del keys[0]
    del keys[1:3]
    keys.reverse()
    return TWO in keys, ONE not in keys, keys.index(None), keys.count(3), (1, 2) in [(1, 2), keys]


def add(first, second, third):
    return first, second + third


def joins(numbers, pair):
    made = [ONE, *pair]
    made += numbers
    made.extend(reversed(numbers))
    whole = tuple(made) + pair * 2
    numbers.clear()
    return whole[1:-1], add(ONE, *pair), pair < whole[1:], made == numbers, list(range(2))


def named_tuples(numbers):
    points = [Point(number) for number in numbers]
    return points[0].x + points[1].y, Point(y=ONE, x=2), points[0] == points[3], len(set(points))


def deques(numbers):
    queue, window, seen = deque(numbers), deque(maxlen=2), []
    queue.appendleft(ONE)
    queue.rotate(2)
    queue.extend([TWO])
    while len(queue) > 3:
        window.append(queue.popleft())
    for item in queue:
        seen.append(item)
    return seen, queue[-1], queue.pop(), window, 5 in queue, queue.clear()


def heap_of_lists(numbers):
    """Its entries end in something that has no order, as in `heapq.merge`."""
    heap = [[number // 2, index, len] for index, number in enumerate(numbers)]
    heapq.heapify(heap)
    heap[0][0] += 3
    heapq.heapreplace(heap, heap[0])
    heapq.heappush(heap, [2.5, -1, len])
    return [heapq.heappop(heap)[:2] for _ in numbers]


def heaps(numbers):
    heap = [(number, index, ONE) for index, number in enumerate(numbers)]
    heapq.heapify(heap)
    heapq.heappush(heap, (6, 9, TWO))
    taken = [heapq.heappushpop(heap, (7, 8, TWO)), heapq.heapreplace(heap, (9, 7, ONE))]
    while len(heap) > 3:
        taken.append(heapq.heappop(heap))
    return taken, heap


def orders(numbers, table):
    ordered = sorted(set(numbers), reverse=True)
    numbers.sort()
    bisect.insort(numbers, 7)
    places = bisect.bisect_left(numbers, 5), bisect.bisect(numbers, 5.0, 1)
    return (
        ordered,
        places,
        min(table),
        max(table.values()),
        sum(table.values()),
        sorted(table.items()),
    )


def twice(number):
    return 2 * number


def maps(numbers):
    text, total = "".join(map(str, numbers)), sum(map(twice, numbers))
    return text, total, list(map(lambda n: (n, ONE), numbers)), any(map(bool, numbers))  # noqa: C417


def keyed(pairs, table):
    ordered = sorted(table, key=table.get, reverse=True)
    pairs.sort(key=lambda pair: (-pair[0], len(pairs)))
    return ordered, max(pairs, key=operator.itemgetter(0)), min(table, key=len)


@functools.cache
def paths(rows, columns):
    return paths(rows - 1, columns) + paths(rows, columns - 1) if rows and columns else 1


def cached(size):
    return paths(size, size)


CASES = [
    (maps, NUMBERS[:3]),
    (keyed, [(1, ONE), (3, TWO), (1, TWO)], {"bb": 1, "a": 2, "c": 1}),
    (cached, 3),
    (items_of_a_dict, KEYS),
    (unboxed_keys, NUMBERS),
    (subclasses, NUMBERS[:3], Table()),
    (factories, NUMBERS),
    (whole_dicts, NUMBERS[:3]),
    (items_of_a_set, KEYS),
    (set_operators, NUMBERS),
    (set_updates, NUMBERS),
    (scans, {"a": 1, "b": 2}, {4, 1000}),
    (real_iterators, NUMBERS, {"a": 1, "b": 2}),
    (tools, NUMBERS),
    (searches, KEYS),
    (joins, NUMBERS, (1, 2)),
    (named_tuples, NUMBERS[:4]),
    (deques, NUMBERS),
    (heaps, NUMBERS),
    (heap_of_lists, NUMBERS),
    (orders, NUMBERS, {"b": 1.5, "a": 2.5}),
]


@pytest.mark.costly
@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0].__name__)
def test_containers_are_typed(case):
    assert_typed(*case, tracked=(ONE, TWO))


@pytest.mark.parametrize("keys", [range(200), range(7, 0, -1), "sorted", [0.5, -1, 2**70]])
@pytest.mark.parametrize("reverse", [False, True])
def test_pairs_with_different_keys_are_sorted_whatever_their_values(keys, reverse):
    def in_order(pairs, reverse):
        copy = list(pairs)
        copy.sort(reverse=reverse)
        return sorted(dict(pairs).items(), reverse=reverse), copy

    pairs = [(key, {"key": key}) for key in keys]
    fast = assert_typed(in_order, pairs, reverse)
    assert isinstance(assert_agrees(fast, [*pairs, (pairs[0][0], {})], reverse), TypeError)
    assert_agrees(fast, [(float("nan"), {}), *pairs], reverse)


def test_complex_keys():
    def run(cells, probe):
        table = dict.fromkeys(cells, 1)
        near = [table.get(each + step, 0) for each in cells for step in (1, 1j)]
        return near, list(set(cells)), probe in table, probe in cells, (probe,) == (cells[0],)

    fast, nan = assert_typed(run, [0j, 1 + 0j, 1j, -1 - 1j], 1j), complex("nan")
    for cells in [1, 2.0, 1 + 0j], [-1 + 0j, -1j, 0.5j, 1e9 + 0j, -1e300j], [-1000004 + 1j, -0.0]:
        for probe in 1, 1.0, -1, 0j, nan, "a":
            assert_agrees(fast, cells, probe, is_exact=True)
    assert fast([nan], nan) == run([nan], nan)


@pytest.mark.parametrize("order", [sorted, min, lambda xs: xs[0] < xs[1]])
def test_complex_numbers_have_no_order(order):
    for usual, odd in ([2, 1.5], [1j, 2j]), ([(2,), (1,)], [(1j,), (2,)]):
        assert type(assert_agrees(profiled(lambda xs: order(xs), usual), odd)) is TypeError


def test_replacing_the_fields_of_a_named_tuple(monkeypatch):
    class Backwards(Point):
        __slots__ = ()

        def __iter__(self):
            return reversed(self[:])

    def run(point, x):
        return point._replace(x=x), point._replace()

    fast = assert_typed(run, Point(1, 2), 3)
    assert_agrees(fast, Point("a", []), None, is_exact=True)
    assert fast(Backwards(1, 2), 3) == run(Backwards(1, 2), 3)
    assert_agrees(profiled(lambda point: point._replace(z=1), Point(1, 2)), Point(1, 2))
    monkeypatch.setattr(Point, "_make", classmethod(lambda cls, items: list(items)))
    assert fast(Point(1, 2), 3) == ([3, 2], [1, 2])


def test_a_deque_is_changed_in_the_middle():
    def run(queue, item, index):
        copied = queue.copy()
        queue[index] = queue.index(item), queue.count(item)
        queue.remove(item)
        del queue[index]
        return copied, copied.maxlen, queue

    fast = assert_typed(run, deque([4, 5, 6, 5, 7]), 5, -2)
    for queue in deque(), deque([5]), deque([5.0, "a", [], 5], 4), deque(range(200)), [1, 5, 2]:
        for index in 0, 1, -1, 130, -201, True, "a":
            assert_agrees(fast, queue, 5, index, is_exact=True)


@pytest.mark.parametrize("search", [bisect.bisect_left, bisect.bisect_right])
def test_bisecting_by_a_key(search):
    def run(items, wanted, low, high):
        asked = []

        def key(item):
            asked.append(item)
            return item // 2

        within = search(items, wanted, low, high, key=key)
        return within, search(range(len(items) * 9), wanted, key=key), asked

    fast = assert_typed(run, [0, 2, 4, 5, 9], 2, 1, 5)
    for items in [], [0, 2, 4, 5, 9], (1.5, 4, 4), [1, "a", 3], None:
        for bounds in (0, 3), (2, 1), (0, 9), (-1, 2), (0, -1), (0, -2), (0, None), (1, 2**62):
            for wanted in -1, 2, 2.5, float("nan"), None:
                assert_agrees(fast, items, wanted, *bounds, is_exact=True)


def test_a_tie_between_lists_in_a_heap_raises_as_in_the_interpreter():
    def push_all(ranks):
        heap = []
        for rank, other in zip(ranks, (len, abs, min), strict=False):
            heapq.heappush(heap, [rank, other])
        return [each[0] for each in heap]

    fast = profiled(push_all, [3, 2, 1])
    assert generic_lines(fast) == "none"
    assert_agrees(fast, [1, 1, 2])
    assert_agrees(fast, [1.0, float("nan"), 0])


class Tally:
    def __init__(self):
        self.total = 0


def test_a_defaultdicts_factory_may_be_a_class(monkeypatch):
    def run(numbers):
        tallies, pairs = defaultdict(Tally), defaultdict(Counter)
        for each in numbers:
            dict.__getitem__(tallies, each % 7).total += each
            pairs[each % 5][each % 3] += 1
        return [each.total for each in tallies.values()], pairs

    fast = assert_typed(run, list(range(20)))
    monkeypatch.setattr(Tally, "__init__", lambda self: setattr(self, "total", 100))
    assert assert_agrees(fast, [1])[0] == [101]


def test_a_slice_of_a_deque_or_a_zip_with_bytes_is_typed():
    def run(numbers):
        window, out = deque(maxlen=4), []
        for each in numbers:
            window.append(each)
            out.append(max(itertools.islice(window, 3)))
        return out, [x ^ y for x, y in zip(b"abc", itertools.cycle(window))]

    assert_typed(run, list(range(9, 0, -1)))
