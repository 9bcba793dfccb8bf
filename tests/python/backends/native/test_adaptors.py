"""The iterators of `itertools` over generators, and with functions of the program's."""

import functools
import itertools
import math
import os
import random
import traceback

import pytest
from native_checks import (
    QUICK,
    assert_agrees,
    assert_typed,
    define_run,
    each_exit,
    generic_lines,
    profiled,
    run_in_threads,
    with_settings,
)

from pyhook.backends.native import _runtime

SEEDS = int(os.environ.get("PYHOOK_TEST_SEEDS", "16"))


def each(items):
    for item in items:  # noqa: UP028
        yield item


def is_small(item):
    return item < 5


def half(item):
    return item // 2


def larger(one, other):
    return one if one > other else other


LOOPS = {
    "chain": "itertools.chain(each(xs), [7, 8], each(xs))",
    "chain of ranges": "itertools.chain(range(len(xs)), range(3))",
    "from_iterable": "itertools.chain.from_iterable(each([xs, [], xs]))",
    "from generators": "itertools.chain.from_iterable(each(xs) for _ in range(3))",
    "islice": "itertools.islice(each(xs), 4)",
    "islice with a step": "itertools.islice(each(xs), 1, None, 3)",
    "takewhile": "itertools.takewhile(is_small, xs)",
    "dropwhile": "itertools.dropwhile(is_small, each(xs))",
    "filterfalse": "itertools.filterfalse(None, each(xs))",
    "starmap": "itertools.starmap(larger, ((x, 3) for x in xs))",
    "accumulate": "itertools.accumulate(xs)",
    "accumulate from": "itertools.accumulate(each(xs), larger, initial=2)",
    "groupby": "[(key, list(group)) for key, group in itertools.groupby(xs, half)]",
    "groupby, unread": "[key for key, _ in itertools.groupby(each(xs))]",
    "enumerate": "enumerate(itertools.islice(each(xs), 5))",
    "zip": "zip(itertools.takewhile(is_small, xs), itertools.chain(each(xs)))",
    "nested": "itertools.islice(itertools.chain(each(xs), each(xs)), 2, 11)",
}
ITEMS = [0, 1, 1, 4, 6, 0, 7, 2]
OTHERS = [], [9], [0, 0, 0], [1, 2.5, 2**70, True], [1, 2, "a", 3], [math.nan] * 3, None


define = functools.partial(define_run, globals())


@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_over_each_is_typed_and_agrees(name):
    function = define(f"def run(xs):\n    return [x for x in {LOOPS[name]}]")
    fast = assert_typed(function, ITEMS)
    for items in OTHERS:
        assert_agrees(fast, items, is_exact=True)


@pytest.mark.parametrize("consumer", ["sum", "list", "max", "set", "tuple", "sorted", "all"])
def test_a_builtin_that_consumes_one_is_typed(consumer):
    function = define(f"def run(xs):\n    return {consumer}({LOOPS['islice']})")
    fast = assert_typed(function, [1, 2, 3, 4, 5])
    for items in OTHERS:
        assert_agrees(fast, items, is_exact=True)


def drain(iterator, count):
    found = []
    for item in iterator:
        found.append(item)
        if len(found) == count:
            break
    return found


def failing(items, error):
    for item in items:
        if item == 4:
            raise error
        yield item


def refusing(error):
    def test(*items):
        if items[-1] == 4:
            raise error
        return items[-1] + 1

    return test


FAILING = {
    "chain's source": lambda e: itertools.chain.from_iterable([x] for x in failing(ITEMS, e)),
    "chain's iterable": lambda e: itertools.chain(each([1, 2]), 5, [3]),
    "chain's iterator": lambda e: itertools.chain(failing(ITEMS, e), each([8, 9])),
    "islice": lambda e: itertools.islice(map(refusing(e), ITEMS), 7),
    "islice's skip": lambda e: itertools.islice(map(refusing(e), ITEMS), 0, 7, 2),
    "takewhile": lambda e: itertools.takewhile(refusing(e), ITEMS),
    "dropwhile": lambda e: itertools.dropwhile(refusing(e), ITEMS),
    "filterfalse": lambda e: itertools.filterfalse(refusing(e), each(ITEMS)),
    "starmap": lambda e: itertools.starmap(refusing(e), each([[1], (2, 4), 5, (6,)])),
    "accumulate": lambda e: itertools.accumulate(ITEMS, refusing(e)),
    "groupby": lambda e: (key for key, _ in itertools.groupby(ITEMS, refusing(e))),
}


def story(take, iterator):
    """The loop and the iterator's own code take turns, and go on after an error."""
    events = []
    for function in [take, drain, take, take, drain] * 2:
        try:
            events.append(function(iterator, 2))
        except Exception as error:
            names = [frame.name for frame in traceback.extract_tb(error.__traceback__)]
            events.append((repr(error), names))
    return events


