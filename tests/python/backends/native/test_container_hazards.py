"""Compiled code on containers meets keys that run Python, finalisers, and changes in a loop."""

import bisect
import functools
import heapq
import random
import sys
from collections import OrderedDict, defaultdict, deque
from itertools import chain, islice

import pytest
from native_checks import assert_agrees, generic_lines, profiled

log = []
LIMIT = 1


class Rival:
    """It has the hash of its number, and tells of each comparison."""

    def __init__(self, number):
        self.number = number

    def __hash__(self):
        return hash(self.number)

    def __eq__(self, other):
        log.append(("eq", self.number, caller()))
        return self.number == getattr(other, "number", other) != 1

    def __lt__(self, other):
        log.append(("lt", self.number, caller()))
        return self.number < getattr(other, "number", other)

    def __gt__(self, other):
        return not self < other

    def __repr__(self):
        return f"Rival({self.number})"


class Mortal:
    def __init__(self, name):
        self.name = name

    def __del__(self):
        log.append((self.name, caller()))


def caller():
    """Typed code has no frame, so this shows Python that it has run by mistake."""
    return sys._getframe(2).f_code.co_name


def logged(function, make):
    log.clear()
    try:
        result = repr(function(*make()))
    except Exception as error:
        result = repr(error)
    return result, log[:]


def assert_same_story(function, warm, *makers):
    fast = profiled(function, *warm)
    assert generic_lines(fast) == "none"
    for make in makers:
        assert logged(fast, make) == logged(function, make)


def look_up(table, found, items, key):
    table[key] = table.get(key, 0) + 1
    found.add(key)
    heapq.heappush(items, key)
    seen = key in items, sorted(items), min(found), bisect.bisect(items, key), set(items) & found
    return seen, heapq.heappop(items), table.pop(key), {key} <= found, found - {key}


@pytest.mark.parametrize("key", [1, 2, Rival(1), Rival(2), []], ids=repr)
def test_python_compares_the_keys_that_need_it(key):
    def makers():
        for place in range(3):
            odd = [Rival(1), Rival(2), *range(3, 30)]
            parts = [odd if place == each else [4] for each in range(3)]
            yield lambda parts=parts: (dict.fromkeys(parts[0], 1), {*parts[1]}, parts[2][:], key)

    assert_same_story(look_up, ({4: 1}, {4}, [4], 2), *makers())


def let_go(table, found, items, queue, key):
    table[0] = None
    log.append("stored")
    del table[1]
    log.append("deleted")
    table.update({2: None})
    log.append("updated")
    table.clear()
    found &= {key}
    log.append("cleared")
    del items[1:3]
    items.clear()
    queue.append(key)
    log.append("appended")
    queue.clear()
    log.append("done")


def test_finalisers_run_in_order_and_on_time():
    def arguments(make):
        table, found = {n: make(f"value {n}") for n in range(5)}, {make("member")}
        items, queue = list(map(make, "abcde")), deque(map(make, "xyz"), 3)
        return table, found, items, queue, 0

    assert_same_story(let_go, arguments(str), lambda: arguments(Mortal))


def change_while_scanning(table, found, added, removed):
    total = 0
    for key, value in table.items():
        table[key if key < added else key + 8] = value
        table.pop(key if key >= removed else -1, None)
        total += key
    for key in found:
        found.add(key if key < added else key + 8)
        found.discard(key if key >= removed else -1)
        total += key
    return total, table, found


def change_under_iterators(table, queue, added, removed):
    seen = []
    for key in islice(chain(table, queue), 1, None, 2):
        table[key if key < added else key + 8] = 0
        table.pop(key if key >= removed else -1, None)
        queue.extend(range(added, key))
        seen.append(key)
    return seen


@pytest.mark.parametrize(
    ("function", "second"), [(change_while_scanning, set), (change_under_iterators, deque)]
)
def test_a_change_in_a_loop_has_the_same_outcome(function, second):
    def arguments(size, added, removed):
        return lambda: (dict.fromkeys(range(size), 1), second(range(4)), added, removed)

    cases = [(size, *at) for size in (0, 4) for at in ((1, 99), (99, 1), (1, 1), (3, 3))]
    assert_same_story(function, arguments(4, 99, 99)(), *(arguments(*each) for each in cases))


def store_through_a_namespace(space, name):
    total = 0
    for value in range(1000, 1004):
        space[name] = value
        total += LIMIT
    space[name] = 1
    return total


def test_a_store_in_a_dict_reaches_globals():
    warm = {"LIMIT": 0}, "LIMIT"
    assert_same_story(store_through_a_namespace, warm, lambda: (globals(), "LIMIT"))


def count_in(table, keys):
    for key in keys:
        table[key] += 1
    return list(table.items())


