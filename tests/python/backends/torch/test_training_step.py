"""A whole step under one decorator: zero_grad, forward, backward, clipping and the optimizer."""

import copy
import math
import types

import pytest
import torch
from torch import nn
from torch.optim import SGD, Adam, AdamW, lr_scheduler
from torch_checks import accelerated, assert_same, hit, sample
from uncompiled import without_inductor  # noqa: F401

import pyhook

LABELS = torch.tensor([0, 1, 2, 1])
tracing_only = pytest.mark.usefixtures("without_inductor")


def trainer(optimizer=SGD, scheduler=None, **options):
    torch.manual_seed(0)
    model = nn.Linear(8, 3)
    made = optimizer(model.parameters(), lr=0.01, **options)
    return types.SimpleNamespace(
        model=model, optimizer=made, scheduler=scheduler and scheduler(made), steps=0
    )


def step(t, x, y):
    t.optimizer.zero_grad()
    loss = nn.functional.cross_entropy(t.model(x), y)
    loss.backward()
    nn.utils.clip_grad_norm_(t.model.parameters(), 0.5)
    t.optimizer.step()
    if t.scheduler:
        t.scheduler.step()
    return loss


def accumulating(t, x, y):
    with torch.autocast("cpu"):
        loss = nn.functional.cross_entropy(t.model(x), y)
    (loss / 2).backward()
    t.steps += 1
    if t.steps % 2 == 0:
        t.optimizer.step()
        t.optimizer.zero_grad(set_to_none=False)
    return loss.item()


def assert_alike(ours, theirs):
    for own, other in zip(ours.model.parameters(), theirs.model.parameters(), strict=True):
        assert_same(own, other)
        assert_same(own.grad, other.grad)
    own, other = ours.optimizer.state_dict(), theirs.optimizer.state_dict()
    assert_same(own["state"], other["state"])
    assert own["param_groups"] == other["param_groups"]


def train(fast, function, ours, theirs, steps):
    for index in range(steps):
        x = sample() + index % 3
        assert_same(fast(ours, x, LABELS), function(theirs, x, LABELS))
    assert_alike(ours, theirs)


def warmed(function=step, **options):
    fast, ours, theirs = accelerated(function), trainer(**options), trainer(**options)
    train(fast, function, ours, theirs, 4)
    assert pyhook.stats(fast).hits, pyhook.explain(fast)
    return fast, ours, theirs


def test_adamw_with_a_schedule_follows_eager_mode_and_resumes_in_it():
    def make():
        return trainer(AdamW, lambda made: lr_scheduler.CosineAnnealingLR(made, 200))

    fast, ours, theirs, resumed = accelerated(step), make(), make(), make()
    train(fast, step, ours, theirs, 100)
    assert pyhook.stats(fast).hits >= 97, pyhook.explain(fast)

    weights = copy.deepcopy(ours.model.state_dict())
    with pytest.raises(IndexError, match="Target 7 is out of bounds"):
        fast(ours, sample(), torch.tensor([0, 1, 2, 7]))
    assert_same(ours.model.state_dict(), weights, rtol=0, atol=0)

    for part in ("model", "optimizer", "scheduler"):
        vars(resumed)[part].load_state_dict(vars(ours)[part].state_dict())
    train(step, step, resumed, theirs, 3)


def decaying(optimizer):
    return lr_scheduler.ExponentialLR(optimizer, 0.9)


def warm_up_then_decay(index):
    return float(index) / 4 if index < 4 else math.exp(-index / 10)


@tracing_only
@pytest.mark.parametrize(
    ("function", "options"),
    [
        (step, {"momentum": 0.9, "scheduler": lambda made: lr_scheduler.StepLR(made, 3)}),
        (step, {"scheduler": lambda made: lr_scheduler.LambdaLR(made, warm_up_then_decay)}),
        (accumulating, {"optimizer": Adam}),
        (step, {"optimizer": AdamW, "foreach": True, "scheduler": decaying}),
        (step, {"momentum": 0.9, "foreach": True, "scheduler": decaying}),
    ],
    ids=["momentum", "warm-up", "accumulation", "AdamW on lists", "SGD on lists"],
)
def test_follows_eager_mode(function, options):
    fast = accelerated(function)
    train(fast, function, trainer(**options), trainer(**options), 20)
    assert pyhook.stats(fast).hits >= 13, pyhook.explain(fast)


