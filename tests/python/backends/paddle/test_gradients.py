"""Uses of the tape that a static graph's backward pass could not serve."""

import copy

import numpy as np
import paddle
import pytest
from paddle import nn
from paddle.jit.sot.utils import min_graph_size_guard
from paddle_checks import Pair, assert_same, compiled, tensor

import pyhook
from pyhook.backends import paddle as backend


@pytest.fixture(params=["accelerate", "install"])
def accelerated(request):
    """Makes something fast, and proves afterwards that its graph was hit."""
    counted = []

    def make(function):
        if request.param == "accelerate":
            counted.append(compiled(function))
            return counted[-1]
        counted.append(type(function).forward if isinstance(function, nn.Layer) else function)
        return paddle.jit.to_static(function)

    with min_graph_size_guard(0):
        if request.param == "install":
            backend.install()
        try:
            yield make
            assert all(pyhook.stats(each).hits for each in counted)
        finally:
            backend.uninstall()


def wave(x):
    return (x * 3).sin() * x


class Field(nn.Layer):
    def __init__(self, middle):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(3, 4), middle, nn.Tanh())
        self.gain = self.create_parameter([4])

    def forward(self, x):
        return self.layers(x) * self.gain


def weights_of(function):
    return function.parameters() if isinstance(function, nn.Layer) else []


def gradients(tensors):
    return [None if each.grad is None else each.grad.numpy() for each in tensors]


def penalty(run, weights):
    x = tensor(5, 3, grad=True)
    y = run(x * 2).tanh()
    (slope,) = paddle.grad(y, x, create_graph=True)
    (y.sum() + (slope * slope).sum()).backward()
    return slope, gradients([x, *weights])


def two_passes(run, weights):
    x = tensor(5, 3, grad=True)
    y = run(x)
    y.sum().backward(retain_graph=True)
    (y * y).sum().backward()
    return gradients([x, *weights])


@pytest.mark.parametrize(
    ("make", "uses"),
    [
        (lambda: wave, [penalty, two_passes]),
        (lambda: Field(nn.Sigmoid()), [penalty, two_passes]),
        (lambda: Field(nn.BatchNorm1D(4)), [penalty, two_passes]),
        (lambda: Field(nn.Dropout()), [two_passes] * 2),
    ],
    ids=["function", "layer", "statistics", "dropout"],
)
def test_gradients_are_eager_modes(accelerated, make, uses):
    paddle.seed(0)
    ours = make()
    theirs, fast = copy.deepcopy(ours), accelerated(ours)
    for use in uses:
        results = []
        for run, owner in ((fast, ours), (theirs, theirs)):
            paddle.seed(1)
            found = use(run, weights_of(owner))
            results.append([found, [w.numpy() for w in weights_of(owner)], paddle.rand([2])])
        paddle.utils.map_structure(assert_close, *results)


def assert_close(actual, expected):
    if expected is None:
        assert actual is None
    else:
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: (a.tanh(), b.tanh()),
        lambda a, b: (a * (b > 0).astype("float32"), None),
        lambda a, b: (a + paddle.zeros_like(b), b.argmax()),
    ],
)
def test_input_that_a_pass_does_not_reach_gets_no_gradient(function):
    fast = compiled(function)
    for _ in range(2):
        a, b = tensor(3, grad=True), tensor(3, grad=True)
        fast(a, b * 2)[0].sum().backward()
        assert a.grad is not None
        assert b.grad is None
    assert pyhook.stats(fast).hits == 1


def test_gradient_of_one_output_with_respect_to_another():
    def function(x):
        hidden = x * 2
        return hidden, hidden * hidden

    fast = compiled(function)
    for _ in range(2):
        hidden, squared = fast(tensor(3, grad=True))
        assert_same(paddle.grad(squared, hidden)[0], hidden.detach() * 2)
    assert "run one operation at a time" in pyhook.explain(fast).details
    assert pyhook.stats(fast).hits == 1


def written(x, n):
    y = x * 2
    y[: n - 2] = x[2:]
    return y


WITH_SIZES = {
    "reshape": lambda x, n: (x * 2).reshape([x.shape[0], 2, -1]).sum(1) * n,
    "inner size": lambda x, n: x / (x * 2).reshape([-1, 2]).shape[0],
    "slice": lambda x, n: x[: n - 1] + x[1 : x.shape[0]],
    "new tensors": lambda x, n: (
        x * paddle.arange(n).astype("float32")[:, None] + paddle.ones([n, 4])
    ),
    "split": lambda x, n: paddle.split(x * 2, [1, n - 1])[1].tile([n, 1]),
    "integer result": lambda x, n: (x * 2, n // 2 + x.shape[0], n > 2),
    "repeats": lambda x, n: n / x.repeat_interleave(n, 0),
    "write": written,
    "NumPy": lambda x, n: x * paddle.to_tensor(np.arange(4, dtype="float32")) - n,
}


@pytest.mark.parametrize("name", WITH_SIZES)
def test_sizes_that_vary(name):
    pair = Pair(WITH_SIZES[name])
    for n in (3, 4, 5):
        pair.agrees(tensor(n, 4, grad=True), n)
    pair.hits(tensor(5, 4, grad=True), 5)
