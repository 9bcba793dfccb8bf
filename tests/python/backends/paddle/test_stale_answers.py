"""Warm a function, change something that it read, and call it again."""

import dataclasses
import enum
import functools
import gc
import math
import types

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle_checks import Pair, tensor

import pyhook

X = tensor(2, 3)
HERE = globals()
RATE = 2
TABLE = [1, 2]
ARRAY = np.ones(3, "float32")
WEIGHT = tensor(3)
ACTIVATION = F.relu
settings = types.ModuleType("settings")
settings.scale = 2


def module(source, **names):
    made = types.ModuleType("made")
    vars(made).update(names)
    exec(source, vars(made))
    return made


class Config:
    depth = 2

    def scaled(self, x):
        return x * 2


def test_global_is_rebound_then_deleted(monkeypatch):
    pair = Pair(lambda x: x * RATE, fallback=True)
    strict = Pair(pair.eager)
    strict.misses(X)
    pair.agrees(X)
    monkeypatch.setitem(HERE, "RATE", 3)
    strict.misses(X)
    assert "global RATE is 3, was 2 (read at test_stale_answers.py:" in strict.explanation
    monkeypatch.delitem(HERE, "RATE")
    with pytest.raises(NameError, match="RATE"):
        pair.fast(X)


@pytest.mark.parametrize("in_helper", [False, True])
def test_global_starts_to_shadow_a_builtin(in_helper):
    made = module("def f(x): return x * len(x.shape)")
    pair = Pair((lambda x: made.f(x)) if in_helper else made.f)
    pair.misses(X)
    made.len = lambda _: 7
    pair.misses(X)


def test_global_containers_change_in_place(monkeypatch):
    for name, value in {"TABLE": [1, 2], "ARRAY": ARRAY.copy(), "WEIGHT": tensor(3)}.items():
        monkeypatch.setitem(HERE, name, value)
    pair = Pair(lambda x: x * TABLE[-1] + paddle.to_tensor(ARRAY) + WEIGHT)
    pair.misses(X)
    ARRAY[0] = 9
    WEIGHT[1] = 5
    pair.hits(X)
    TABLE[1] = 9
    pair.misses(X)
    TABLE.append(4)
    pair.misses(X)


def test_module_and_class_attributes(monkeypatch):
    pair = Pair(lambda x: x * settings.scale + Config.depth)
    pair.misses(X)
    monkeypatch.setattr(settings, "scale", 3)
    pair.misses(X)
    monkeypatch.setattr(Config, "depth", 5)
    pair.misses(X)


def test_closure_cells():
    def make(k):
        def set_k(value):
            nonlocal k
            k = value

        return (lambda x: x * k), set_k

    (two, set_two), (three, _) = make(2), make(3)
    first, second = Pair(two), Pair(three)
    first.misses(X)
    second.misses(X)
    set_two(5)
    first.misses(X)
    caller = Pair(lambda f, x: f(x))
    caller.misses(two, X)
    caller.misses(three, X)
    caller.hits(make(3)[0], X)


def test_defaults_of_the_function_and_of_a_helper():
    made = module(
        "def helper(x, a=2, *, b=[1]): return x * a + b[0]\ndef f(x, c=1): return helper(x) - c"
    )
    pair = Pair(made.f)
    pair.misses(X)
    made.helper.__defaults__ = (5,)
    pair.misses(X)
    made.helper.__kwdefaults__["b"][0] = 4
    pair.misses(X)
    made.f.__defaults__ = (9,)
    pair.misses(X)


def test_helper_is_rebound_or_edited():
    other = module("K = 2\ndef helper(x): return x * K")
    made = module("def f(x): return helper(x)", helper=other.helper)
    pair = Pair(made.f)
    pair.misses(X)
    other.K = 3
    pair.misses(X)
    other.helper.__code__ = (lambda x: x - 1).__code__
    pair.misses(X)
    made.helper = lambda x: x + 8
    pair.misses(X)


def test_paddle_function_is_rebound(monkeypatch):
    pair = Pair(lambda x: ACTIVATION(x))
    pair.misses(X)
    monkeypatch.setitem(HERE, "ACTIVATION", F.tanh)
    pair.misses(X)


def test_method_is_patched(monkeypatch):
    config, pair = Config(), Pair(lambda config, x: config.scaled(x))
    pair.misses(config, X)
    monkeypatch.setattr(Config, "scaled", lambda _, x: x * 3)
    pair.misses(config, X)
    config.scaled = lambda x: x * 4
    pair.misses(config, X)


