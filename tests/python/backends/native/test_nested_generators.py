"""Generators that run others, and their own kind, are compiled into their consumers."""

import gc
import inspect
import itertools
import random
import sys
import traceback

import pytest
from native_checks import assert_agrees, assert_typed, each_exit, profiled


def _tree(chance, depth):
    children = [_tree(chance, depth - 1) for _ in range(chance.randint(1, 3) * (depth > 0))]
    return chance.randrange(1, 9), children


TREE = _tree(random.Random(1), 3)


def delegating(tree):
    yield 12 // tree[0]
    for child in tree[1]:
        yield from delegating(child)


def looping(tree):
    for child in tree[1]:
        for each in looping(child):
            yield each + 1
    yield 12 // tree[0]


def _leaves(trees):
    for tree in trees:
        if tree[0] % 2:
            yield 12 // tree[0]


def flat(tree):
    yield from _leaves(tree[1])
    yield 12 // tree[0]
    yield from _leaves([tree])


def mutual(tree):
    yield 12 // tree[0]
    yield from _children(tree[1])


def _children(trees):
    for tree in trees:
        yield from mutual(tree)


WALKS = [delegating, looping, flat, mutual]


def _chain(depth):
    tree = 1, []
    for _ in range(depth):
        tree = 1, [tree]
    return tree


@pytest.mark.parametrize("walk", WALKS)
def test_each_is_typed_and_agrees(walk):
    fast = assert_typed(lambda tree: [each for each in walk(tree)], TREE)  # noqa: C416
    for seed in range(20):
        assert_agrees(fast, _tree(random.Random(seed), seed % 5), is_exact=True)
    for odd in (0, []), (2.5, []), ("a", []), (1, None), _chain(40):
        assert_agrees(fast, (1, [(3, [odd]), odd]), is_exact=True)


@pytest.mark.parametrize("walk", WALKS)
def test_an_error_has_the_frames_of_all_levels(walk):
    def run(tree):
        try:
            return sum(walk(tree))
        except ZeroDivisionError as error:
            return [(x.name, x.lineno) for x in traceback.extract_tb(error.__traceback__)]

    assert_agrees(profiled(run, TREE), (3, [(5, [(0, [])]), (0, [])]), is_exact=True)


@pytest.mark.parametrize("walk", WALKS)
def test_one_that_is_left_halfway_is_the_interpreters_own(walk):
    def start(tree):
        generator = walk(tree)
        for _ in range(2):
            for _ in generator:
                break
        return generator

    def describe(generator):
        levels, inner = [], generator
        while inner is not None:
            state = inspect.getgeneratorstate(inner)
            levels.append((inner.__name__, state, inner.gi_frame and inner.gi_frame.f_lineno))
            inner = inner.gi_yieldfrom
        return levels, next(generator, None), generator.close(), list(generator)

    tree = 1, [(3, [(5, []), (7, [])]), (1, [])]
    expected = describe(start(tree))
    forced = profiled(lambda x: describe(start(x)), tree, forces_exits=True)
    assert all(each == expected for each in each_exit(lambda: forced(tree)))


@pytest.mark.parametrize("walk", [delegating, looping, mutual])
def test_too_deep_a_recursion_raises(walk):
    trees = [TREE]
    fast = profiled(lambda: sum(walk(trees[0])))
    trees[0] = _chain(sys.getrecursionlimit() + 50)
    with pytest.raises(RecursionError):
        fast()


def test_a_delegate_that_returns_a_value_is_seen():
    def silent():
        yield 1

    def returning():
        yield 1
        return 5

    def outer(make):
        yield (yield from make())

    makers = [silent]
    fast = assert_typed(lambda: [each for each in outer(makers[0])])  # noqa: C416
    makers[0] = returning
    assert assert_agrees(fast) == [1, 5]
    makers[0] = lambda: itertools.repeat(2, 2)
    assert assert_agrees(fast) == [2, 2, None]


def test_a_generator_that_delegates_to_one_that_is_running_raises():
    def outer(box):
        yield 1
        yield from box.pop()

    def run(is_itself):
        box = []
        generator = outer(box)
        box.append(generator if is_itself else _leaves([TREE]))
        return [each for each in generator]  # noqa: C416

    assert type(assert_agrees(profiled(run, False), True)) is ValueError


def test_a_new_generator_is_as_the_interpreter_makes_it():
    factor = 3

    def scaled(first, *rest):
        later = first * factor
        yield later, rest

    def describe(made):
        referents = sorted(type(each).__name__ for each in gc.get_referents(made))
        frame = made.gi_frame
        seen = made.__qualname__, made.gi_running, made.gi_suspended, sys.getsizeof(made)
        return seen, referents, gc.is_tracked(made), frame.f_lasti, dict(frame.f_locals), list(made)

    def run(made):
        made[:] = [scaled(1, 2)]

    made = []
    fast = assert_typed(lambda: run(made))
    fast()
    assert describe(made[0]) == describe(scaled(1, 2))
