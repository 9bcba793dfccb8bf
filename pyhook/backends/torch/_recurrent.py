"""Traces `nn.LSTM`, `nn.GRU` and `nn.RNN`.

torch's own decomposition leaves out the dropout between layers. If a gradient is needed it also
unrolls an LSTM over time, which takes Inductor minutes for each length.
"""

from typing import Any

import torch

from pyhook.backends._tracing.floats import pin
from pyhook.compiler import Refusal

_MOST_UNROLLED_STEPS = 128  # of all layers and directions; each is some 50 operations in training
_LSTM_MODE = 2  # oneDNN's number for it
_STACKS = (torch.lstm, torch.gru, torch.rnn_tanh, torch.rnn_relu)


def _is_fused(function: Any, x: torch.Tensor, states: list[torch.Tensor]) -> bool:
    """Whether eager mode runs each layer as one operation of oneDNN."""
    return (
        function is torch.lstm
        and (x.is_cpu and x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu"))
        and (torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled)
        and states[0].shape[2] == states[1].shape[2]
    )


def _fused_layer(x: torch.Tensor, states: list[Any], weights: Any, train: bool) -> Any:
    directions, _, width = states[0].shape
    count, results = len(weights) // directions, []
    for index in range(directions):
        own = list(weights[index * count : (index + 1) * count])
        has_biases = len(own) == 4
        if not has_biases:
            own += [torch.zeros_like(weight) for weight in own]
        start = [state[index].contiguous() for state in states]
        options: Any = index == 1, [], _LSTM_MODE, width, 1, has_biases, False, False, train
        results.append(torch.mkldnn_rnn_layer(x.contiguous(), *own, *start, *options))
    outputs, hidden, cell, _ = zip(*results, strict=True)
    joined = torch.cat(outputs, 2) if directions == 2 else outputs[0]
    return joined, torch.stack(hidden), torch.stack(cell)


def call_by_layers(function: Any, args: list[Any]) -> Any:
    """NotImplemented for any other function."""
    if not any(function is each for each in _STACKS) or len(args) != 9:
        return NotImplemented
    if type(args[3]) is not bool:
        raise Refusal("has a recurrent layer over a packed sequence")
    x, hidden, weights, has_biases, layers, dropout, train, is_two_way, is_batch_first = args
    x = x.transpose(0, 1) if is_batch_first else x
    states = list(hidden) if function is torch.lstm else [hidden]
    directions, count, finals = 1 + is_two_way, len(weights) // layers, []
    is_fused = _is_fused(function, x, states)
    if not is_fused and x.shape[0] * layers * directions > _MOST_UNROLLED_STEPS:
        raise Refusal(f"has a recurrent layer with over {_MOST_UNROLLED_STEPS} steps to unroll")
    for layer in range(layers):
        if layer and train and dropout:
            x = torch.dropout(x, pin(dropout), True)
        start = [state[layer * directions : (layer + 1) * directions] for state in states]
        own = weights[layer * count : (layer + 1) * count]
        if is_fused:
            x, *final = _fused_layer(x, start, own, train)
        else:
            given = start if function is torch.lstm else start[0]
            x, *final = function(x, given, own, has_biases, 1, 0.0, train, is_two_way, False)
        finals.append(final)
    return x.transpose(0, 1) if is_batch_first else x, *map(torch.cat, zip(*finals, strict=True))
