"""Calls that record gradients make Paddle's C++ calls directly, and still follow eager mode."""

import copy
import inspect
import sys
import threading

import numpy as np
import paddle
import pytest
from paddle import nn
from paddle_checks import Pair, assert_same, compiled, tensor

import pyhook


def python_run_by(function, *args):
    """The names of Paddle's Python functions that one call runs."""
    names = set()

    def note(frame, event, _):
        if event == "call" and frame.f_globals["__name__"].startswith("paddle."):
            names.add(frame.f_code.co_name)

    sys.setprofile(note)
    try:
        function(*args)
    finally:
        sys.setprofile(None)
    return names


class Mixed(nn.Layer):
    def __init__(self):
        super().__init__()
        self.image = nn.Sequential(nn.Conv2D(2, 4, 3), nn.BatchNorm2D(4), nn.Dropout())
        self.attention = nn.MultiHeadAttention(4, 2)

    def forward(self, x):
        left, right = self.image(x).flatten(2).split(2)
        return self.attention(left + 1) * right[:, :1]


def test_training_follows_eager_mode_bit_for_bit():
    eager = Mixed()
    fast, x = compiled(copy.deepcopy(eager)), tensor(4, 2, 4, 4)
    states = []
    for model in (eager, fast):
        paddle.seed(0)
        optimizer = paddle.optimizer.SGD(0.1, model.parameters())
        for step in range(4):
            model(x + step).square().mean().backward()
            optimizer.step()
            optimizer.clear_grad()
        states.append({name: value.numpy() for name, value in model.state_dict().items()})
    np.testing.assert_equal(*states)
    assert pyhook.stats(fast).hits == 3
    assert not python_run_by(fast, x) & {"forward", "linear", "conv2d", "batch_norm", "split"}


def test_function_that_reads_data_keeps_its_python():
    def function(x, labels):
        return nn.functional.relu(x).sum() + nn.functional.nll_loss(x, labels) + checked(x)

    def checked(x):
        return paddle.quantile(x, paddle.to_tensor(0.5))

    pair, labels = Pair(function), paddle.to_tensor([0, 1])
    pair.misses(tensor(2, 3, grad=True), labels)
    x = tensor(2, 3, grad=True) * 3
    pair.hits(x, labels)
    assert {"quantile", "relu"} & python_run_by(pair.fast, x, labels) == {"quantile"}


def test_size_that_varies_is_not_baked_in():
    pair = Pair(lambda x: nn.functional.relu(nn.functional.label_smooth(x)) + paddle.var(x))
    for size in (3, 4):
        pair.agrees(tensor(size, 2, grad=True))
    pair.hits(tensor(7, 2, grad=True))
    assert "relu" not in python_run_by(pair.fast, tensor(5, 2, grad=True))


def test_seed_of_the_main_program_is_seen(monkeypatch):
    pair, x = Pair(lambda x: nn.functional.dropout(x)), tensor(64, grad=True)
    for _ in range(2):
        pair.fast(x)
    assert "dropout" not in python_run_by(pair.fast, x)
    monkeypatch.setattr(paddle.static.default_main_program(), "random_seed", 5)
    pair.hits(x)


def test_flag_is_seen():
    fast, x = compiled(nn.Linear(3, 2)), tensor(2, 3)
    fast(x)
    assert "linear" not in python_run_by(fast, x)
    before = paddle.get_flags("FLAGS_use_legacy_linear")
    paddle.set_flags({name: not value for name, value in before.items()})
    try:
        assert "linear" in python_run_by(fast, x)
    finally:
        paddle.set_flags(before)


def test_error_in_the_watched_run_leaves_paddle_as_it_was():
    def namespaces():
        owners = (paddle.Tensor, paddle._C_ops, paddle.tensor.math)
        return [{name: id(value) for name, value in vars(each).items()} for each in owners]

    layer = nn.Embedding(4, 2)
    fast, before = compiled(layer), namespaces()
    with pytest.raises(ValueError, match="embedding"):
        fast(paddle.to_tensor([9]))
    assert (namespaces(), sys.getprofile()) == (before, None)
    for index in (1, 2):
        assert_same(fast(paddle.to_tensor([index])), layer(paddle.to_tensor([index])))
    assert "embedding" not in python_run_by(fast, paddle.to_tensor([3]))


