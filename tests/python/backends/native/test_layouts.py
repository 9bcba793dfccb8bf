"""Attributes that come late, and instances whose dicts share their class's names."""

import gc
import weakref

import pytest
from native_checks import QUICK, assert_typed, exits, profiled, with_settings

from pyhook.backends.native import _runtime


def _new_class():
    class Square:
        shade = "plain"

        def __init__(self):
            self.place = 1

        def move(self):
            self.second, self.first, self.third = 2, 1, 3

        def paint(self):
            self.shade = "dark"

    return Square


def test_late_attributes_keep_their_places_and_their_order():
    cls, made = _new_class(), []

    def play():
        made[:] = [cls() for _ in range(50)]
        made[-2].third = 0
        for square in made[1:]:
            square.move()

    with_settings(play, QUICK._replace(profiles_first=True))()
    assert not any(map(_runtime.storage_of, made))
    assert vars(made[0]) == {"place": 1} and not hasattr(made[0], "first")
    assert list(vars(made[-1])) == ["place", "second", "first", "third"]
    assert list(vars(made[-2])) == ["place", "third", "second", "first"]


class Counter:
    def __init__(self):
        self.count, self.other = 0, None


def _with_dict():
    counter = Counter()
    assert vars(counter)
    return counter


def test_an_attribute_and_its_dict_see_each_others_stores():
    counters = [_with_dict(), _with_dict()]
    fields = vars(counters[0])

    def run():
        fields["count"], seen = 1000, []
        for counter in counters * 3:
            counter.count = counters[0].count + 1
            seen.append(fields["count"])
            fields["count"] += 10
            seen.append(counters[0].count)
        return seen

    assert_typed(run)


def _outgrow(counter):
    vars(counter)[0] = "no name"


@pytest.mark.parametrize(
    "change",
    [
        _outgrow,
        lambda x: setattr(x, "__dict__", {"other": 1, "count": 5}),
        lambda x: vars(x).clear(),
    ],
)
def test_a_dict_that_no_longer_fits_exits(change):
    counter = _with_dict()

    def run():
        counter.count = 7
        return counter.count

    fast = profiled(run)
    before = exits(fast)
    assert fast() == 7 and exits(fast) == before
    change(counter)
    assert fast() == 7 == vars(counter)["count"] and exits(fast) != before


def test_a_cycle_through_such_a_dict_is_collected():
    held = [_with_dict()]

    def close():
        held[0].other = held[0]

    fast = profiled(close)
    held[0] = _with_dict()
    fast()
    alive = weakref.ref(held.pop())
    gc.collect()
    assert alive() is None
