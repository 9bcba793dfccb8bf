"""Programs for which SOT alone keeps a stale answer, or gives another than Python's."""

import collections
import gc

import paddle
import pytest
from paddle_checks import Pair, assert_same, compiled, tensor

import pyhook
from pyhook.backends.paddle import _entries

X = tensor(2, 3)
WHOLE = paddle.to_tensor([1, -2, 3])
Point = collections.namedtuple("Point", "x y")


class Bag:
    def __init__(self, **items):
        self.__dict__.update(items)


CASES = {
    "key of a constant dict": (lambda v: X + {1: 5, 2: 6}.get(v, 0), [1, 2, 3, None]),
    "range of an integer that varies": (lambda v: X + sum(range(v)), [1, 2, 3, 0, 7]),
    "max of an integer that varies": (lambda v: X + max(v, 2), [1, 2, 3]),
    "power past 64 bits": (lambda v: (X + 1, v**30), [1, 2, 7]),
    "product past 64 bits": (lambda v: (X + 1, v * v), [1, 2, 2**40]),
    "integer times a float": (lambda v: (X + 1, v * 0.1), [1, 2, 7]),
    "quotient's dtype": (lambda v: WHOLE * (v / 2), [1, 2, 7]),
    "integer in a format": (lambda v: X + len("%s" % v), [1, 2, 30]),  # noqa: UP031
    "copy of an ordered dict": (lambda v: (X + 1, v.copy()), [collections.OrderedDict(a=1), {}]),
    "class of a named tuple": (lambda v: X + isinstance(v, Point), [Point(1, 2), (1, 2)]),
    "class of a parameter": (
        lambda v: X + isinstance(v, paddle.base.framework.EagerParamBase),
        [paddle.create_parameter([1], "float32"), X],
    ),
    "outputs with no gradient": (
        lambda v: (v.argmax(), paddle.zeros_like(v), X + v.numel(), v // 2, v * 2),
        [tensor(3, grad=True)],
    ),
    "no dimensions": (lambda v: v + 1, [paddle.to_tensor(1), paddle.to_tensor([1])]),
    "class method in C": (lambda v: (X + 1, dict.fromkeys([v])), ["a", "b"]),
}


@pytest.mark.parametrize("case", CASES)
def test_agrees_with_eager_mode(case):
    function, values = CASES[case]
    pair = Pair(function)
    for value in values:
        pair.agrees(value)
        pair.hits(value)


def test_attributes_set_through_the_instance_dict():
    pair = Pair(lambda name: X + getattr(Bag(a=1), name, 0))
    for name in "abab":
        pair.agrees(name)


def test_index_of_a_missing_item_raises():
    with pytest.raises(ValueError, match="not in list"):
        compiled(lambda items: X + items.index(2))([1])


def test_value_that_is_new_on_each_read_is_tried_once():
    class Maker:
        def __getattr__(self, name):
            if name != "act":
                raise AttributeError(name)
            return lambda x: x + 1

    pair = Pair(eval("lambda: maker.act(X)", {"maker": Maker(), "X": X}), fallback=True)
    for _ in range(3):
        pair.agrees()
    assert pair.stats.misses == 1
    assert "different each time it is read" in pair.explanation


def test_short_lived_layers_stop_costing_translations(monkeypatch):
    monkeypatch.setattr(_entries, "_MOST_WASTED", 2)
    fast = compiled(lambda layer: layer(X), fallback=True)
    for _ in range(4):
        assert_same(fast(paddle.nn.Tanh()), X.tanh())
        gc.collect()
    assert pyhook.stats(fast).compiles == 2
    assert "short-lived objects" in pyhook.explain(fast).details