def test_profiler_stays_on():
    fast, x = compiled(nn.Linear(3, 2)), tensor(2, 3)
    for _ in range(2):
        assert "linear" in python_run_by(fast, x)


def test_another_threads_operations_are_not_taken_in():
    counter, stop = paddle.zeros([1], "int64"), threading.Event()

    def count():
        while not stop.is_set():
            counter.add_(paddle.ones_like(counter))

    pair, x = Pair(nn.Sequential(*(nn.Linear(3, 3) for _ in range(4)))), tensor(2, 3)
    thread = threading.Thread(target=count)
    thread.start()
    try:
        pair.agrees(x)
    finally:
        stop.set()
        thread.join()
    reached = counter.item()
    pair.hits(x)
    assert counter.item() == reached
    assert "linear" not in python_run_by(pair.fast, x)


def doubled(function):
    return lambda *args, **kwargs: function(*args, **kwargs) * 2


def patch_function(patch, _):
    patch.setattr(nn.functional, "linear", doubled(nn.functional.linear))


def patch_with_paddles_own(patch, _):
    patch.setattr(nn.functional, "relu", nn.functional.sigmoid)


def patch_operation(patch, _):
    patch.setattr(paddle._C_ops, "relu", paddle._C_ops.tanh)


def patch_code(patch, _):
    patch.setattr(inspect.unwrap(nn.functional.relu), "__code__", (lambda x, *_, **__: -x).__code__)


def patch_defaults(patch, _):
    softmax = inspect.unwrap(nn.functional.softmax)
    patch.setattr(softmax, "__defaults__", (0, *softmax.__defaults__[1:]))


def patch_method(patch, block):
    cls = type(block)
    patch.setattr(cls, "compute_kv", lambda self, k, v, kv=cls.compute_kv: kv(self, k, v * 2))


def patch_instance(patch, block):
    compute_kv = block.compute_kv
    patch.setitem(vars(block), "compute_kv", lambda k, v: compute_kv(k, v * 2))


def patch_operator(patch, _):
    patch.setattr(paddle.Tensor, "__mul__", paddle.Tensor.__add__)


def warmed(function, x):
    pair = Pair(function)
    pair.misses(x)
    assert "linear" not in python_run_by(pair.fast, x)
    return pair


@pytest.mark.parametrize(
    ("apply", "grad"),
    [
        (patch_function, True),
        (patch_function, False),
        (patch_with_paddles_own, False),
        (patch_operation, True),
        (patch_code, True),
        (patch_defaults, True),
        (patch_method, False),
        (patch_instance, True),
        (patch_operator, True),
    ],
)
def test_patch_of_what_paddle_calls_is_seen(apply, grad):
    block, x = nn.MultiHeadAttention(4, 2), tensor(2, 3, 4)
    is_small = apply in (patch_function, patch_with_paddles_own, patch_operation, patch_code)
    model = nn.Sequential(nn.Linear(4, 4), nn.ReLU()) if is_small else nn.Sequential(block)
    with paddle.set_grad_enabled(grad):
        pair, before = warmed(model, x), model(x).numpy()
        with pytest.MonkeyPatch.context() as patch:
            apply(patch, block)
            assert not np.allclose(model(x).numpy(), before)
            pair.agrees(x)


@pytest.mark.parametrize("grad", [True, False])
def test_patch_runs_on_each_call_until_it_is_undone(grad):
    linear, widths = nn.functional.linear, [2]
    layer, x = nn.Linear(3, 4), tensor(2, 3)

    def function(x):
        y = layer(x)
        return y / y.shape[1]

    with paddle.set_grad_enabled(grad):
        pair = warmed(function, x)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(nn.functional, "linear", lambda **named: linear(**named)[:, : widths[0]])
            for widths[0] in (2, 2, 3, 1):
                pair.agrees(x)
            assert pair.stats.compiles == 2
        pair.agrees(x)
        pair.misses(x)
        assert "linear" not in python_run_by(pair.fast, x)