@pytest.mark.parametrize("factory", [int, lambda: 1], ids=["builtin", "written in Python"])
def test_other_factories_and_subclasses_keep_their_ways(factory):
    class Doubling(defaultdict):
        def __setitem__(self, key, value):
            super().__setitem__(key, 2 * value)

    def noisy():
        log.append(caller())
        return 5

    def meddling():
        table = defaultdict(lambda: table.setdefault("a", 7) + 1)
        return table, "aba"

    tables = defaultdict(noisy), defaultdict(None), Doubling(int), OrderedDict(a=1, b=2), {}
    makers = (lambda table=table: (table.copy(), "aba") for table in tables)
    assert_same_story(count_in, (defaultdict(factory), "aba"), meddling, *makers)


def rank(number):
    log.append(number)
    if number == 13:
        raise StopIteration
    if number == 14:
        shared.append(number)
    return RIVALS.get(number, number % 3)


RIVALS = {-2: Rival(2), -5: Rival(1)}
shared = []


def apply_rank(numbers):
    mapped = list(map(rank, numbers))
    log.append((mapped, sum(map(abs, numbers))))
    shared[:] = numbers
    shared.sort(key=rank, reverse=True)
    return shared, sorted(numbers, key=rank), max(numbers, key=rank)


def test_a_key_or_a_mapped_function_may_raise_or_meddle():
    lists = [4, 1, 2, 7], [], [1, 13, 2], [2, 14, 1], [1, -2, -5, 3], [1, "a"]
    makers = (lambda each=each: (each,) for each in lists)
    assert_same_story(apply_rank, ([1, 2, 3],), *makers)


def sort_while_meddling(numbers, meddle):
    def key(number):
        meddle(numbers)
        return -number

    try:
        numbers.sort(key=key)
    except ValueError:
        return numbers, True
    return numbers, False


@pytest.mark.costly
@pytest.mark.parametrize(
    ("meddle", "is_change"),
    [
        (lambda items: (items.append(0), items.pop()), True),
        (lambda items: (items.extend([1, 2]), items.clear()), True),
        (lambda items: items.clear(), False),
        (lambda items: items.extend([]), False),
        (lambda items: items.sort(key=lambda each: each), False),
    ],
)
def test_a_sort_notices_a_change_that_its_key_has_undone(meddle, is_change):
    fast = profiled(sort_while_meddling, [1, 3, 2], meddle)
    assert_agrees(fast, [1, 3, 2], meddle)
    assert fast([1, 3, 2], meddle) == ([3, 2, 1], is_change)


@functools.cache
def steps_to_one(number):
    log.append(number)
    if number == 0:
        raise ValueError(number)
    return (
        0 if number == 1 else 1 + steps_to_one(number // 2 if number % 2 == 0 else 3 * number + 1)
    )


def total_steps(numbers):
    return [steps_to_one(number) for number in numbers]


def test_a_cache_has_the_same_entries_and_counts():
    def story(function, numbers):
        steps_to_one.cache_clear()
        return logged(function, lambda: (numbers,)), steps_to_one.cache_info()

    fast = profiled(total_steps, [6, 7, 8])
    assert generic_lines(fast) == "none"
    for numbers in [27, 54, 3], [3, 0], [4, 4.0, True], [2**70], [[]]:
        assert story(fast, numbers) == story(total_steps, numbers)


def follow(script):
    table, found, heap, seen = {}, set(), [], []
    for action, key, rank in script:
        if action == 0:
            table[key] = rank
            found.add(key)
        elif action == 1:
            seen.append((table.pop(key, None), key in found))
            found.discard(key)
        elif action == 2:
            found ^= {key, rank}
            seen.append((list(found & {1, 64, key}), list(found - {2, key})))
            heapq.heappush(heap, (rank, len(seen)))
        elif heap:
            seen.append((heapq.heappop(heap), (rank, 1) in table, table.get(rank), key in seen))
    return seen, list(table.items()), list(found), heap


def test_random_scripts_leave_the_same_order():
    draw = random.Random(1)
    numbers = [*range(-2, 9), 2**61 - 1, 2**61, -(2**61), 2**63 - 1, -(2**63), 64, 1024]
    keys = [
        *numbers,
        2.0,
        0.5,
        True,
        2**80,
        None,
        "",
        "ab",
        b"",
        *((x, 1) for x in numbers),
        (2.0, True),
    ]

    def script():
        return [(draw.randrange(4), draw.choice(keys), draw.choice(numbers)) for _ in range(300)]

    fast = profiled(follow, script())
    assert generic_lines(fast) == "none"
    for _ in range(30):
        assert_agrees(fast, script(), is_exact=True)
