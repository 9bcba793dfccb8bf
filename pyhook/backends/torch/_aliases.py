"""Which nodes of a graph share memory, going by the operations' schemas."""

import operator
from collections.abc import Collection
from typing import Any, TypeAlias

import torch

Node: TypeAlias = torch.fx.Node


def is_in_place(node: Node) -> bool:
    """Whether the node writes to a tensor's data, and gives that very tensor."""
    return (
        _aliased(node) is not None
        and hasattr(node.target, "_schema")
        and node.target._schema.is_mutable
        and torch.Tag.inplace_view not in node.target.tags
    )


def _aliased(node: Node) -> Any:
    if node.target is operator.getitem:
        several = node.args[0]
        return several if getattr(several.target, "is_view", False) else None
    schema = getattr(node.target, "_schema", None)
    if schema is None or len(schema.returns) != 1 or schema.returns[0].alias_info is None:
        return None
    written = [node.kwargs.get(each.name) for each in schema.arguments if each.is_out]
    return written[0] if written else node.args[0]


def lineage(node: Node, through: Collection[object] = ()) -> list[Node]:
    """`node`, the node that it is an alias of, and so on up to the one that owns the memory.

    The operations in `through` count as aliases of their first operand.
    """
    nodes = []
    while isinstance(node, torch.fx.Node):
        nodes.append(node)
        node = node.args[0] if node.target in through else _aliased(node)
    return nodes