@pytest.mark.parametrize("error", [ValueError, StopIteration])
@pytest.mark.parametrize("name", FAILING)
def test_an_error_leaves_it_as_its_own_code_would(name, error):
    make = functools.partial(FAILING[name], error)
    settings = QUICK._replace(warm_up=200, profiles_first=True)
    fast, expected = with_settings(drain, settings), story(drain, make())
    for _ in range(60):
        assert story(fast, make()) == expected
    forced = with_settings(drain, settings._replace(forces_exits=True))
    for _ in range(30):
        story(forced, make())
    assert all(found == expected for found in each_exit(lambda: story(forced, make())))


def test_a_group_ends_once_the_next_one_has_begun():
    def run(xs):
        groups = []
        for _, group in itertools.groupby(xs, half):
            groups.append(group)
            yield [[x for x in earlier] for earlier in groups[::2]]  # noqa: C416

    profiled(lambda xs: list(run(xs)), ITEMS)


def test_a_generator_is_closed_when_its_slice_ends():
    def endless(log):
        try:
            while True:
                yield 1
        finally:
            log.append("closed")

    def run(log):
        sliced = itertools.islice(endless(log), 3)
        for item in sliced:
            log.append(item)
        log.append("after")

    log = []
    profiled(run, [])(log)
    assert log == [1, 1, 1, "closed", "after"]


def test_an_iterator_is_not_asked_for_itself_again():
    class Counting:
        def __init__(self):
            self.left, self.asked = 5, 0

        def __iter__(self):
            self.asked += 1
            return self

        def __next__(self):
            self.left -= 1
            if self.left < 0:
                raise StopIteration
            return self.left

    def run():
        source = Counting()
        return [x for x in enumerate(itertools.islice(source, 9))], source.asked  # noqa: C416

    assert profiled(run)()[1] == 1


def test_a_long_nest_of_chains_is_left_to_their_own_code():
    def run(depth):
        items = each([0])
        for index in range(depth):
            items = itertools.chain(items, each([index]))
        return drain(items, -1)

    profiled(run, 60)


def test_threads_that_share_one_get_each_item_once():
    fast = profiled(lambda n: drain(itertools.accumulate(range(n)), -1), 50)
    assert generic_lines(fast) == "none"
    take = with_settings(drain, QUICK._replace(warm_up=200, profiles_first=True))
    for _ in range(20):
        take(itertools.accumulate(range(50)), -1)
    shared, found = itertools.accumulate(range(300_000)), []
    run_in_threads(lambda: found.extend(take(shared, -1)), 4)
    assert sorted(found) == list(itertools.accumulate(range(300_000)))


def test_only_an_adaptors_own_fields_can_be_read():
    for adaptor, index in ([], 0), (itertools.chain(), 2), (itertools.islice([], 1), 1):
        with pytest.raises(TypeError, match="no such field"):
            _runtime.get_field(adaptor, index)


def expression(draw, depth):
    if depth == 0:
        return draw.choice(["xs", "each(xs)", "(x + 1 for x in xs)", "range(4)", "shared"])
    inner, other = (expression(draw, draw.randrange(depth)) for _ in range(2))
    bounds = [draw.choice([None, 0, 1, 3, 9]) for _ in range(2)], draw.choice([None, 1, 2])
    return draw.choice(
        [
            f"itertools.chain({inner}, {other})",
            f"itertools.chain.from_iterable([x, x][: x % 3] for x in {inner})",
            f"itertools.islice({inner}, {bounds[0][0]}, {bounds[0][1]}, {bounds[1]})",
            f"itertools.takewhile(is_small, {inner})",
            f"itertools.dropwhile(lambda x: x != 4, {inner})",
            f"itertools.filterfalse(half, {inner})",
            f"itertools.starmap(larger, zip({inner}, {other}))",
            f"itertools.accumulate({inner}, {draw.choice(['None', 'larger', 'max'])})",
            f"(k + sum(g) for k, g in itertools.groupby({inner}, {draw.choice(['None', 'half'])}))",
            f"(i * x for i, x in enumerate({inner}))",
            f"map(half, {inner})",
            f"filter(is_small, {inner})",
        ]
    )


@pytest.mark.parametrize("seed", range(SEEDS))
def test_generated_pipelines_agree(seed):
    draw = random.Random(seed)
    pipeline = expression(draw, 3)
    use = draw.choice(["list(items)", "drain(items, 3), list(items)", "sum(items)"])
    source = f"def run(xs):\n    shared = each(xs)\n    items = {pipeline}\n"
    function = define(f"{source}    return {use}, list(shared)")
    fast = profiled(function, ITEMS, forces_exits=seed % 2 == 1)
    expected = function(ITEMS)
    if seed % 2:
        assert all(found == expected for found in each_exit(lambda: fast(ITEMS), most=150)), source
    for items in OTHERS:
        assert_agrees(fast, items, is_exact=True)