def test_argument_object_is_mutated_or_replaced_at_the_same_address():
    pair = Pair(lambda config, x: x * config.depth)
    config = Config()
    pair.misses(config, X)
    config.depth = 4
    pair.misses(config, X)
    for depth in (5, 6, 5):
        del config
        config = Config()
        config.depth = depth
        pair.agrees(config, X)


@pytest.mark.parametrize(
    "function",
    [
        lambda o, x: x * getattr(o, "extra", 2),
        lambda o, x: x + 1 if hasattr(o, "extra") else x - 1,
    ],
)
def test_missing_attribute_appears(function):
    config, pair = Config(), Pair(function)
    pair.misses(config, X)
    config.extra = 5
    pair.misses(config, X)


def test_equal_values_that_behave_differently():
    pair = Pair(lambda x, v: (x + 1, v[0] * 1, repr(v[0])))
    for value in (1, True, 1.0):
        pair.misses(X, (value,))
    signs = Pair(lambda x, v: x * math.copysign(1, -v))
    signs.agrees(X, 0.0)
    signs.agrees(X, -0.0)


def test_nan_hits():
    pair = Pair(lambda x, v: paddle.isnan(x + v))
    pair.misses(X, float("nan"))
    pair.hits(X, float("nan"))


@pytest.mark.parametrize(
    ("function", "second"),
    [
        (lambda d, x: x * next(iter(d.values())), {"b": 2, "a": 1}),
        (lambda d, x: (x + 1, list(d.keys())), {"a": 1, "c": 2}),
        (lambda d, x: x * d.get("c", 7), {"a": 1, "c": 2}),
    ],
)
def test_dict_keys_and_their_order(function, second):
    pair = Pair(function)
    pair.misses({"a": 1, "b": 2}, X)
    pair.misses(second, X)


def test_number_of_starred_arguments():
    pair = Pair(lambda *xs, **named: paddle.stack([*xs, *named.values()]))
    pair.misses(X, X)
    pair.misses(X, X, X)
    pair.misses(X, X, more=X + 1)


@pytest.mark.parametrize("order", [1, -1])
def test_arguments_become_the_same_tensor(order):
    pair = Pair(lambda x, y: x + y if x is y else x - y)
    for x, y in [(X, X), (X, X + 1)][::order]:
        pair.misses(x, y)


@pytest.mark.parametrize("order", [1, -1])
def test_arguments_become_the_same_list(order):
    def f(a, b, x):
        a[0] = 5
        return x * b[0]

    pair = Pair(f)
    for shared in [True, False][::order]:
        a = [1]
        expected = X * (5 if shared else 1)
        assert paddle.equal_all(pair.fast(a, a if shared else [1], X), expected)
    assert pair.stats.compiles == 2


def test_layout_dtype_and_gradient_flag():
    pair = Pair(lambda x: (x * 2).reshape([-1]))
    for x in (X, tensor(3, 2).T, tensor(2, 6)[:, ::2], X.astype("float64")):
        pair.misses(x)
    pair.misses(tensor(2, 3, grad=True))


def test_subclass_stands_in():
    class Odd(paddle.Tensor):
        def __add__(self, other):
            return "odd"

    pair = Pair(lambda x: x + 1)
    pair.misses(X)
    with pytest.raises(pyhook.CompileError, match="x is of the subclass Odd"):
        pair.fast(Odd(X))
    assert Pair(pair.eager, fallback=True).fast(Odd(X)) == "odd"


def test_zero_elements_leave_other_sizes_compiled():
    pair = Pair(lambda x: (x + 1).sum(0))
    with pytest.raises(pyhook.CompileError, match="0 size"):
        pair.fast(paddle.ones([0, 3]))
    pair.misses(X)
    pair.hits(tensor(5, 3))
    with pytest.raises(pyhook.CompileError):
        pair.fast(paddle.ones([0, 3]))
    Pair(pair.eager, fallback=True).agrees(paddle.ones([0, 3]))


def test_gradient_mode():
    x, pair = tensor(2, 3, grad=True), Pair(lambda x: x * 2)
    with paddle.no_grad():
        pair.misses(x)
    pair.misses(x)
    with paddle.no_grad():
        pair.hits(x)


def test_default_dtype():
    pair = Pair(lambda: paddle.ones([2]) * 2)
    pair.misses()
    paddle.set_default_dtype("float64")
    try:
        pair.misses()
    finally:
        paddle.set_default_dtype("float32")


