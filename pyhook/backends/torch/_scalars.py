"""Has Inductor compute a costly scalar once, and not in each turn of the loop that uses it.

Adam raises a number to its step count for each weight, and the C++ compiler leaves that call in the
loop over the weight's elements.
"""

import torch

_COSTLY = frozenset({"pow", "exp", "expm1", "log", "log1p", "sin", "cos", "tanh", "sigmoid", "erf"})


def _is_scalar(node: torch.fx.Node) -> bool:
    value = node.meta.get("val")
    return isinstance(value, torch.Tensor) and value.is_cpu and value.dim() == 0


def store_costly_scalars(graph: torch.fx.Graph) -> None:
    costly: set[torch.fx.Node] = set()
    for node in filter(_is_scalar, graph.nodes):
        name = getattr(getattr(node.target, "overloadpacket", None), "__name__", None)
        if name in _COSTLY or not costly.isdisjoint(node.all_input_nodes):
            if all(map(_is_scalar, node.users)):
                costly.add(node)
            else:
                node.meta["inductor_realize_to_strides"] = True
