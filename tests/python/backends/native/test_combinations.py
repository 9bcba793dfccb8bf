"""Loops over `itertools.product` and its kin."""

import gc
import itertools
import random

import pytest
from native_checks import QUICK, assert_agrees, assert_typed, generic_lines, profiled, with_settings

KINDS = {
    "product": lambda items, count: itertools.product(items, repeat=count),
    "uneven product": lambda items, count: itertools.product(*[items[n:] for n in range(count)]),
    "permutations": itertools.permutations,
    "combinations": itertools.combinations,
    "with replacement": itertools.combinations_with_replacement,
}
each_kind = pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)


@pytest.mark.parametrize("make", list(KINDS.values())[2:])
def test_unpacked_and_kept_tuples_are_typed(make):
    def scan(items):
        total = 0
        for a, b in make(items, 2):
            total = total * 3 % 1009 + a - b
        return total, [each for each in make(items, 3) if each[0] < each[2]]

    assert_typed(scan, [4, 1, 3, 2])


@each_kind
def test_every_size_gives_the_same_tuples(make):
    def scan(items, count):
        kept = []
        for each in make(items, count):
            kept.append(each)
        return kept

    fast = profiled(scan, [1, 2, 3, 4], 2)
    for size, count in itertools.product(range(6), range(6)):
        assert_agrees(fast, list(range(size)), count, is_exact=True)


@each_kind
def test_the_interpreter_may_take_turns_in_between(make):
    def take(iterator, turns):
        seen = []
        for a, b, c in iterator:
            seen.append((a, b, c))
            if len(seen) == turns:
                break
        return seen

    items, rng = [1000 + n for n in range(6)], random.Random(0)
    fast = with_settings(take, QUICK._replace(warm_up=200, profiles_first=True))
    for _ in range(100):
        iterator, seen = make(items, 3), []
        while part := fast(iterator, rng.randint(1, 9)):
            seen += [*part, *itertools.islice(iterator, rng.randint(0, 2))]
        assert seen == list(make(items, 3))
    assert generic_lines(fast) == "none"


def test_a_reused_tuple_has_the_hash_of_its_items():
    def count(items):
        seen = set()
        for pair in itertools.permutations(items, 2):
            seen.add(hash(pair))
        for a, b in itertools.permutations(items, 2):
            seen.add(hash((a, b)))
        return len(seen)

    assert assert_agrees(profiled(count, [1, 2, 3, 4]), [1, 2, 3, 4, 5]) == 20


def test_a_reused_tuple_is_tracked_again():
    def skip(iterator, turns):
        for _a, _b in iterator:
            if (turns := turns - 1) == 0:
                break

    fast = with_settings(skip, QUICK._replace(warm_up=200, profiles_first=True))
    for _ in range(100):
        fast(itertools.product([1, 2, 3, []], repeat=2), 12)
    iterator = itertools.product([1, 2, 3, []], repeat=2)
    fast(iterator, 2)
    gc.collect()  # It stops tracking a tuple of numbers.
    fast(iterator, 2)
    (own,) = [each for each in gc.get_referents(iterator) if each == (1, [])]
    assert gc.is_tracked(own)
