"""Lets a trace go on where Python needs a tensor's data, by assuming what this call had there.

The graph so far runs on the real inputs to find the value. The graph then also computes whether
each assumption holds, and a hit looks at that before it has written anything.
"""

import dataclasses
import math
import traceback
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch._dispatch.python import no_python_dispatcher
from torch.fx.experimental import proxy_tensor
from torch.utils._python_dispatch import _disable_current_modes

from pyhook.backends._tracing.lines import last_users_line
from pyhook.backends.torch._generators import States, drawing_from
from pyhook.backends.torch._runtime import copy_of
from pyhook.compiler import Refusal

DEPENDS_ON_DATA = "control flow or a Python value depends on tensor data"
_MOST_ASSUMPTIONS = 128  # Each runs the graph so far again.
_MOST_ELEMENTS = 256
_MASKS = (torch.bool, torch.uint8)
aten = torch.ops.aten


class Assumption(NamedTuple):
    where: str  # as in " (model.py:12)"
    value: object  # True or False for a branch, and None for a size that may vary

    @property
    def is_branch(self) -> bool:
        return self.value is None or type(self.value) is bool


@dataclasses.dataclass(frozen=True)
class RealCall:
    """What a trace may know of the recorded run's data."""

    tensors: dict[str, torch.Tensor]  # by name; as on entry, where they were saved
    generators: States
    is_exact: bool  # Sizes and ints that come from data become constants, not symbols.


def _needs_data(operation: Any, args: Sequence[Any]) -> bool:
    if operation is aten._local_scalar_dense.default:
        return args[0].constant is None
    if operation is aten.index.Tensor:
        return any(x is not None and x.dtype in _MASKS and x.dim() for x in args[1])
    others = (aten.equal, aten.allclose, aten.nonzero, aten.masked_select)
    return any(operation is each.default for each in others)


class Assumptions:
    def __init__(
        self,
        tracer: Any,
        operations: Any,
        real: RealCall | None,
        new_size: Callable[[str, int], torch.SymInt],
    ) -> None:
        """Without `real`, nothing can be assumed."""
        self._tracer = tracer
        self._operations = operations
        self._real = real
        self._new_size = new_size
        self.values: dict[str, Any] = dict(real.tensors) if real else {}  # of the graph's inputs
        self.path: list[Assumption] = []
        self.flags: list[torch.Tensor] = []  # Each is true if an assumption does not hold.
        self.sizes: dict[str, tuple[torch.SymInt, torch.fx.Node]] = {}
        self.is_exact = real is not None and real.is_exact
        self.has_symbols = False  # A trace with exact values might succeed where this one fails.

    def rule_out(self, condition: torch.Tensor) -> None:
        """For what is too rare to be worth a look at the real data."""
        self.flags.append(condition.any())

    def truth(self, tensor: torch.Tensor) -> bool:
        outcome = bool(self._note(self._read(tensor, bool)))
        self.rule_out(tensor == 0 if outcome else tensor != 0)
        return outcome

    def value(self, tensor: torch.Tensor) -> Any:
        """What `tolist` gives. A float would hardly ever be the same again."""
        if tensor.is_floating_point() or tensor.is_complex() or tensor.numel() > _MOST_ELEMENTS:
            raise Refusal(DEPENDS_ON_DATA)
        shape = [int(size) for size in tensor.shape]
        value = self._read(tensor, torch.Tensor.tolist)
        self._note(value if not shape else repr(value))
        if math.prod(shape):
            self.rule_out(tensor != (tensor.new_tensor(value) if shape else value))
        return value

    def answer(self, operation: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """The result of an operation that fake tensors cannot do; NotImplemented for any other."""
        if self._real is None or not _needs_data(operation, args):
            return NotImplemented
        x, packet = args[0], operation.overloadpacket
        with self._operations:
            if packet is aten._local_scalar_dense:
                return self.value(x.reshape(()))
            if packet is aten.equal:
                return x.shape == args[1].shape and self.truth((x == args[1]).all())
            if packet is aten.allclose:
                return self.truth(aten.isclose(*args, **kwargs).all())
            if packet is aten.masked_select:
                x, mask = torch.broadcast_tensors(x, args[1])
                return aten.index(x.reshape(-1), [mask.reshape(-1)])
            if packet is aten.index:
                return aten.index(x, self._without_masks(x, args[1]))
        return self._nonzero(x)

    def _without_masks(self, tensor: torch.Tensor, indices: Sequence[Any]) -> list[Any]:
        plain: list[Any] = []
        for index in indices:
            if index is None or index.dtype not in _MASKS:
                plain.append(index)
            elif not index.dim() or index.shape != tensor.shape[len(plain) :][: index.dim()]:
                raise Refusal("has a mask of another shape than what it selects from")
            else:
                plain += aten.nonzero(index).unbind(1)
        return plain

    def _nonzero(self, tensor: torch.Tensor) -> torch.Tensor:
        """Sizes 0 and 1 broadcast differently, so they are constants here too."""
        count = self._read(tensor, lambda real: int(real.count_nonzero()))
        if self.is_exact or count < 2:
            self._note(bool(count) if count < 2 else count)
            with self._operations:
                self.rule_out((tensor != 0).sum() != count)
                return aten.nonzero_static(tensor, size=count, fill_value=0)
        self._note(None)
        name, tracer, self.has_symbols = f"found{len(self.sizes)}", self._tracer, True
        size = self._new_size(name, count)
        operand = proxy_tensor.get_proxy_slot(tensor, tracer).proxy
        proxy = tracer.create_proxy("call_function", aten.nonzero.default, (operand,), {})
        found = tensor.new_empty_strided((size, tensor.dim()), (1, size), dtype=torch.int64)
        proxy_tensor.track_tensor_tree(found, proxy, constant=None, tracer=tracer)
        node = tracer.graph.call_function(aten.sym_size.int, (proxy.node, 0))
        node.meta["val"] = size
        self.sizes[name] = size, node
        return found

    def _note(self, value: object) -> object:
        if len(self.path) == _MOST_ASSUMPTIONS:
            raise Refusal(f"{DEPENDS_ON_DATA}, more than {_MOST_ASSUMPTIONS} times")
        stack = reversed(list(traceback.walk_stack(None)))
        self.path.append(Assumption(last_users_line(stack, torch), value))
        return value

    def _read(self, tensor: torch.Tensor, convert: Callable[[torch.Tensor], Any]) -> Any:
        """A wrong value could only cost a miss, since each hit checks it."""
        if self._real is None or self._operations.has_foreign_operations:
            raise Refusal(DEPENDS_ON_DATA)
        tracer, graph, copies = self._tracer, torch.fx.Graph(), {}  # type: ignore[var-annotated]
        graph.graph_copy(tracer.graph, copies)
        graph.output(copies[proxy_tensor.get_proxy_slot(tensor, tracer).proxy.node])
        graph.eliminate_dead_code()
        with (
            torch._C.DisableTorchFunction(),
            _disable_current_modes(),
            no_python_dispatcher(),
            torch._C._DisableAutocast(),
            torch.no_grad(),
            drawing_from(self._real.generators if self._operations.draws.has_drawn else {}),
        ):
            inputs = [self._input(str(node.target)) for node in tracer.inputs]
            return convert(torch.fx.GraphModule(torch.nn.Module(), graph).forward(*inputs))

    def _input(self, name: str) -> Any:
        value = self.values[name] if name in self.values else self._tracer.constants[name]
        if type(value) is float:
            return torch.tensor(value, dtype=torch.float64)
        if type(value) is int:
            return value
        return copy_of(value.detach()) if name in self._operations.mutated else value.detach()
