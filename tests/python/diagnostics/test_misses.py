"""A miss is told as the differences from the closest entry."""

import collections
import dataclasses
import enum
import gc
import tracemalloc
import types
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from observe_checks import by_value, guarding, last_miss

import pyhook
from pyhook import guards as g
from pyhook.guards._lookups import CallExpr, KeysGuard


@dataclasses.dataclass
class Point:
    x: int
    y: int = 0


class Colour(enum.Enum):
    RED = 1
    BLUE = 2


def read_only(array):
    array.flags.writeable = False
    return array


GRID = np.zeros((3, 4))
LONG = list(range(50))
SETTINGS = {"name": "a" * 50, "rate": [0.1, 0.2]}
value, tensor = g.ValueMatchGuard, g.TensorMatchGuard

CASES = [
    (value, 1, 2, "value", "x is 2, was 1"),
    (value, 1, True, "value", "x is True, was 1"),
    (value, 0.0, -0.0, "value", "x is -0.0, was 0.0"),
    (value, (3, 4), (3, 5), "value", "x is (3, 5), was (3, 4)"),
    (value, range(3), range(4), "value", "x is range(0, 4, 1), was range(0, 3, 1)"),
    (value, Colour.RED, Colour.BLUE, "value", "x is Colour.BLUE, was Colour.RED"),
    (value, np.float32(1), np.float32(2), "value", "x is float32(2.0), was float32(1.0)"),
    (value, 1, 10**5000, "value", "x is <int of 16610 bits>, was 1"),
    (value, LONG, [*LONG[:49], 7], "value", "x[49] is 7, was 49"),
    (value, LONG, [*LONG, 50], "length", "len(x) is 51, was 50"),
    (value, SETTINGS, SETTINGS | {"rate": [0.1, 0.3]}, "value", "x['rate'][1] is 0.3, was 0.2"),
    (value, SETTINGS, SETTINGS | {"new": 1}, "keys", "x gained the key 'new'"),
    (value, Point(1, 2), Point(3, 4), "value", "x.x is 3, was 1; x.y is 4, was 2"),
    (value, Point(1), None, "value", "x is None, was Point(x=1, y=0)"),
    (value, GRID, GRID + 1, "contents", "x has other contents"),
    (g.NumPyArrayValueMatchGuard, GRID, GRID[:1], "shape", "x.shape is (1, 4), was (3, 4)"),
    (KeysGuard, {1: 0, 2: 0}, {2: 0, 1: 0}, "keys", "x has the keys [2, 1], had [1, 2]"),
    (KeysGuard, {1: 0}, {2: 0}, "keys", "x gained the key 2 and lost the key 1"),
    (g.IdMatchGuard, len, abs, "identity", "x is <function abs>, was <function len>"),
    (g.IdMatchGuard, [1], [1], "identity", "x is another object, though also [1]"),
    (lambda x: g.TypeMatchGuard(type(x)), 1, 1.0, "type", "type(x) is float, was int"),
    (lambda _: g.InstanceCheckGuard(int), 1, "", "type", "type(x) is str, was a subclass of int"),
    (lambda x: g.LengthMatchGuard(len(x)), [1], [1, 2], "length", "len(x) is 2, was 1"),
    (tensor, GRID, GRID.astype("f4"), "dtype", "x.dtype is float32, was float64"),
    (tensor, GRID, np.zeros((3, 5)), "shape", "x.shape is (3, 5), was (3, 4)"),
    (tensor, GRID, np.asfortranarray(GRID), "strides", "x.strides is (8, 24), was (32, 8)"),
    (tensor, GRID, read_only(GRID.copy()), "flags", "x.flags.writeable is False, was True"),
    (tensor, GRID, GRID.view(np.ma.MaskedArray), "type", "type(x) is MaskedArray, was ndarray"),
    (
        tensor,
        GRID,
        np.zeros(2, "i1"),
        "dtype",
        "x.dtype is int8, was float64; x.shape is (2,), was (3, 4)",
    ),
    (
        lambda x: tensor(x, dims=[None, x.shape[1]]),
        GRID,
        np.zeros((9, 5)),
        "shape",
        "x.shape is (9, 5), was (any, 4)",
    ),
    (
        lambda x: g.GuardGroup([g.DtypeMatchGuard(x.dtype), g.ShapeMatchGuard(x.shape)]),
        GRID,
        np.zeros(2, "i1"),
        "dtype",
        "x.dtype is int8, was float64; x.shape is (2,), was (3, 4)",
    ),
    (lambda _: g.DtypeMatchGuard("f8"), GRID, 3, "type", "x is 3, was an array of float64"),
    (
        lambda _: g.LambdaGuard(bool),
        1,
        0,
        "condition",
        "x is 0, which fails LambdaGuard(bool)",
    ),
]


@pytest.mark.parametrize(("guard", "old", "new", "kind", "text"), CASES, ids=[c[4] for c in CASES])
def test_wording(guard, old, new, kind, text):
    f = guarding(guard)
    f(old), f(old)
    assert pyhook.stats(f)[:2] == (1, 1)
    assert f(new) is new
    assert (last_miss(f).kind, last_miss(f).reason) == (kind, text)


def guarded_by(nodes):
    @pyhook.accelerate(backend=lambda frame: pyhook.Entry(frame.function, nodes))
    def f(x):
        return list(x) if isinstance(x, types.GeneratorType) else x

    return f


def test_closest_entry_is_chosen_over_the_newest():
    f = guarding(tensor)
    f(np.zeros(3, "f8")), f(np.zeros(5, "i4")), f(np.zeros(6, "i4"))
    f(np.zeros(3, "f4"))
    miss = last_miss(f)
    assert (miss.reason, miss.entry) == ("x.dtype is float32, was float64", 1)


