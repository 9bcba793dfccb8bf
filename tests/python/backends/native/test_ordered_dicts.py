import random
import sys
from collections import OrderedDict

import pytest
from native_checks import assert_agrees, assert_typed, profiled


class Recent(OrderedDict):
    pass


def churn(table, keys):
    log = []
    for turn, key in enumerate(keys):
        if key not in table:
            table[key] = [turn]
        elif turn % 4 == 0:
            del table[key]
        elif turn % 4 == 1:
            log.append(table.pop(key))
        else:
            table.move_to_end(key, last=turn % 3 == 0)
            table[key] = turn
        if len(table) > 6:
            log.append(table.popitem(turn % 2 == 0))
    return log, table.pop(-1, None), table


@pytest.mark.parametrize("cls", [OrderedDict, Recent])
def test_changes_keep_the_interpreters_order(cls):
    rng = random.Random(0)
    fast = assert_typed(churn, cls(), rng.choices(range(9), k=80))
    for _ in range(100):
        keys = rng.choices([*range(7), "a", "b", (1, 2), 2.0, None], k=40)
        assert_agrees(fast, cls(), keys, is_exact=True)
    assert type(assert_agrees(fast, cls(), [1, []])) is TypeError


def test_a_missing_key_raises():
    for function in (
        lambda table: table.move_to_end(1),
        lambda table: table.pop(1),
        lambda table: table.popitem(last=False),
    ):
        fast = assert_typed(function, OrderedDict({1: 2}))
        assert type(assert_agrees(fast, OrderedDict())) is KeyError


def test_keys_that_are_compared_as_it_grows_and_finalisers_find_the_frame():
    class Seeing:
        def __hash__(self):
            return 10**6

        def __eq__(self, other):
            callers.append(sys._getframe(1).f_code.co_name)
            return self is other

        def __del__(self):
            callers.append(sys._getframe(1).f_code.co_name)

    def fill(table):
        for key in range(50):
            table[key] = key

    def callers_of(function):
        table = OrderedDict({Seeing(): 0, Seeing(): 1, 7: Seeing()})
        callers.clear()
        function(table)
        return callers[:]

    callers = []
    assert callers_of(profiled(fill, OrderedDict())) == callers_of(fill) != []


def _read_in_order(table):
    pairs = [(key, value) for key, value in table.items()]
    return pairs, [key for key in table], list(table.values())  # noqa: C416


def test_loops_follow_the_order():
    table = OrderedDict((str(i), i) for i in range(9))
    fast, draw = assert_typed(_read_in_order, table), random.Random(1)
    for step in range(200):
        key = draw.choice([str(draw.randrange(20)), draw.randrange(5), (step % 3, "a")])
        if key not in table:
            table[key] = step
        elif step % 3:
            table.move_to_end(key, step % 2 == 0)
        else:
            del table[key]
        assert fast(table) == _read_in_order(table)


def test_a_change_during_a_loop_raises():
    def moving(table, moved):
        for key in table:
            if key == moved:
                table.move_to_end(key)

    fast = assert_typed(moving, OrderedDict.fromkeys("abc"), "c")
    assert isinstance(assert_agrees(fast, OrderedDict.fromkeys("abc"), "a"), RuntimeError)
