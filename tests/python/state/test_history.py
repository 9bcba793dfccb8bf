"""A value is a constant until it is seen to change."""

import gc
import weakref

import pytest

from pyhook.compiler import History


class Thing:
    def __eq__(self, other):
        raise AssertionError("objects are told apart by identity alone")


@pytest.mark.parametrize(
    ("first", "other"),
    [(1, 2), (1, True), (1, 1.0), (0.0, -0.0), (10**5000, 10**5001), ("a", "b")],
    ids=lambda _: "",
)
def test_a_place_varies_for_good_once_it_has_held_another_value(first, other):
    history = History()
    seen = [history.varies("x", value) for value in (first, first, other, first)]
    assert seen == [False, False, True, True]
    assert not history.varies("y", other)


def test_nan_is_a_constant():
    history = History()
    assert not any(history.varies("x", float("nan")) for _ in range(3))


def test_each_size_varies_on_its_own_at_its_own_rank():
    history = History()
    seen = [history.dims("x", shape) for shape in [(2, 3), (4, 3), (2, 3), (5,)]]
    assert seen == [[2, 3], [None, 3], [None, 3], [5]]


def test_an_object_is_followed_by_identity_and_not_kept_alive():
    history, first = History(), Thing()
    assert [history.is_rebound("x", first) for _ in range(2)] == [False, False]
    assert [history.is_rebound("x", each) for each in (Thing(), first)] == [True, True]
    history.is_rebound("y", first)
    watch = weakref.ref(first)
    del first
    gc.collect()
    assert watch() is None
    assert history.is_rebound("y", Thing())


def test_only_a_few_values_may_be_compiled_in():
    history = History()
    assert [history.allows_constant("x", v) for v in "abcab"] == [True, True, False, True, True]
