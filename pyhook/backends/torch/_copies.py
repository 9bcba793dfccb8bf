"""A pass that gives back to Inductor's graph the copies that it must not do without.

Inductor drops each `clone`, `copy` and `+ 0` as if no tensor were ever changed, and afterwards
turns scatters into writes in place. A value may then be read after its memory was overwritten, or
be returned as an alias of an input. This pass runs between those two steps.
"""

import torch
from torch._inductor.custom_graph_pass import CustomGraphPass, get_hash_for_files
from torch._inductor.fx_passes.post_grad import same_meta

from pyhook.backends.torch import _aliases
from pyhook.backends.torch._aliases import Node, lineage

_aten = torch.ops.aten
_VIEWS = {_aten._unsafe_view.default}
_SCATTERS = {_aten.slice_scatter.default, _aten.select_scatter.default, _aten.index_put.default}
_SCATTERS |= {_aten.diagonal_scatter.default, _aten.as_strided_scatter.default}


def _owner(node: Node) -> Node:
    return lineage(node, _VIEWS)[-1]


def _possible_owner(node: Node) -> Node:
    """The owner, should every scatter on the way be done in place."""
    return lineage(node, _VIEWS | _SCATTERS)[-1]


def _is_only_scatters(write: Node) -> bool:
    """Whether an input's new value is its old one with parts replaced."""
    destination, value = write.args[:2]
    return _possible_owner(value) is destination and bool(same_meta(destination, value))


def _copy(node: Node) -> Node:
    """A copy made as early as can be, which is before any write to the input."""
    graph = node.graph
    last_input = graph.find_nodes(op="placeholder")[-1] if node.op == "placeholder" else None
    with graph.inserting_after(last_input or node):
        copy = graph.call_function(_aten.clone.default, (node,))
    with node.meta["val"].fake_mode:
        copy.meta["val"] = node.meta["val"].clone()
    return copy


class RestoreCopies(CustomGraphPass):  # type: ignore[misc]
    def __init__(self, results: int) -> None:
        """The first `results` outputs reach the caller, so each needs memory of its own."""
        self._results = results

    def uuid(self) -> object:
        return get_hash_for_files((__file__, _aliases.__file__), extra=str(self._results))

    def __call__(self, graph: torch.fx.Graph) -> None:
        writes = graph.find_nodes(op="call_function", target=_aten.copy_.default)
        changed = {write.args[0] for write in writes}
        # Inductor mixes up the order of reads and writes for an input that it writes twice.
        rewritten = {write.args[0] for write in writes if not _is_only_scatters(write)}
        for scatter in [node for node in graph.nodes if node.target in _SCATTERS]:
            destination, *operands = scatter.args
            owners = lineage(destination, _VIEWS | _SCATTERS)

            def protected(operand: Node, owners: list[Node] = owners) -> Node:
                return _copy(operand) if _owner(operand) in owners else operand

            if _owner(destination) in rewritten:
                destination = _copy(destination)
            scatter.args = (destination, *torch.fx.map_arg(operands, protected))

        for write in writes:
            if _possible_owner(write.args[1]) in changed and not _is_only_scatters(write):
                write.update_arg(1, _copy(write.args[1]))

        output = graph.output_node()
        values = list(output.args[0])
        taken = set(graph.find_nodes(op="placeholder"))
        for index, value in reversed(list(enumerate(values))):
            if isinstance(getattr(value, "meta", {}).get("val"), torch.Tensor):
                is_shared = index < self._results and _owner(value) in taken
                if is_shared or _possible_owner(value) in changed:
                    values[index] = _copy(value)
                taken.add(_owner(values[index]))
        output.update_arg(0, tuple(values))
