"""The guard on how a Paddle tensor is spread over processes."""

from collections.abc import Callable, Sequence
from typing import Any

from pyhook.guards._arguments import Argument
from pyhook.guards._expressions import ExprNodeBase
from pyhook.guards._lookups import CallExpr
from pyhook.guards._nodes import GuardNodeBase
from pyhook.guards._objects import ValueMatchGuard
from pyhook.guards._views import view_of


class TensorDistMetaMatchGuardNode(GuardNodeBase):
    """A Paddle tensor with this mesh, split of dimensions and local shape.

    `dist_info` is SOT's `DistInfo`, or None for a tensor that is not distributed. `exprs` gives
    the tensor, then the function that makes a `DistInfo` from one.
    """

    def __init__(
        self,
        dist_info: Any,
        exprs: Sequence[ExprNodeBase],
        next_guard_nodes: Sequence[GuardNodeBase] = (),
        return_cache_index: int | None = None,
    ) -> None:
        if dist_info is not None and not hasattr(dist_info, "dims_mapping"):
            raise Argument(self, 1, "dist_info").wrong("a DistInfo or None", dist_info)
        argument = Argument(self, 2, "exprs")
        if len(argument.list_of(exprs, ExprNodeBase, "two expression nodes")) != 2:
            raise argument.invalid("a list of two expression nodes", exprs)
        guard = ValueMatchGuard(None if dist_info is None else _summary(dist_info))
        found = CallExpr(_distribution, *exprs)
        found.label = f"the distribution of {exprs[0].stringify()}"
        super().__init__([(guard, found)], next_guard_nodes, return_cache_index, _position=3)


def _distribution(tensor: Any, read: Callable[[Any], Any]) -> dict[str, object] | None:
    """Raises if the value is not a tensor, which counts as a miss."""
    if view_of(tensor) is None:
        raise TypeError(f"{type(tensor).__name__} is not a tensor")
    is_distributed = hasattr(tensor, "is_dist") and tensor.is_dist()
    return _summary(read(tensor)) if is_distributed else None


def _summary(info: Any) -> dict[str, object]:
    return {
        "mesh shape": list(info.mesh.shape),
        "processes": list(info.mesh.process_ids),
        "mesh names": list(info.mesh.dim_names),
        "dims_mapping": list(info.dims_mapping),
        "local_shape": list(info.local_shape),
    }
