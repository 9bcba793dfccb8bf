"""What a graph on an accelerator needs beyond one on the CPU."""

from __future__ import annotations

from collections.abc import Iterable

import torch

from pyhook import guards
from pyhook.guards._lookups import CallExpr


def current_device_guards(devices: Iterable[torch.device]) -> list[guards.GuardNode]:
    """A device without an index, as in `device="cuda"`, means the current one.

    A move to the device that a tensor is on leaves no operation in the graph. So every graph that
    uses an accelerator gets the guard.
    """
    nodes = []
    for kind in sorted({device.type for device in devices} - {"cpu"}):
        if current := getattr(getattr(torch, kind, None), "current_device", None):
            call = CallExpr(current)
            call.label = f"torch.{kind}.current_device()"
            nodes.append(guards.GuardNode(guards.ValueMatchGuard(current()), [call]))
    return nodes
