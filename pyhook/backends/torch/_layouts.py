"""Inductor traces a graph again, and may lay a result out otherwise than eager mode does."""

import torch
from torch._prims_common import is_contiguous_or_false

from pyhook.backends.torch._aliases import lineage
from pyhook.backends.torch._graph import Graph

aten = torch.ops.aten
_VIEWS = (aten.view.default, aten._unsafe_view.default)


def allow_for_other_layouts(module: torch.fx.GraphModule, graph: Graph) -> None:
    """Changes `module`, a copy of the graph's, so that views work and results stay contiguous."""
    nodes = module.graph
    writers = [n for n in nodes.nodes if getattr(n.target, "_schema", None) is not None]
    writers = [node for node in writers if node.target._schema.is_mutable]
    written = {lineage(operand, _VIEWS)[-1] for node in writers for operand in node.all_input_nodes}
    for node in nodes.nodes:
        if node.target in _VIEWS and written.isdisjoint(lineage(node, _VIEWS)):
            node.target = aten.reshape.default
    output = nodes.output_node()
    results = list(output.args[0])
    for index, traced in enumerate(graph.module.graph.output_node().args[0]):
        value = traced.meta.get("val")
        if isinstance(value, torch.Tensor) and value.dim() > 1 and is_contiguous_or_false(value):
            with nodes.inserting_before(output):
                results[index] = nodes.call_function(aten.contiguous.default, (results[index],))
    output.args = (tuple(results),)
    module.recompile()
