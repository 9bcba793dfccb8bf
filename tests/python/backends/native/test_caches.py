"""Functions under `lru_cache`."""

import functools
import random

import pytest
from native_checks import QUICK, assert_typed, outcome, profiled, with_settings


def test_a_bounded_cache_keeps_its_order_and_its_counts():
    def counts(prepare):
        square = functools.lru_cache(4)(lambda n: n * n)

        def total(numbers):
            return sum([square(n) for n in numbers])

        function = prepare(total)
        square.cache_clear()
        return function([1, 2, 3, 4, 1, 2, 5, 3, 1, 4, 2, 1]), square.cache_info()

    assert counts(lambda total: assert_typed(total, [1, 2, 3] * 9)) == counts(lambda total: total)


@pytest.mark.parametrize("size", [1, 3, 50])
def test_a_bounded_cache_that_often_misses(size):
    def history(prepare):
        class Noted(int):
            def __del__(self):
                log.append(int(self))

        @functools.lru_cache(size)
        def ways(i, j):
            log.append((i, j))
            if i == 13:
                raise KeyError(j)
            return Noted(j) if i == 12 else 1 if i * j == 0 else ways(i - 1, j) + ways(i, j - 1)

        def total(pairs):
            return sum([ways(i, j) + 0 for i, j in pairs])

        log, rng = [], random.Random(size)
        function = prepare(
            total, lambda: [(rng.randrange(4), rng.randrange(4)) for _ in range(9)], ways
        )
        ways.cache_clear(), log.clear(), rng.seed(0)
        for _ in range(40):
            pairs = [
                (rng.choice([0, 1, 2, 3] * 9 + [12, 12, 13]), rng.randrange(4)) for _ in range(9)
            ]
            log.append((repr(outcome(function, [pairs]).result), ways.cache_info()))
        return log[:]

    def warm(total, draw, ways):
        fast = with_settings(total, QUICK._replace(warm_up=200, profiles_first=True))
        for _ in range(600):
            ways.cache_clear()
            fast(draw())
        return fast

    assert history(warm) == history(lambda total, *_: total)


def test_the_misses_of_a_bounded_cache_are_typed():
    square = functools.lru_cache(4)(lambda n: n * n)
    assert_typed(lambda numbers: sum([square(n) for n in numbers]), [*range(9), 8, 7] * 5)


@pytest.mark.parametrize("size", [None, 50])
def test_hits_with_keywords_are_typed(size):
    scale = functools.lru_cache(size)(lambda n, b=1, given=0: n * b + given)
    assert_typed(lambda numbers: sum([scale(n, b=2, given=n) for n in numbers]), [1, 2, 3] * 9)


@pytest.mark.parametrize("is_typed", [False, True])
@pytest.mark.parametrize("size", [None, 0, 5, 50])
def test_keywords_are_part_of_the_key_in_their_order(size, is_typed):
    def history(prepare):
        @functools.lru_cache(size, is_typed)
        def label(x, y=0):
            log.append((x, y))
            return f"{x} {y}"

        def labels(numbers):
            return [(label(x=n, y=1), label(y=1, x=n), label(n, y=1), label(n, 1)) for n in numbers]

        log, rng = [], random.Random(1)
        function = prepare(labels)
        label.cache_clear(), log.clear()
        for _ in range(60):
            numbers = rng.choices([1] * 20 + [1.0, True, 2, 2**70, "a", []], k=4)
            log.append((repr(outcome(function, [numbers]).result), label.cache_info()))
        return log[:]

    assert history(lambda labels: profiled(labels, [1] * 9)) == history(lambda labels: labels)