def negate_gradient(leaf):
    leaf.grad.neg_()


def accumulator(t):
    t.node = torch.autograd.graph.get_gradient_edge(t.model.bias).node
    return t.node


@tracing_only
@pytest.mark.parametrize(
    "change",
    [
        lambda t: t.optimizer.param_groups[0].update(lr=0.5),
        lambda t: t.model.bias.requires_grad_(False),
        lambda t: t.model.bias.register_hook(torch.neg),
        lambda t: t.model.bias.register_post_accumulate_grad_hook(negate_gradient),
        lambda t: accumulator(t).register_prehook(lambda gradients: (-gradients[0],)),
        lambda t: t.optimizer.load_state_dict(copy.deepcopy(t.optimizer.state_dict())),
    ],
    ids=["rate", "frozen", "hook", "late hook", "hook on a node", "loaded state"],
)
def test_a_change_is_followed(change):
    fast, ours, theirs = pyhook.accelerate(step), trainer(momentum=0.9), trainer(momentum=0.9)
    train(fast, step, ours, theirs, 3)
    assert pyhook.stats(fast).hits
    change(ours)
    change(theirs)
    train(fast, step, ours, theirs, 3)


@tracing_only
def test_a_gradient_that_is_there_is_added_to():
    def function(t, x, y):
        nn.functional.cross_entropy(t.model(x), y).backward()
        return x * 2

    fast, ours, theirs = warmed(function)
    kept = ours.model.bias.grad
    hit(fast, ours, sample(), LABELS)
    assert ours.model.bias.grad is kept
    for _ in range(3):
        ours.model.zero_grad()
        theirs.model.zero_grad()
        train(fast, function, ours, theirs, 1)


@tracing_only
def test_the_loss_has_a_graph_that_was_freed():
    fast, ours, _ = warmed()
    with pytest.raises(RuntimeError, match="through the graph a second time"):
        hit(fast, ours, sample(), LABELS).backward()


@tracing_only
def test_a_graph_that_can_still_be_used_is_not_lost():
    def function(weight, x):
        loss = (weight * x).sum()
        loss.backward(retain_graph=True)
        return loss

    fast, weight = pyhook.accelerate(function), sample().requires_grad_()
    for _ in range(4):
        fast(weight, sample()).backward()
    assert_same(weight.grad, sample() * 8)
    assert "has not freed" in pyhook.explain(fast).details


@tracing_only
def test_backward_reaches_what_was_computed_before_the_call():
    fast = pyhook.accelerate(lambda x: (x * 2).sum().backward(), backend="torch")
    for _ in range(3):
        fast(leaf := sample().requires_grad_())
    assert pyhook.stats(fast).hits
    for _ in range(3):
        fast((leaf := sample().requires_grad_()) * 3)
        assert_same(leaf.grad, torch.full((4, 8), 6.0))


@tracing_only
def test_distributed_data_parallel_stays_right(tmp_path):
    store = torch.distributed.FileStore(str(tmp_path / "store"), 1)
    torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    try:
        ours, theirs, reduced = trainer(), trainer(), []

        def reduce(_, bucket):
            reduced.append(1)
            (future := torch.futures.Future()).set_result(bucket.buffer().mul_(0.25))
            return future

        for t in (ours, theirs):
            t.model = nn.parallel.DistributedDataParallel(t.model)
            t.model.register_comm_hook(None, reduce)
        train(pyhook.accelerate(step, backend="torch"), step, ours, theirs, 6)
        assert len(reduced) == 12
    finally:
        torch.distributed.destroy_process_group()
