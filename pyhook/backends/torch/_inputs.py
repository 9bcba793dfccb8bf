"""The tensors and varying numbers that a call read: which become inputs, and their guards."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import TYPE_CHECKING

import torch

from pyhook import guards
from pyhook.backends._tracing.paths import CallPaths
from pyhook.backends._tracing.recorder import guard_on
from pyhook.backends._tracing.variation import Variation

if TYPE_CHECKING:
    from pyhook.compiler import Place


@dataclasses.dataclass(frozen=True)
class TensorInput:
    name: str
    found: Place
    dims: list[int | None]
    is_held: bool
    """Guarded by identity and held weakly, rather than fetched from its place on each hit."""

    @property
    def varies(self) -> bool:
        return None in self.dims

    def as_static(self) -> TensorInput:
        return dataclasses.replace(self, dims=list(self.found.value.shape))

    def guard_nodes(self) -> list[guards.GuardNode]:
        tensor = self.found.value
        nodes = [guard_on(self.found, guards.IdMatchGuard(tensor))] if self.is_held else []
        dims = self.dims if self.varies else None
        return [*nodes, guard_on(self.found, guards.TensorMatchGuard(tensor, dims=dims))]


def flaw_of(tensor: torch.Tensor) -> str | None:
    """Why compiled code could not read this tensor's memory as it is."""
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter):
        return f"is a {type(tensor).__name__}, a subclass of Tensor"
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
        return "is not a plain dense tensor"
    if tensor.is_meta or (tensor.numel() and not tensor.data_ptr()):
        return "has no data"
    if tensor.is_conj() or tensor.is_neg():
        return "is a lazily conjugated or negated view"
    return None


def tensor_inputs(
    tensors: Iterable[Place], paths: CallPaths, variation: Variation
) -> list[TensorInput]:
    inputs = []
    for index, found in enumerate(tensors):
        tensor = found.value
        is_readable = paths.read(found.path) is tensor
        is_held = not is_readable or (found.is_state and not variation.is_rebound(paths, found))
        dims = variation.dims(paths, found, tensor.shape)
        if is_held:
            dims = list(tensor.shape)
        inputs.append(TensorInput(f"tensor{index}", found, dims, is_held))
    return inputs
