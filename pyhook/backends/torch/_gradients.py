"""The `.grad` of each leaf that a training step reads: an input of its graph, and a write."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch

from pyhook import guards as g
from pyhook.backends._tracing.inputs import TensorInput
from pyhook.backends._tracing.recorder import guard_on
from pyhook.backends.torch._inputs import why_unsupported
from pyhook.compiler import CallExpr, Effect, EffectKind, Place, Refusal, Write, distinct_guards

_HOOKS = ("_backward_hooks", "_post_accumulate_grad_hooks")
_SPENT = "Trying to backward through the graph a second time: an accelerated call has freed it"


def is_backward(effect: Effect) -> bool:
    return effect.kind is EffectKind.CALL and effect.subject == "torch._tensor.Tensor.backward"


def may_have_gradient(tensor: torch.Tensor) -> bool:
    return bool(tensor.is_leaf and (tensor.requires_grad or type(tensor) is torch.nn.Parameter))


def gradient_write(effect: Effect, leaf: torch.Tensor, old: object, new: object) -> Write:
    undo = functools.partial(setattr, leaf, "grad", old)
    return Write(effect, leaf, "grad", new, setattr, undo, lasts=new is not old)


@dataclasses.dataclass(frozen=True)
class GradientInput(TensorInput):
    leaf: TensorInput


def gradient_inputs(tensors: Iterable[TensorInput]) -> Iterator[GradientInput]:
    """Refuses a step whose backward pass could do more than fill these."""
    for read in tensors:
        label, tensor = read.place.label, read.value
        if not tensor.is_leaf:
            raise Refusal(
                f"backward() could reach past {label}, which was computed before the call"
            )
        if any(getattr(tensor, name) for name in _HOOKS) or has_node_hooks([tensor]):
            raise Refusal(f"{label} has a hook that backward() calls")
        if may_have_gradient(tensor) and tensor.grad is not None:
            place = _gradient_place(read)
            if reason := why_unsupported(place.value) or place.value.requires_grad * "has a graph":
                raise Refusal(f"{place.label} {reason}")
            yield GradientInput(f"{read.name}_grad", place, read.dims, False, read)


def _gradient_of(tensor: torch.Tensor) -> object:
    """Asking another tensor than a leaf would give a warning."""
    return tensor.grad if tensor.is_leaf else "not kept, since it is no leaf"


def _gradient_place(read: TensorInput) -> Place:
    expr = None if read.is_held else CallExpr(_gradient_of, read.place.expr)
    place = read.place.at("field", "grad", expr)
    place.value, place.where = read.value.grad, read.place.where
    return place


def leaf_guards(tensors: Sequence[TensorInput]) -> Iterator[g.GuardNode]:
    """A gradient that is there is an input, and has an input's guards."""
    leaves = [read for read in tensors if may_have_gradient(read.value)]
    for read in leaves:
        if read.value.grad is None:
            yield guard_on(_gradient_place(read), g.ValueMatchGuard(None))
        for name in (*_HOOKS, "grad_dtype"):
            value, expr = getattr(read.value, name), g.AttributeExprNode(read.place.expr, name)
            is_hooks = isinstance(value, dict)
            guard = g.LengthMatchGuard(len(value)) if is_hooks else g.ValueMatchGuard(value)
            yield g.GuardNode(guard, [expr], where=read.place.where)
    if not all(read.is_held for read in leaves):
        yield from distinct_guards([read.place for read in leaves])


def has_node_hooks(leaves: Iterable[torch.Tensor]) -> bool:
    """Whether Python hooks hang on the node that accumulates a leaf's gradient.

    Such a node holds its leaf, and lives only while a graph or the hook's owner holds it.
    """
    for leaf in leaves:
        if leaf._use_count() > 1 and leaf.requires_grad:
            node = torch.autograd.graph.get_gradient_edge(leaf).node
            for register in (node.register_hook, node.register_prehook):
                with register(_no_hook) as handle:  # All hooks of one kind share a dict.
                    if len(handle.hooks_dict_ref()) > 1:
                        return True
    return False


def _no_hook(*_: object) -> None:
    return None


def nodes_behind(tensor: torch.Tensor) -> Iterator[Any]:
    """The nodes of autograd's graph that the gradient of `tensor` reaches."""
    pending, seen = [tensor.grad_fn], set()
    while pending:
        node: Any = pending.pop()
        if node is not None and node not in seen:
            seen.add(node)
            yield node
            pending += [following for following, _ in node.next_functions]


def is_python_node(node: object) -> bool:
    return isinstance(node, torch.autograd.function.BackwardCFunction)


def require_no_python_node(tensor: torch.Tensor, *, unless_traced: bool) -> None:
    """A trace follows those that it has given an `apply` of their own."""
    for node in filter(is_python_node, nodes_behind(tensor)):
        if not (unless_traced and "apply" in vars(node)):
            name = type(node).__name__.removesuffix("Backward")
            raise Refusal(f"{name} has a backward pass written in Python")


def is_spent(tensor: torch.Tensor) -> bool:
    """Whether `backward()` has freed a part of its graph, so that another would raise."""
    try:
        for node in nodes_behind(tensor):
            for name in dir(node):
                if name.startswith("_saved_") or name == "saved_tensors":
                    getattr(node, name)
    except RuntimeError:
        return True
    return False


def as_spent(tensor: torch.Tensor) -> torch.Tensor:
    """The same values, with a graph that raises as a freed one does."""
    with torch.enable_grad():
        return torch._C._functions.DelayedError(_SPENT, 1)(tensor.detach().requires_grad_())
