"""Which of the tensors that a call read can be inputs, and how each reaches the graph."""

from collections.abc import Iterable

import torch

from pyhook.backends._tracing.inputs import TensorInput
from pyhook.backends._tracing.paths import CallPaths
from pyhook.backends._tracing.variation import Variation
from pyhook.compiler import Place


def why_unsupported(tensor: torch.Tensor) -> str | None:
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
    for index, place in enumerate(tensors):
        tensor = place.value
        is_readable = paths.read(place.path) is tensor
        is_held = not is_readable or (place.is_state and not variation.is_rebound(paths, place))
        dims = variation.dims(paths, place, tensor.shape)
        tensor_input = TensorInput(f"tensor{index}", place, dims, is_held)
        inputs.append(tensor_input.as_static() if is_held else tensor_input)
    return inputs
