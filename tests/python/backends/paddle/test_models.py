import copy
import gc
import pickle
import weakref

import numpy as np
import paddle
import pytest
from paddle import nn
from paddle_checks import Pair, assert_same, compiled, lazy_linear, tensor

import pyhook

X = tensor(2, 3)


class Net(nn.Layer):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(3, 4)
        self.act = nn.LeakyReLU(0.1)
        self.rest = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 2))
        self.gain = self.create_parameter([2])
        self.scale = 2

    def forward(self, x):
        return self.rest(self.act(self.first(x))) * self.gain * self.scale


class Gate(nn.Layer):
    def __init__(self):
        super().__init__()
        self.inner = nn.Linear(3, 3)

    def forward(self, x):
        y = self.inner(x)
        if x.sum() > 0:
            return y * 2
        return y.tanh()


def gradients(model, run, x):
    model.clear_gradients(set_to_zero=False)
    run(x).square().sum().backward()
    return [None if p.grad is None else p.grad.numpy() for p in model.parameters()]


def test_auto_picks_paddle_for_tensors_and_layers():
    for function in (Net(), lambda x: x * 2 + 1):
        fast = pyhook.accelerate(function, fallback=False)
        for _ in range(2):
            assert_same(fast(X), function(X))
        assert pyhook.stats(fast).hits == 1
        assert "Python-lambda guards: 0" in pyhook.explain(fast).details


CHANGES = {
    "hook on the model": lambda m: m.register_forward_post_hook(lambda _l, _i, out: out + 1),
    "hook on a layer": lambda m: m.first.register_forward_post_hook(lambda _l, _i, out: out + 1),
    "hook within": lambda m: m.rest[0].register_forward_pre_hook(lambda _l, args: args[0] * 2),
    "layer replaced": lambda m: setattr(m, "act", nn.Sigmoid()),
    "layer appended": lambda m: m.rest.append(nn.Sigmoid()),
    "weight replaced": lambda m: setattr(m.first, "weight", m.create_parameter([3, 4])),
    "bias removed": lambda m: setattr(m.rest[0], "bias", None),
    "setting of Paddle's layer": lambda m: setattr(m.act, "_negative_slope", 0.9),
    "setting of the model": lambda m: setattr(m, "scale", 3),
    "forward of an instance": lambda m: setattr(m.act, "forward", paddle.sin),
    "weight frozen": lambda m: setattr(m.first.weight, "stop_gradient", True),
}


@pytest.mark.parametrize("change", CHANGES)
def test_model_changes(change):
    model = Net()
    pair = Pair(model)
    pair.misses(X)
    CHANGES[change](model)
    pair.misses(X)
    assert_same(gradients(model, pair.fast, X), gradients(model, model, X))


def test_weight_is_unfrozen():
    model = Net()
    model.first.weight.stop_gradient = True
    pair = Pair(model)
    pair.misses(X)
    model.first.weight.stop_gradient = False
    assert_same(gradients(model, pair.fast, X), gradients(model, model, X))


def test_forward_of_paddles_class_is_patched(monkeypatch):
    pair, factor = Pair(Net()), [2]
    pair.misses(X)
    monkeypatch.setattr(nn.Tanh, "forward", lambda _, x: x * factor[0])
    pair.misses(X)
    factor[0] = 3
    pair.agrees(X)


def test_weights_loaded_in_place_hit():
    model = Net()
    pair = Pair(model)
    pair.misses(X)
    model.set_state_dict(Net().state_dict())
    pair.hits(X)


def test_train_and_eval():
    model = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1D(3))
    twin = copy.deepcopy(model)
    fast = compiled(model)
    for mode in ("train", "train", "eval", "eval", "train"):
        getattr(fast, mode)()
        getattr(twin, mode)()
        assert_same(fast(X), twin(X))
        np.testing.assert_allclose(model[1]._mean, twin[1]._mean, atol=1e-6)
    assert (pyhook.stats(fast).compiles, pyhook.stats(fast).hits) == (2, 3)


def test_gradients_flow_in_eval_mode():
    model = Net()
    model.eval()
    assert_same(gradients(model, compiled(model), X), gradients(model, model, X))


def test_training_gives_eager_modes_loss_curve():
    def losses(model, run):
        optimizer = paddle.optimizer.Adam(0.05, parameters=model.parameters())
        for _ in range(12):
            loss = (run(X) - 1).square().mean()
            loss.backward()
            optimizer.step()
            optimizer.clear_grad()
            yield float(loss)

    model = Net()
    twin, fast = copy.deepcopy(model), compiled(model)
    np.testing.assert_allclose(list(losses(model, fast)), list(losses(twin, twin)), rtol=1e-3)
    assert pyhook.stats(fast).hits == 11


