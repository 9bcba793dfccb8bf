"""Training steps in which autograd calls back into Python, and steps that use other libraries."""

import gc
import types

import einops
import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch_checks import accelerated, assert_same, sample
from uncompiled import without_inductor  # noqa: F401

import pyhook

tracing_only = pytest.mark.usefixtures("without_inductor")
settings = types.SimpleNamespace(slope=0.5)


class ClippedSign(torch.autograd.Function):
    """Its gradient is not that of its forward pass."""

    @staticmethod
    def forward(ctx, x, limit):
        ctx.save_for_backward(x)
        ctx.limit = limit
        return x.sign()

    @staticmethod
    def backward(ctx, gradient):
        (x,) = ctx.saved_tensors
        return gradient * (x.abs() < ctx.limit) * settings.slope, None


class Scaled(torch.autograd.Function):
    @staticmethod
    def forward(x, state):
        return x * 2, x.argmax()

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.state = inputs[1]
        ctx.mark_non_differentiable(output[1])

    @staticmethod
    def backward(ctx, gradient, _):
        ctx.state.norms.append(gradient.norm())
        return gradient * ctx.state.scale, None


sign = ClippedSign.apply


def binarised(t, x):
    return (x @ sign(t.model[0].weight, 0.2).T).square().mean()


def scaled(t, x):
    return Scaled.apply(t.model(x), t)[0].square().mean()


def checkpointed(t, x):
    hidden = checkpoint(t.model, x, use_reentrant=False)
    return (hidden * torch.rand(8)).square().mean()


def marked(t, x):
    """transformers marks the embeddings so when checkpointing is on."""
    return checkpoint(t.model, t.model(x).requires_grad_(True), use_reentrant=False).square().mean()


def nested(t, x):
    def outer(x):
        return t.model(checkpoint(t.model, x, use_reentrant=False))

    return checkpoint(outer, x, use_reentrant=False).square().mean()


def rearranged(t, x):
    heads = einops.rearrange(t.model(x), "b (h d) -> h b d", h=2)
    return einops.reduce(einops.einsum(heads, heads, "h a d, h b d -> h a b"), "h a b ->", "mean")


def variational(t, x):
    mean, spread = t.model(x).chunk(2, 1)
    posterior = torch.distributions.Normal(mean, spread.exp())
    prior = torch.distributions.Normal(torch.zeros(4), torch.ones(4))
    choice = torch.distributions.Categorical(logits=posterior.rsample())
    gain = choice.log_prob(choice.sample()).mean() + choice.entropy().mean()
    return torch.distributions.kl_divergence(posterior, prior).mean() - gain


def unless_infinite(t, x):
    loss = t.model(x).square().mean()
    return loss if loss.isfinite() else t.model[0].bias.sum()


def step(t, x):
    t.optimizer.zero_grad()
    loss = t.loss(t, x)
    loss.backward()
    t.optimizer.step()
    return loss.item()


def trainer(loss):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8), nn.Dropout(0.3), nn.Linear(8, 8))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    scale = torch.full((8,), 3.0)
    return types.SimpleNamespace(model=model, optimizer=optimizer, loss=loss, norms=[], scale=scale)


def train(fast, ours, theirs, batches):
    """Gives how many steps were hits."""
    before, outcomes = pyhook.stats(fast), []
    for function, t in ((fast, ours), (step, theirs)):
        torch.manual_seed(1)
        losses = [function(t, x) for x in batches]
        outcomes.append((losses, t.model.state_dict(), t.norms, torch.rand(())))
    assert_same(*outcomes, rtol=1e-4, atol=1e-4)
    return pyhook.stats(fast).hits - before.hits


BATCHES = [sample() + index for index in range(6)]


@tracing_only
@pytest.mark.parametrize("loss", [scaled, marked, nested, rearranged, variational])
def test_compiles_and_follows_eager_mode(loss):
    assert train(accelerated(step), trainer(loss), trainer(loss), BATCHES) >= 3


def test_a_checkpoint_repeats_its_dropout_in_compiled_code():
    ours, theirs = trainer(checkpointed), trainer(checkpointed)
    assert train(accelerated(step), ours, theirs, BATCHES * 2) >= 8


@tracing_only
def test_an_entry_outlives_the_hooks_that_a_checkpoint_made():
    fast, ours, theirs = accelerated(step), trainer(checkpointed), trainer(checkpointed)
    assert train(fast, ours, theirs, BATCHES) >= 3
    gc.collect()
    assert train(fast, ours, theirs, BATCHES[:2]) == 2


@tracing_only
def test_marking_a_tensor_falls_back_once_that_changes_it():
    def loss(t, x):
        return t.model[0](x).requires_grad_().square().mean()

    fast, ours, theirs = pyhook.accelerate(step), trainer(loss), trainer(loss)
    assert train(fast, ours, theirs, BATCHES) >= 3
    for t in (ours, theirs):
        t.model.requires_grad_(False)
    train(fast, ours, theirs, BATCHES[:3])
    assert "requires_grad_ depends on" in str(pyhook.explain(fast).details)


@tracing_only
def test_what_only_backward_reads_is_guarded(monkeypatch):
    fast, ours, theirs = accelerated(step), trainer(binarised), trainer(binarised)
    assert train(fast, ours, theirs, BATCHES) >= 3
    monkeypatch.setattr(settings, "slope", -2.0)
    assert not train(fast, ours, theirs, BATCHES[:1])
    assert train(fast, ours, theirs, BATCHES[:2]) == 2
    monkeypatch.setattr(ClippedSign, "backward", staticmethod(lambda _, x: (x, None)))
    assert not train(fast, ours, theirs, BATCHES[:1])


@tracing_only
def test_a_branch_on_the_loss_leaves_the_weights_to_the_other_path():
    fast, ours, theirs = accelerated(step), trainer(unless_infinite), trainer(unless_infinite)
    ours.model[1] = theirs.model[1] = nn.Identity()
    assert train(fast, ours, theirs, [*BATCHES, sample() / 0, *BATCHES]) >= 9


@tracing_only
def test_a_distribution_still_checks_its_arguments():
    fast, ours, theirs = accelerated(step), trainer(variational), trainer(variational)
    assert train(fast, ours, theirs, BATCHES[:4])
    for function, t in ((fast, ours), (step, theirs)):
        with pytest.raises(ValueError, match="Expected parameter loc"):
            function(t, sample() / 0)
    assert_same(ours.model.state_dict(), theirs.model.state_dict())


@tracing_only
def test_an_effect_in_backward_happens_once(capsys):
    class Loud(torch.autograd.Function):
        forward = staticmethod(lambda _, x: x * 2)
        backward = staticmethod(lambda _, gradient: print(end="x") or gradient)

    def loss(t, x):
        return Loud.apply(t.model(x)).sum()

    train(pyhook.accelerate(step), trainer(loss), trainer(loss), BATCHES)
    assert capsys.readouterr().out == "x" * 2 * len(BATCHES)


@tracing_only
def test_a_function_that_the_recorder_cannot_replace_leaves_no_fake_gradient():
    def loss(t, x):
        return next(map(sign, [t.model[0].weight], [0.2])).sum()

    fast, ours = pyhook.accelerate(step), trainer(loss)
    assert not train(fast, ours, trainer(loss), BATCHES[:3])
    assert type(ours.model[0].weight.grad) is torch.Tensor


@tracing_only
def test_a_function_needs_no_step_without_gradients():
    fast = accelerated(lambda x: sign(x, 1) * 2)
    assert_same([fast(sample()), fast(-sample())], [sample().sign() * 2, sample().sign() * -2])
    assert pyhook.stats(fast).hits == 1
