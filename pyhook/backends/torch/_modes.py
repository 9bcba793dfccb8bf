"""Guards on torch's modes: gradients, autocast, the default dtype, transforms and the like."""

from __future__ import annotations

import torch
from torch.autograd import forward_ad

from pyhook import _core, guards
from pyhook._errors import Refusal
from pyhook._tensors.torch_modes import INTERCEPTING, described
from pyhook.guards._lookups import CallExpr, ObjectExpr, OwnAttributeExpr
from pyhook.guards._settings import SettingsGuard

_top_saved_tensor_hooks = torch._C._autograd._top_saved_tensors_default_hooks


def mode_guards() -> list[guards.GuardNode]:
    """Guards on the modes as they are now. Refuses under one that compiled code would bypass."""
    mode = CallExpr(_core.torch_mode)
    mode.label = "torch's mode"
    level = OwnAttributeExpr(ObjectExpr(forward_ad, forward_ad.__name__), "_current_level")
    nodes = [
        guards.GuardNode(SettingsGuard(_core.torch_mode(), described), [mode]),
        guards.GuardNode(guards.ValueMatchGuard(forward_ad._current_level), [level]),
    ]
    for query, reason in INTERCEPTING.items():
        if query():
            raise Refusal(reason, guards=nodes)
    if forward_ad._current_level >= 0:
        raise Refusal("forward-mode differentiation is on", guards=nodes)
    return nodes


def saved_tensor_guard() -> guards.GuardNode:
    """For a call that builds autograd's graph. Refuses while hooks see each tensor that is saved.

    Checkpointing runs a call twice, and needs both runs to save the same tensors.
    """
    call = CallExpr(_top_saved_tensor_hooks, guards.ConstantExprNode(False))
    call.label = "torch's hook on saved tensors"
    hooks = _top_saved_tensor_hooks(False)
    node = guards.GuardNode(guards.TypeMatchGuard(type(hooks)), [call])
    if hooks is not None:
        raise Refusal("checkpointing, or another hook on saved tensors, is on", guards=[node])
    return node
