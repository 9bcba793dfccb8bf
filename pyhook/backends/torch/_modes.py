"""Guards on torch's modes: gradients, autocast, the default dtype, transforms and the like."""

from __future__ import annotations

from torch.autograd import forward_ad

from pyhook import _core, guards
from pyhook._errors import Refusal
from pyhook._tensors.torch_modes import INTERCEPTING
from pyhook.guards._lookups import CallExpr, ObjectExpr, OwnAttributeExpr


def mode_guards() -> list[guards.GuardNode]:
    """Guards on the modes as they are now. Refuses under one that compiled code would bypass."""
    mode = CallExpr(_core.torch_mode)
    mode.label = "torch's mode"
    level = OwnAttributeExpr(ObjectExpr(forward_ad, forward_ad.__name__), "_current_level")
    nodes = [
        guards.GuardNode(guards.ValueMatchGuard(_core.torch_mode()), [mode]),
        guards.GuardNode(guards.ValueMatchGuard(forward_ad._current_level), [level]),
    ]
    for query, reason in INTERCEPTING.items():
        if query():
            raise Refusal(reason, guards=nodes)
    if forward_ad._current_level >= 0:
        raise Refusal("forward-mode differentiation is on", guards=nodes)
    return nodes
