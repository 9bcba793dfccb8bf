"""What Inductor is given for a graph. Making it does not import Inductor's compiler."""

from typing import Any, NamedTuple

import torch

from pyhook.backends.torch._graph import Graph
from pyhook.backends.torch._layouts import allow_for_other_layouts
from pyhook.backends.torch._products import with_faster_products

_INDUCTOR_SETTINGS = {
    "fallback_random": True,  # It draws the numbers that eager mode draws.
    "freezing": False,  # Weights are inputs.
    "graph_partition": False,
    "size_asserts": False,  # The guards have checked already.
    "alignment_asserts": False,
}
_CAUTIOUS_SETTINGS = dict.fromkeys(
    ("pattern_matcher", "joint_graph_constant_folding", "inplace_buffers", "allow_buffer_reuse"),
    False,
)


class Source(NamedTuple):
    graph: Graph  # for its inputs and their conditions
    module: torch.fx.GraphModule  # in place of the graph's own
    settings: dict[str, Any]
    is_cautious: bool


def _settings(graph: Graph) -> dict[str, Any]:
    """Channels-last convolution copies weights on each call, which a small batch never repays."""
    surplus = 0
    convolution = torch.ops.aten.convolution.default
    for node in graph.module.graph.find_nodes(op="call_function", target=convolution):
        weights, results = node.args[1].meta["val"].numel(), node.meta["val"].numel()
        surplus += weights - (results if type(results) is int else results.node.hint)
    return _INDUCTOR_SETTINGS | ({"layout_optimization": False} if surplus > 0 else {})


def source_of(graph: Graph, *, is_cautious: bool) -> Source:
    module = with_faster_products(graph)
    allow_for_other_layouts(module, graph)
    settings = _settings(graph) | (_CAUTIOUS_SETTINGS if is_cautious else {})
    return Source(graph, module, settings, is_cautious)
