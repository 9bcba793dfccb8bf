"""Guards on the state of torch that only some graphs depend on."""

from collections.abc import Iterable

import torch
from torch.utils import checkpoint

from pyhook import guards as g
from pyhook.compiler import CallExpr, ObjectExpr, Refusal

_top_saved_tensor_hooks = torch._C._autograd._top_saved_tensors_default_hooks


def saved_tensor_guard() -> g.GuardNode:
    """For a call that builds autograd's graph. Refuses while hooks see each tensor that is saved.

    Checkpointing runs a call twice, and needs both runs to save the same tensors.
    """
    label = "torch's hook on saved tensors"
    call = CallExpr(_top_saved_tensor_hooks, g.ConstantExprNode(False), label=label)
    hooks = _top_saved_tensor_hooks(False)
    node = g.GuardNode(g.TypeMatchGuard(type(hooks)), [call])
    if hooks is not None:
        raise Refusal("checkpointing, or another hook on saved tensors, is on", guards=[node])
    return node


def checkpoint_guards() -> list[g.GuardNode]:
    """The recorder does not follow `checkpoint`, which reads these."""
    module = ObjectExpr(checkpoint, checkpoint.__name__)
    return [
        g.GuardNode(
            g.ValueMatchGuard(getattr(checkpoint, name)), [g.AttributeExprNode(module, name)]
        )
        for name in ("_enable_checkpoint_early_stop", "_checkpoint_debug_enabled")
    ]


def current_device_guards(devices: Iterable[torch.device]) -> list[g.GuardNode]:
    """A device without an index, as in `device="cuda"`, means the current one.

    A move to the device that a tensor is on leaves no operation in the graph. So every graph that
    uses an accelerator gets the guard.
    """
    nodes = []
    for name in sorted({device.type for device in devices} - {"cpu"}):
        if current := getattr(getattr(torch, name, None), "current_device", None):
            call = CallExpr(current, label=f"torch.{name}.current_device()")
            nodes.append(g.GuardNode(g.ValueMatchGuard(current()), [call]))
    return nodes
