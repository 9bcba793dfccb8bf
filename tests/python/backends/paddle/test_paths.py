"""Each way from the frame to a value is guarded as that way, and as no other."""

import paddle
import pytest
from paddle_checks import Pair, tensor

import pyhook

X = tensor(2, 3)
rate = 2


def test_slice_of_a_list_or_tuple():
    pair = Pair(lambda x, sizes: x * sum(sizes[1:]))
    for sizes in ([1, 2, 3], [1, 2, 4], (1, 2, 3), (1, 5, 3)):
        pair.misses(X, sizes)


def test_global_that_has_the_name_of_a_parameter(monkeypatch):
    def function(x, rate):
        def inner():
            global rate
            return rate

        return x * inner() + rate

    pair = Pair(function)
    pair.misses(X, 2)
    monkeypatch.setitem(globals(), "rate", 3)
    pair.misses(X, 2)


def test_class_of_a_default_argument_is_replaced():
    class First:
        pass

    class Second:
        pass

    default = First()

    def helper(x, option=default):
        return x * 2 if isinstance(option, First) else x * 3

    pair = Pair(lambda x: helper(x))
    pair.misses(X)
    default.__class__ = Second
    pair.misses(X)


def test_contents_of_an_object_that_is_also_compared_by_identity():
    names = {"CHOSEN": {1}, "OTHER": {1}}
    pair = Pair(eval("lambda x: x * int(1 in CHOSEN) if CHOSEN is not OTHER else x", names))
    pair.misses(X)
    names["CHOSEN"].clear()
    pair.misses(X)


def test_recurrent_layer_is_named_as_the_reason():
    layer = paddle.nn.LSTM(3, 2)
    with pytest.raises(pyhook.CompileError, match="LSTM is a recurrent layer"):
        Pair(lambda x: layer(x)[0] * 2).fast(tensor(1, 2, 3))
