"""Each guard on its own."""

import collections
import dataclasses
import datetime
import decimal
import enum
import fractions
import gc
import math
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pyhook import guards as g

Point = collections.namedtuple("Point", "x y")
Colour = enum.Enum("Colour", "RED BLUE")


@dataclasses.dataclass
class Config:
    depth: object


class Thing:
    def method(self):
        pass


def passes(guard, *values):
    return [guard.check(value) for value in values]


def test_type_instance_and_length():
    assert passes(g.TypeMatchGuard(int), 1, True, 1.0) == [True, False, False]
    assert passes(g.InstanceCheckGuard(int), 1, True, 1.0) == [True, True, False]
    for classes in ((int, str), int | str):
        assert passes(g.InstanceCheckGuard(classes), 1, "a", 1.0) == [True, True, False]
    assert passes(g.LengthMatchGuard(2), "ab", {1: 1, 2: 2}, [1], 2) == [True, True, False, False]


@pytest.mark.parametrize("cls", [g.IdMatchGuard, g.WeakRefMatchGuard])
def test_identity_keeps_nothing_alive_and_survives_a_reused_address(cls):
    reused = 0
    for _ in range(50):
        thing = Thing()
        guard, address, alive = cls(thing), id(thing), weakref.ref(thing)
        assert passes(guard, thing, Thing()) == [True, False]
        del thing
        assert alive() is None
        others = [Thing() for _ in range(8)]
        reused += address in map(id, others)
        assert not any(passes(guard, None, *others))
    assert reused or "asan" in open("/proc/self/maps").read()  # noqa: SIM115


def distinct_values():
    """No two may be taken for each other."""
    return [
        *(None, 0, 1, True, False, 1.0, 0.0, -0.0, math.nan, 1 + 0j, complex(1, -0.0), 2**70),
        *("1", b"1", bytearray(b"1"), (1,), (True,), [1], [1.0], [[1]], [], (), {1}, {1.0}),
        *(frozenset({1}), {"a": 1, "b": 2}, {"b": 2, "a": 1}, {1: 0}, {True: 0}, (1, 2)),
        *(
            Point(1, 2),
            Point(1, 2.0),
            range(3),
            range(0, 3, 2),
            range(0, 4, 2),
            slice(1),
            slice(1.0),
        ),
        *(Config(1), Config(True), SimpleNamespace(a=1), SimpleNamespace(a=2), Colour.RED),
        *(collections.OrderedDict(a=1, b=2), collections.OrderedDict(b=2, a=1), Colour.BLUE),
        *(collections.deque([1]), collections.deque([1], 5), collections.defaultdict(int)),
        *(collections.defaultdict(list), decimal.Decimal("1.0"), decimal.Decimal("1.00")),
        *(fractions.Fraction(1), datetime.date(2020, 1, 1), datetime.date(2020, 1, 2), int, len),
        *(np.float64(1), np.float32(1), np.float32(0), np.float32(-0.0), np.float64("nan")),
        *(np.int8(1), np.True_, np.False_, np.str_("1"), np.dtype("f4"), np.dtype(">f4")),
        *(
            np.ones(2),
            np.ones(2, "f4"),
            np.ones((1, 2)),
            np.array([1, np.nan]),
            np.array([1, None]),
        ),
        *(np.ma.array([1.0, 1.0], mask=[0, 1]), np.ma.array([1.0, 1.0], mask=[1, 0])),
    ]


def test_a_value_matches_its_twin_and_nothing_else():
    twins = distinct_values()
    for index, value in enumerate(distinct_values()):
        guard = g.ValueMatchGuard(value)
        assert [i for i, twin in enumerate(twins) if guard.check(twin)] == [index], value


@pytest.mark.parametrize(
    ("value", "change"),
    [
        ([1, [2]], lambda v: v[1].append(3)),
        ({"a": [1]}, lambda v: v["a"].clear()),
        ({1, 2}, lambda v: v.add(3)),
        (bytearray(b"a"), lambda v: v.append(1)),
        (Config([1]), lambda v: v.depth.append(2)),
        (collections.OrderedDict(a=1, b=2), lambda v: v.move_to_end("a")),
        (np.zeros((2, 3)).T, lambda v: v.fill(-0.0)),
    ],
)
def test_a_value_is_a_snapshot(value, change):
    guard = g.ValueMatchGuard(value)
    assert guard.check(value)
    change(value)
    assert not guard.check(value)


scalars = st.sampled_from([None, 0, 1, True, 1.0, 0.0, -0.0, math.nan, "a", b"a", 2**64])
nested = st.recursive(
    scalars,
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.tuples(inner)
        | st.dictionaries(st.sampled_from(["a", "b", 1, True]), inner, max_size=2)
    ),
    max_leaves=3,
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(nested, min_size=6, max_size=6))
def test_values_match_exactly_when_they_print_alike(values):
    for left in values:
        guard = g.ValueMatchGuard(left)
        assert passes(guard, *values) == [repr(left) == repr(right) for right in values]


def test_attribute_and_layer():
    thing = Thing()
    thing.size, thing.training = 1000.5, True
    size, layer = g.AttributeMatchGuard(thing, "size"), g.LayerMatchGuard(thing)
    twin = SimpleNamespace(size=float("1000.5"), training=True)
    assert passes(size, thing, twin, 3) == [True, True, False]
    assert passes(layer, thing, twin) == [True, False]
    assert passes(g.AttributeMatchGuard(thing, "method"), thing, Thing()) == [True, False]
    thing.size, thing.training = 2, False
    assert passes(size, thing) == passes(layer, thing) == [False]


def test_combining():
    parts = [g.TypeMatchGuard(list), g.GuardGroup([g.LengthMatchGuard(1), g.DummyGuard()])]
    for group in (g.GuardGroup(parts), g.merge_guard(parts)):
        assert passes(group, [1], (1,), []) == [True, False, False]
    assert g.GuardGroup([]).check(None)
    assert passes(g.LambdaGuard(lambda v: v % 2), 1, 2) == [True, False]


class Raising(type):
    def __instancecheck__(cls, value):
        raise value.error


@pytest.mark.parametrize(
    "guard",
    [
        g.LambdaGuard(len),
        g.LambdaGuard(lambda value: value),
        g.LengthMatchGuard(1),
        g.AttributeMatchGuard(1, "real"),
        g.InstanceCheckGuard((Raising("Class", (), {}),)),
        g.GuardGroup([g.LengthMatchGuard(1)]),
    ],
)
def test_an_exception_is_a_failure_but_an_interrupt_gets_through(guard, capfd):
    class Hostile:
        def __init__(self, error):
            self.error = error

        def __len__(self, *_):
            raise self.error

        __getattr__ = __len__

    assert guard.check(Hostile(ValueError)) is False
    with pytest.raises(KeyboardInterrupt):
        guard.check(Hostile(KeyboardInterrupt))
    assert capfd.readouterr() == ("", "")


def test_a_guard_that_refers_to_itself_is_collected():
    def build():
        guard = g.LambdaGuard(lambda value: guard)
        return weakref.ref(guard)

    alive = build()
    gc.collect()
    assert alive() is None
