"""oneDNN's LSTM layer, as operators that compiled code can train with.

torch's own keeps what its backward pass needs only while gradients are on, and compiled code runs
with them off.
"""

from typing import Any

import torch

_FORWARD = torch.ops.aten.mkldnn_rnn_layer.default
_BACKWARD = torch.ops.aten.mkldnn_rnn_layer_backward.default
_TENSORS = 7  # the input, four weights and two states, which come first


def _shaped(results: Any, likes: Any) -> list[torch.Tensor]:
    """Each gets memory of its own, and the layout that Inductor expects."""
    return [
        x.reshape(like.shape).clone(memory_format=torch.contiguous_format)
        if x.numel() == like.numel()
        else torch.zeros_like(like)  # A layer without biases has other tensors in their place.
        for x, like in zip(results, likes, strict=True)
    ]


def _plain(args: Any) -> list[Any]:
    return [x.detach().contiguous() if isinstance(x, torch.Tensor) else x for x in args]


def _forward(*args: Any) -> Any:
    with torch.enable_grad():
        output, *states, workspace = _FORWARD(*_plain(args))
    return output, *_shaped(states, args[5:_TENSORS]), workspace


def _fake_forward(*args: Any) -> Any:
    x, hidden, cell = args[0], args[5], args[6]
    shapes = (*x.shape[:2], hidden.shape[-1]), hidden.shape, cell.shape
    return *map(x.new_empty, shapes), x.new_empty(1, dtype=torch.uint8)  # Its size is oneDNN's.


def _backward(*args: Any) -> Any:
    return tuple(_shaped(_BACKWARD(*_plain(args)), args[:_TENSORS]))


def _fake_backward(*args: Any) -> Any:
    return tuple(x.new_empty(x.shape) for x in args[:_TENSORS])


def _save(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.save_for_backward(*inputs[:_TENSORS], *output)
    ctx.options = inputs[_TENSORS:]


def _gradients(context: Any, *gradients: Any) -> Any:
    *tensors, workspace = context.saved_tensors
    if torch.is_grad_enabled():  # This is `create_graph=True`, which torch's own operator allows.
        inputs = [x.view_as(x) if x.requires_grad else x.detach().requires_grad_() for x in tensors]
        outputs = _FORWARD(*inputs[:_TENSORS], *context.options)[:3]
        options = {"create_graph": True, "allow_unused": True}
        results = torch.autograd.grad(outputs, inputs[:_TENSORS], gradients[:3], **options)
    else:
        reverse, sizes, mode, width, layers, biases, two_way, batch_first, train = context.options
        others = reverse, mode, width, layers, biases, train, two_way, sizes, batch_first
        results = REPLACED[_BACKWARD](*tensors, *gradients[:3], *others, workspace)
    return *results, *[None] * len(context.options)


_operators = torch.library.Library("pyhook", "FRAGMENT")


def _like(original: Any, real: Any, fake: Any) -> Any:
    name = _operators.define(str(original._schema).removeprefix("aten::"))
    _operators.impl(name, real, "CPU")
    _operators.impl(name, fake, "Meta")
    return getattr(torch.ops.pyhook, name).default


REPLACED = {
    _FORWARD: _like(_FORWARD, _forward, _fake_forward),
    _BACKWARD: _like(_BACKWARD, _backward, _fake_backward),
}
torch.library.register_autograd(REPLACED[_FORWARD], _gradients, setup_context=_save, lib=_operators)


def trainable(operation: Any, args: Any) -> Any:
    """The operator that a graph has to use in place of this one."""
    is_needed = operation is _BACKWARD or (
        operation is _FORWARD
        and torch.is_grad_enabled()
        and any(x.requires_grad for x in args[:_TENSORS])
    )
    return REPLACED[operation] if is_needed else operation
