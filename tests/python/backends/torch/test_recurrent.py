"""nn.LSTM, nn.GRU and nn.RNN, over sequences of many lengths."""

import copy

import pytest
import torch
from torch import nn
from torch_checks import accelerated, assert_same, sample
from uncompiled import without_inductor  # noqa: F401

import pyhook

tracing_only = pytest.mark.usefixtures("without_inductor")


def loss_of(layer, x):
    output, state = layer(x)
    return output.square().mean() + state[-1].mean()


def gradients(loss, layer, lengths, **options):
    torch.manual_seed(0)
    for length in lengths:
        x = sample(3, length, 4).requires_grad_()
        yield torch.autograd.grad(loss(layer, x), [x, *layer.parameters()], **options)


def test_an_lstm_trains_at_any_length_with_two_entries():
    def step(layer, optimizer, x):
        optimizer.zero_grad()
        loss = loss_of(layer, x)
        loss.backward()
        optimizer.step()
        return loss.item()

    fast, layer, outcomes = accelerated(step), nn.LSTM(4, 5, 2, batch_first=True), []
    for function, own in ((fast, copy.deepcopy(layer)), (step, layer)):
        optimizer = torch.optim.SGD(own.parameters(), lr=0.1)
        losses = [function(own, optimizer, sample(3, length, 4)) for length in range(10, 33)]
        outcomes.append((losses, own.state_dict()))
    assert_same(*outcomes, rtol=1e-4, atol=1e-5)
    assert pyhook.stats(fast).compiles <= 2 and pyhook.stats(fast).hits >= 19


@tracing_only
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (nn.LSTM, {"bidirectional": True, "batch_first": True}),
        (nn.LSTM, {"bias": False}),
        (nn.GRU, {"bidirectional": True}),
        (nn.RNN, {"batch_first": True}),
    ],
)
def test_dropout_between_layers_is_eager_modes(kind, options):
    fast, layer = accelerated(loss_of), kind(4, 5, 2, dropout=0.4, **options)
    assert_same(*(list(gradients(each, layer, [2, 2, 2])) for each in (fast, loss_of)))
    assert pyhook.stats(fast).hits


def test_an_lstm_with_backward_outside_and_second_derivatives():
    fast, layer = accelerated(loss_of), nn.LSTM(4, 5)
    assert_same(*(list(gradients(each, layer, [2, 2])) for each in (fast, loss_of)))
    firsts = (next(gradients(each, layer, [2], create_graph=True)) for each in (fast, loss_of))
    assert_same(*(torch.autograd.grad(x[0].square().sum(), layer.weight_hh_l0) for x in firsts))
    assert pyhook.stats(fast).hits == 2


def test_a_long_sequence_is_not_unrolled():
    fast, layer = pyhook.accelerate(loss_of), nn.GRU(4, 5, batch_first=True)
    assert_same(fast(layer, sample(3, 200, 4)), loss_of(layer, sample(3, 200, 4)))
    assert "steps to unroll" in pyhook.explain(fast).details