def test_all_differences_are_given_as_data():
    f = guarded_by({"x.a": value(1), "x.b": value(2), "x.c": value(3)})
    f(types.SimpleNamespace(a=1, b=2, c=3))
    f(types.SimpleNamespace(a=5, b=2))
    assert [each[:4] for each in last_miss(f).differences] == [
        ("value", "x.a", "5", "1"),
        ("presence", "x.c", "missing", "3"),
    ]


def test_a_models_members_are_named_as_attributes():
    def model(size):
        layer = types.SimpleNamespace(_parameters={"weight": size})
        return types.SimpleNamespace(_modules={"0": layer})

    f = guarded_by({"x.__dict__['_modules']['0'].__dict__['_parameters']['weight']": value(1)})
    f(model(1)), f(model(2))
    assert last_miss(f).reason == "x[0].weight is 2, was 1"
    assert "x[0].weight: ValueMatchGuard(1)" in pyhook.explain(f).tree


def test_an_ordered_dict_in_another_order():
    f, ordered = guarding(KeysGuard), collections.OrderedDict(a=1, b=2)
    f(ordered)
    ordered.move_to_end("a")
    f(ordered)
    assert last_miss(f).reason == "x has its keys in another order"


def test_the_callers_line_is_given():
    f = by_value()

    def caller():
        return f(1)

    caller()
    line = caller.__code__.co_firstlineno + 1
    assert last_miss(f).caller == (__file__, line)
    assert f"[called from test_misses.py:{line}]" in pyhook.explain(f)


X = g.LocalVarExprNode("x")


def test_a_check_that_an_earlier_one_protects_is_not_run():
    listed = g.GuardNode(value([1]), [CallExpr(list, X)])
    f = guarded_by([g.GuardNode(g.TypeMatchGuard(set), [X]), listed])
    f({1})
    assert f(n for n in range(3)) == [0, 1, 2]
    assert last_miss(f).reason == "type(x) is generator, was set"


def test_an_item_is_not_read_once_its_key_is_known_to_be_absent():
    key = g.ConstantExprNode("k")
    has_key = g.ExprGuardNode(g.BinaryExprNode(key, X, "in"))
    f = guarded_by([has_key, g.GuardNode(value(1), [g.ItemExprNode(X, key)])])
    f(collections.defaultdict(int, k=1))
    assert f(collections.defaultdict(int)) == {}
    assert last_miss(f).reason == "'k' in x is False, was True"


def test_a_guard_that_changes_its_mind():
    answers = iter([False])
    f = guarding(lambda _: g.LambdaGuard(lambda _: next(answers, True)))
    f(1), f(1)
    assert last_miss(f).kind == "unsteady"


@pytest.mark.parametrize("base", [object, int, float, str, list, dict, tuple, set])
@pytest.mark.parametrize("guard", [value(0), value([0] * 30), g.IdMatchGuard(None), tensor(GRID)])
def test_explaining_runs_none_of_the_programs_code(base, guard):
    ran = []
    names = "repr str format eq ne hash bool len iter getitem getattribute int float"
    spies = {f"__{name}__": lambda *_, name=name: ran.append(name) for name in names.split()}
    spy = type("Meta", (type,), spies)("Spy", (base,), spies)
    f = guarding(lambda _: guard, max_entries=1)
    f(0)
    for argument in (spy(), spy, [spy()] * 30, {"key": spy()}):
        f(argument)
        assert last_miss(f).kind in ("value", "identity", "type")
    assert ran == []


def test_nothing_is_kept_alive():
    f = guarding(lambda _: g.TypeMatchGuard(int), max_entries=1)
    f(1)

    def call():
        local, argument = Point(1), Point(2)
        f(argument)
        return weakref.ref(local), weakref.ref(argument)

    gc.disable()
    try:
        references = call()
        explanation = pyhook.explain(f)
        assert [each() for each in references] == [None, None]
    finally:
        gc.enable()
    assert "type(x) is Point, was int" in explanation


@pytest.mark.parametrize("guard", [tensor, value, g.NumPyArrayValueMatchGuard])
def test_no_array_is_copied(guard):
    old, new = np.zeros(1_000_000), np.ones(1_000_000)[::-1]
    f = guarding(guard, max_entries=1)
    f(old), f(new)
    tracemalloc.start()
    try:
        f(new)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert pyhook.stats(f).misses == 3
    assert peak < 200_000


def test_a_value_that_contains_itself():
    f = by_value(max_entries=1)
    f([[1]])
    loop = []
    loop.append(loop)
    f(loop)
    assert last_miss(f).reason == "x[0][0] is [[[[...]]]], was 1"


TEXT = st.binary().map(lambda data: data.decode(errors="surrogateescape"))
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | TEXT | st.binary()
VALUES = st.recursive(
    SCALARS,
    lambda inner: (
        st.lists(inner, max_size=12)
        | st.tuples(inner, inner)
        | st.frozensets(st.integers(), max_size=3)
        | st.dictionaries(st.sampled_from("abc"), inner, max_size=3)
        | st.builds(Point, inner)
    ),
    max_leaves=12,
)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(VALUES, VALUES, st.booleans())
def test_any_change_of_value_gets_one_printable_line(old, new, is_buried):
    f = by_value()
    f([*LONG, old] if is_buried else old)
    f([*LONG, new] if is_buried else new)
    if pyhook.stats(f).misses == 2:
        miss = last_miss(f)
        assert miss.kind in ("value", "length", "keys")
        assert miss.reason.isprintable()
        assert all(each.expression.startswith(("x", "len(x")) for each in miss.differences)