def test_two_forward_passes_before_one_backward():
    model = Net()

    def twice(run):
        return lambda x: run(x) * run(x + 1)

    assert_same(gradients(model, twice(compiled(model)), X), gradients(model, twice(model), X))


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (paddle.vision.models.LeNet, (1, 1, 28, 28)),
        (lambda: nn.TransformerEncoderLayer(8, 2, 16, dropout=0.0), (2, 3, 8)),
    ],
)
def test_real_models_run_as_one_graph(make, shape):
    model, x = make(), tensor(*shape)
    pair = Pair(model, strict=True)
    pair.misses(x)
    assert (pair.stats.entries, pair.stats.hits) == (1, 1)
    for ours, eager in zip(gradients(model, pair.fast, x), gradients(model, model, x), strict=True):
        np.testing.assert_allclose(ours, eager, rtol=1e-2, atol=1e-3)
    with paddle.no_grad():
        pair.misses(x)


def test_sliced_and_indexed_containers():
    model = Net()
    pair = Pair(lambda x: model.rest[1:](model.rest[0](model.first(x))))
    pair.misses(X)
    model.rest[1] = nn.Sigmoid()
    pair.misses(X)


@pytest.mark.parametrize("make", [Gate, lambda: nn.Sequential(Gate(), Gate())])
def test_graph_break_within_a_model(make):
    model = make()
    pair = Pair(model)
    for x in (X.abs(), -X.abs()):
        pair.agrees(x)
        pair.hits(x)
        assert_same(gradients(model, pair.fast, x), gradients(model, model, x))
    assert "a branch on a tensor's data (test_models.py:" in pair.explanation


def test_lazy_layer_is_compiled_once_it_has_data():
    layer = lazy_linear()
    pair = Pair(lambda x: layer(x) * 2)
    with pytest.raises(pyhook.CompileError, match="a weight of Linear has no data"):
        pair.fast(X)
    for weight in layer.parameters():
        weight.initialize()
    pair.misses(X)


def test_entry_for_a_lazy_parameter_ends_when_the_data_arrives():
    def use(x, weight):
        y = x * 2
        return y @ weight if weight._is_initialized() else y

    weight, pair = lazy_linear().weight, Pair(use)
    pair.misses(X, weight)
    assert "IsNotDenseTensorHoldAllocationMatchGuard" in pair.explanation
    weight.initialize()
    pair.misses(X, weight)
    assert "weight holds data" in pair.explanation


def test_many_instances_do_not_starve_each_other():
    class Block(nn.Linear):
        @pyhook.accelerate(backend="paddle", fallback=False, max_entries=2)
        def forward(self, x):
            return x @ self.weight

    for model in [Block(3, 2) for _ in range(4)] * 2:
        assert_same(model(X), X @ model.weight)
    assert pyhook.stats(Block.forward).hits == 4


def test_translation_leaves_no_trace_on_the_model_or_in_globals():
    model = Net()
    before = [set(vars(layer)) for layer in model.sublayers(include_self=True)], set(globals())
    Pair(model).misses(X)
    after = [set(vars(layer)) for layer in model.sublayers(include_self=True)], set(globals())
    assert after == before


@pytest.mark.parametrize("make", [Net, Gate, lambda: nn.Sequential(Gate(), Gate())])
def test_dropped_model_is_freed(make):
    model, x = make(), X.abs()
    fast = compiled(model)
    fast(x)
    fast(x)
    references = [weakref.ref(item) for item in (model, x, *model.parameters())]
    del model, fast, x
    for _ in range(3):  # Paddle's own objects hide some references from the collector
        if any(reference() is not None for reference in references):
            gc.collect()
    assert [reference() for reference in references] == [None] * len(references)


def test_model_keeps_its_state_dict_and_survives_pickling():
    model = Net()
    fast = compiled(model)
    assert list(fast.state_dict()) == list(model.state_dict())
    assert_same(copy.deepcopy(fast)(X), fast(X))
    plain = compiled(nn.Tanh())
    assert_same(pickle.loads(pickle.dumps(plain))(X), plain(X))


class Stack(nn.Layer):
    def __init__(self):
        super().__init__()
        self.layers = nn.LayerList([nn.Linear(3, 3), nn.Linear(3, 3)])

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return x


def test_a_layer_list_that_is_reordered_in_place_is_refused():
    pair = Pair(Stack())
    pair.misses(X)
    pair.eager.layers._sub_layers.move_to_end("0")
    with pytest.raises(pyhook.CompileError, match="not in the order of their indices"):
        pair.fast(X)
