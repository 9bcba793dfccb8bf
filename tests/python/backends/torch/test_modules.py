"""Models that change, and models that train."""

import copy
import gc
import pickle
import weakref

import pytest
import torch
from torch import nn
from torch_checks import accelerated, assert_follows, assert_same, hit, sample, warm

import pyhook


def two_layers():
    return nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 8))


MODEL_CHANGES = {
    "layer replaced": lambda model: model.__setitem__(1, nn.Linear(8, 8)),
    "layer added": lambda model: model.append(nn.Linear(8, 8)),
    "parameter replaced": lambda model: setattr(model[0], "bias", nn.Parameter(sample(8))),
    "parameter removed": lambda model: setattr(model[0], "bias", None),
    "data replaced": lambda model: setattr(model[0].weight, "data", sample(8, 8).t()),
    "forward hook": lambda model: model[1].register_forward_hook(lambda _, args, out: args[0]),
    "pre-hook": lambda model: model.register_forward_pre_hook(lambda m, args: m[0](args[0])),
    "forward patched": lambda model: setattr(model[1], "forward", lambda x: x),
}


@pytest.mark.parametrize("name", MODEL_CHANGES)
@torch.no_grad()
def test_model_change_is_followed(name):
    model = two_layers()
    assert_follows(model, lambda: MODEL_CHANGES[name](model), sample())


@torch.no_grad()
def test_global_hook_with_a_side_effect_runs_until_it_is_removed():
    model, x, seen = two_layers(), sample(), []
    fast = pyhook.accelerate(model, backend="torch")
    fast(x)
    assert pyhook.stats(fast).compiles == 1
    with nn.modules.module.register_module_forward_hook(lambda _, args, out: seen.append(out)):
        for _ in range(5):
            fast(x)
    assert [type(output) for output in seen] == [torch.Tensor] * 15
    misses = pyhook.stats(fast).misses
    assert_same(fast(x), model(x))
    assert pyhook.stats(fast).misses == misses


@torch.no_grad()
def test_weights_loaded_in_place_hit():
    model, other, x = two_layers(), two_layers(), sample()
    fast = accelerated(model)
    warm(fast, x)
    fast.load_state_dict(other.state_dict())
    assert_same(hit(fast, x), other(x))
    model[0].weight.data = sample(8, 8)
    assert_same(hit(fast, x), model(x))


@torch.no_grad()
def test_train_and_eval():
    model, x = nn.Sequential(nn.Linear(8, 8), nn.Dropout(0.5)).eval(), sample()
    fast = accelerated(model)
    assert warm(fast, x).all()
    fast.train()
    assert not warm(fast, x).all()
    fast.eval()
    assert_same(hit(fast, x), model(x))


@torch.no_grad()
def test_many_instances_share_a_decorated_method_and_its_code():
    class Model(nn.Linear):
        @accelerated
        def forward(self, x):
            return nn.functional.linear(x, self.weight, self.bias)

    models, x = [Model(8, 8) for _ in range(70)], sample()
    for model in models * 2:
        assert_same(model(x), x @ model.weight.t() + model.bias)
    assert pyhook.stats(Model.forward).hits == 70
    assert "shared with an equal graph" in pyhook.explain(Model.forward).details


@torch.no_grad()
def test_nothing_is_kept_alive():
    model, x = two_layers(), sample()
    fast = accelerated(lambda model, x: model(x))
    warm(fast, model, x)
    replaced = weakref.ref(model[0].weight)
    model[0].weight = nn.Parameter(sample(8, 8))
    gc.collect()
    assert replaced() is None
    warm(fast, model, x)
    references = [weakref.ref(value) for value in (model, x, *model.parameters())]
    del model, x
    gc.collect()
    assert [reference() for reference in references] == [None] * 6
    assert pyhook.stats(fast).entries == 0


@torch.no_grad()
def test_a_pickled_model_compiles_for_its_own_weights():
    fast, x = accelerated(two_layers()), sample()
    expected = warm(fast, x)
    restored = pickle.loads(pickle.dumps(fast))
    fast[0].weight.zero_()
    assert_same(restored(x), expected)


