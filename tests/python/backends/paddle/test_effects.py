"""Writes, in-place operations and gradients that SOT alone would drop or get wrong."""

import copy
import functools
import random

import paddle
import paddle.nn.functional as F
import pytest
from paddle import nn
from paddle_checks import Pair, assert_same, compiled, tensor

import pyhook

X = tensor(2, 3)

IN_PLACE = {
    "method": lambda x: (x.scale_(2), x + 1),
    "function": lambda x: (F.relu_(x), x + 1),
    "out": lambda x: (paddle.add(X, X, out=x), x + 1),
    "output": lambda x: (paddle.assign(X * 2, x), x + 1),
    "of its own tensor": lambda x: ((y := x + 1).scale_(2), y + 1),
}


@pytest.mark.parametrize("case", IN_PLACE)
def test_operation_in_place(case):
    fast, ours, theirs = compiled(IN_PLACE[case]), X.clone(), X.clone()
    for _ in range(2):
        assert_same((fast(ours), ours), (IN_PLACE[case](theirs), theirs))
    assert pyhook.stats(fast).hits > 0


def counting():
    count = 0

    def step():
        nonlocal count
        count += 1
        return count

    return step


def counting_elsewhere():
    namespace = {"COUNT": 0}
    exec("def step():\n global COUNT\n COUNT += 1\n return COUNT", namespace)
    return namespace["step"]


@pytest.mark.parametrize(
    "make", [counting, counting_elsewhere, lambda: functools.lru_cache(counting())]
)
def test_helper_with_state_of_its_own(make):
    fast, ours, theirs = compiled(lambda step: X * step()), make(), make()
    for _ in range(3):
        assert_same(fast(ours), X * theirs())


class Doubling:
    reads, _value = 0, 1

    @property
    def value(self):
        self.reads += 1
        return self._value

    @value.setter
    def value(self, given):
        self._value = given * 2


def test_property_runs_once_and_sees_earlier_writes():
    def f(holder):
        holder._value = 5
        first = X * holder.value
        holder.value = 3
        return first + holder.value

    fast, ours, theirs = compiled(f), Doubling(), Doubling()
    for _ in range(3):
        assert_same((fast(ours), vars(ours)), (f(theirs), vars(theirs)))


def test_model_that_updates_its_own_buffer():
    class Running(nn.Layer):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", paddle.zeros([3]))

        def forward(self, x):
            self.total = self.total + x.mean(0)
            return x + self.total

    model = Running()
    twin, fast = copy.deepcopy(model), compiled(model)
    for _ in range(3):
        assert_same((fast(X), model.total), (twin(X), twin.total))
    assert pyhook.stats(fast).hits == 2


def test_random_numbers_are_eager_modes():
    def draws(function):
        paddle.seed(3)
        random.seed(3)
        return [function(X) for _ in range(3)]

    def f(x):
        return F.dropout(x, 0.5) + paddle.rand([2, 3]) + random.random()

    assert_same(draws(compiled(f)), draws(f))


def test_positional_only_parameter_and_a_graph_break():
    def f(x, /, *rest, k=1):
        if (x * k).sum() > -1e9:
            return x + len(rest)
        return None

    Pair(f).misses(X, 1, k=3)


def test_decorated_model_within_a_decorated_model():
    model = nn.Sequential(nn.Linear(3, 3), nn.Tanh())
    inner = compiled(model)
    pair = Pair(lambda x, layer: layer(x + 1) * 2)
    pair.misses(X, inner)
    assert pyhook.stats(inner).compiles == 1


def hooked(x):
    y = x * 2
    z = y * y
    y.register_hook(lambda gradient: gradient * 10)
    return z.sum()


def penalised(x):
    (slope,) = paddle.grad((x * x * x).sum(), x, create_graph=True)
    return slope.sum()


@pytest.mark.parametrize("f", [hooked, penalised])
def test_function_that_uses_the_tape_stays_in_eager_mode(f):
    fast, ours, theirs = compiled(f, fallback=True), tensor(3, grad=True), tensor(3, grad=True)
    fast(ours).backward()
    f(theirs).backward()
    assert_same(ours.grad.numpy(), theirs.grad.numpy())
    assert "needs eager mode's tape" in pyhook.explain(fast).details


def test_unused_operation_still_raises():
    def f(x, index):
        paddle.gather(x, index)
        return x * 2

    pair = Pair(f)
    pair.misses(X, paddle.to_tensor([1]))
    with pytest.raises(Exception) as expected:
        f(X, paddle.to_tensor([7]))
    with pytest.raises(expected.type):
        pair.fast(X, paddle.to_tensor([7]))


def test_unused_operation_still_draws():
    def f(x):
        paddle.rand([4])
        return x + paddle.rand([3])

    fast = compiled(f)
    for _ in range(2):
        paddle.seed(1)
        ours = fast(X)
        paddle.seed(1)
        assert_same(ours, f(X))
    assert pyhook.stats(fast).hits == 1


def test_call_that_only_a_static_graph_accepts_raises():
    def f(x):
        return paddle.where(x > 0, x, 0)

    with pytest.raises(Exception) as expected:
        f(X)
    fast = compiled(f)
    for _ in range(3):
        with pytest.raises(expected.type):
            fast(X)