def test_mixed_precision(monkeypatch):
    # On a CPU auto_cast leaves the tracer alone, so its settings are made here.
    tracer, pair = paddle.base.framework._dygraph_tracer(), Pair(lambda x: x + 1)
    pair.misses(X)
    monkeypatch.setattr(tracer, "_amp_dtype", "bfloat16")
    pair.misses(X)
    monkeypatch.setattr(tracer, "_amp_level", paddle.framework.core.AmpLevel.O1)
    pair.misses(X)


def test_static_mode_is_left_to_paddle():
    pair = Pair(lambda: paddle.ones([2]) * 2)
    pair.misses()
    with paddle.base.framework._dygraph_guard(None):
        assert isinstance(pair.fast(), paddle.pir.Value)
    pair.hits()


class Mode(enum.Enum):
    UP, DOWN = 1, 2


@dataclasses.dataclass
class Point:
    scale: int
    offset: paddle.Tensor


KINDS = {
    "enum": (lambda x, v: x + 1 if v == Mode.UP else x - 1, Mode.UP, Mode.DOWN),
    "dataclass": (lambda x, v: x * v.scale + v.offset, Point(2, X), Point(3, X)),
    "slice": (lambda x, v: x[v] * 2, slice(0, 1), slice(0, 2)),
    "range": (lambda x, v: x * sum(v), range(2), range(3)),
    "dtype": (lambda x, v: x.astype(v), paddle.float64, paddle.int32),
    "string": (lambda x, v: x + len(v), "a", "ab"),
    "NumPy scalar": (lambda x, v: x * v.item(), np.float32(2), np.float32(3)),
    "NumPy array": (lambda x, v: (x + 1, np.add(v, v)), np.ones(2), np.ones(2, "float32")),
    "partial": (
        lambda x, v: v(x),
        functools.partial(paddle.scale, scale=2),
        functools.partial(paddle.scale, scale=3),
    ),
    "class": (lambda x, v: v()(x), paddle.nn.ReLU, paddle.nn.Tanh),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_variable_has_native_guards(kind):
    function, first, second = KINDS[kind]
    pair = Pair(function, strict=True)
    pair.misses(X, first)
    pair.misses(X, second)
    gc.collect()
    pair.hits(X, first)
    assert "Python-lambda guards: 0" in pair.explanation


ELSEWHERE = """
K = 2
def scaled(x): return x * K
class Made:
    shift = 1
    def apply(self, x): return x * K + self.shift + type(self).shift
"""
BEHIND_NO_PATH = {
    "object as a default": (
        "class C: k = 2\nc = C()\ndef h(x, c=c): return x * c.k\ndef f(x): return h(x)",
        ["c.k = 3", "del c.k; C.k = 5"],
    ),
    "function as a default": (
        "def h(x, g=other.scaled): return g(x)\ndef f(x): return h(x)",
        ["other.K = 3", "other.scaled.__code__ = (lambda x: x + 1).__code__"],
    ),
    "object made by the call": (
        "def f(x): return other.Made().apply(x)",
        [
            "other.K = 3",
            "other.Made.shift = 4",
            "other.Made.apply = lambda self, x: x - 1",
            "other.Made.__init__ = lambda self: setattr(self, 'apply', paddle.sin)",
        ],
    ),
    "property": (
        "class C:\n k = 2\n v = property(lambda s: s.k * other.K)\nc = C()\nf = lambda x: x * c.v",
        ["c.k = 3", "other.K = 5", "C.v = property(lambda s: 9)", "C.v = 4"],
    ),
    "another object's method": (
        "a, b = other.Made(), other.Made()\nb.shift, a.g = 7, b.apply\nf = lambda x: a.g(x)",
        ["b.shift = 3", "a.g = a.apply"],
    ),
    "class method": (
        "class C:\n k = 2\n g = classmethod(lambda c: c.k)\nc = C()\nf = lambda x: x * c.g()",
        ["c.k = 9; C.k = 3"],
    ),
    "special method appears": (
        "class C: pass\nc = C()\ndef f(x): return x + 1 if c else x - 1",
        ["def __bool__(self): return False\nC.__bool__ = __bool__"],
    ),
}


@pytest.mark.parametrize("case", BEHIND_NO_PATH)
def test_state_that_sot_reaches_by_no_path(case):
    source, changes = BEHIND_NO_PATH[case]
    made = module(source, other=module(ELSEWHERE), paddle=paddle)
    pair = Pair(made.f, strict=True)
    pair.misses(X)
    for change in changes:
        exec(change, vars(made))
        pair.misses(X)