@pytest.mark.parametrize(("inputs", "outputs", "batches"), [(17, 6, [1]), (1000, 4001, [3, 5])])
@torch.no_grad()
def test_layers_that_do_not_go_through_blas(inputs, outputs, batches):
    model = nn.Linear(inputs, outputs)
    fast = accelerated(model)
    for size in batches:
        x = sample(inputs, size).t()
        assert_same(warm(fast, x), model(x), rtol=1e-4, atol=1e-4)
        model.weight.neg_()
        assert_same(hit(fast, x), model(x), rtol=1e-4, atol=1e-4)


def test_training_gives_eagers_loss_curve():
    torch.manual_seed(0)
    layers = [nn.Linear(8, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Dropout(0.2), nn.Linear(16, 3)]
    model = nn.Sequential(*layers)
    reference, fast = copy.deepcopy(model), accelerated(model)
    x = sample(64, 8)
    labels = x[:, :3].argmax(1)

    def train(network):
        torch.manual_seed(1)
        optimizer, losses = torch.optim.SGD(network.parameters(), lr=0.1, momentum=0.9), []
        for _ in range(40):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(network(x), labels)
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        return losses

    losses = train(fast)
    assert losses == pytest.approx(train(reference), rel=1e-3)
    assert losses[-1] < losses[0] / 2
    assert_same(model.state_dict(), reference.state_dict(), rtol=1e-3, atol=1e-4)
    assert (pyhook.stats(fast).compiles, pyhook.stats(fast).hits) == (1, 39)


def test_gradients_respect_no_grad_detach_and_retain_graph():
    def function(a, b):
        with torch.no_grad():
            frozen = a @ b
        return frozen @ b @ (b.detach() @ b), frozen

    fast, b = accelerated(function), sample(8, 8).requires_grad_()
    for size in (4, 5, 6):
        a = sample(size, 8).requires_grad_()
        (actual, frozen), (expected, _) = warm(fast, a, b), function(a, b)
        assert not frozen.requires_grad
        for weights in (torch.ones(1).expand(size, 8), sample(8, size).t()):
            gradients = [
                torch.autograd.grad(out, [a, b], weights, retain_graph=True, allow_unused=True)
                for out in (actual, expected)
            ]
            assert_same(*gradients, rtol=1e-4, atol=1e-3)
    assert pyhook.stats(fast).compiles == 2


def test_second_derivatives_and_unused_outputs():
    def function(a, b):
        return a @ a, b @ b

    a, b = sample(8, 8).requires_grad_(), (sample(8, 8) + 1).requires_grad_()

    def derivatives(outputs):
        first, unused = torch.autograd.grad(
            outputs[0].sum(), [a, b], create_graph=True, allow_unused=True
        )
        assert unused is None
        return first, torch.autograd.grad(first.square().sum(), a)

    fast = accelerated(function)
    assert_same(derivatives(warm(fast, a, b)), derivatives(function(a, b)), rtol=1e-4, atol=1e-4)
    hit(fast, a, b)[0].sum().backward()
    assert b.grad is None


def test_freezing_a_parameter_is_followed():
    model, x = nn.Linear(8, 8, bias=False), sample()
    fast = accelerated(model)
    assert warm(fast, x).requires_grad
    model.requires_grad_(False)
    assert not warm(fast, x).requires_grad


@torch.no_grad()
def test_whole_model_entry_outlasts_a_refusal():
    class Counting(nn.Module):
        def __init__(self):
            super().__init__()
            self.block = nn.Sequential(nn.Linear(8, 8, bias=False))

        def forward(self, x, log):
            if log is not None:
                log.append(1)
            return self.block(x)

    model, x, log = Counting(), sample(), []
    fast = pyhook.accelerate(model, backend="torch")
    fast(x, None)
    for _ in range(3):
        fast(x, log)
    assert len(log) == 3
    assert "has a side effect" in pyhook.explain(fast).details
    assert_same(hit(fast, x, None), model(x, None))
