"""Writes the ATen operations of a trace into a graph, and notes what they do besides computing."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.fx.experimental.proxy_tensor import ProxyTorchDispatchMode

from pyhook.backends.torch._draws import Draws, is_draw
from pyhook.backends.torch._lstm import trainable
from pyhook.backends.torch._ranges import brought_in_range
from pyhook.backends.torch._runtime import is_wide_grouped_mm
from pyhook.compiler import Refusal


def storage_of(tensor: torch.Tensor) -> int:
    """An identity that all views of one tensor share."""
    with torch._C.DisableTorchFunction():
        return int(tensor.untyped_storage()._cdata)


def written_by(operation: Any, args: Any, kwargs: dict[str, Any]) -> Iterator[torch.Tensor]:
    for position, parameter in enumerate(operation._schema.arguments):
        if parameter.alias_info is not None and parameter.alias_info.is_write:
            value = args[position] if position < len(args) else kwargs.get(parameter.name)
            values = value if isinstance(value, (list, tuple)) else [value]
            yield from (item for item in values if isinstance(item, torch.Tensor))


class OperationWriter(ProxyTorchDispatchMode):  # type: ignore[misc]
    """torch's own graph writer, without `make_fx`, which patches `nn.Module` for all threads."""

    def __init__(self, tracer: Any, inputs: dict[int, str]) -> None:
        super().__init__(tracer, "symbolic")
        self._inputs = inputs
        self._initial_grad_mode = self._grad_mode = torch.is_grad_enabled()
        self.mutated: set[str] = set()
        self.borrowed: dict[int, torch.Tensor] = {}
        """Tensors over a NumPy array's memory, by storage; the graph only has a copy."""
        self.out_of_range_flags: list[torch.Tensor] = []
        self.draws = Draws()
        self.answer_from_data: Callable[..., Any] = lambda *_: NotImplemented
        self.has_foreign_operations = False

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func.__class__ is not torch._ops.OpOverload:
            raise Refusal(f"calls the higher-order operator {func}")
        if is_wide_grouped_mm(func, args, kwargs):
            func = torch.ops.pyhook.grouped_mm.default
        func = trainable(func, args)
        if func.namespace != "prim":
            self._note_writes(func, args, kwargs)
            self._write_grad_mode(torch.is_grad_enabled())
            self.has_foreign_operations |= func.namespace not in ("aten", "prims", "pyhook")
            if (answer := self.answer_from_data(func, args, kwargs)) is not NotImplemented:
                return answer
            with self:
                args = brought_in_range(func, args, kwargs, self.out_of_range_flags.append)
            if is_draw(func, args, kwargs):
                return self._draw(func, types, args, kwargs)
        result: Any = super().__torch_dispatch__(func, types, args, kwargs)
        if func is torch.ops.aten.lift_fresh.default and not args[0].untyped_storage().resizable():
            self.borrowed[storage_of(result)] = result
        return result

    def _draw(self, func: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        with self:
            result = self.draws.repeat(func, args)
        if result is NotImplemented:
            result = super().__torch_dispatch__(func, types, args, kwargs)
        with self:
            self.draws.note(func, result)
        return result

    def restore_grad_mode(self) -> None:
        self._write_grad_mode(self._initial_grad_mode)

    def _write_grad_mode(self, enabled: bool) -> None:
        """An operation does not say whether it ran under `no_grad`, so the graph has to."""
        if enabled != self._grad_mode:
            self._grad_mode = enabled
            self.tracer.create_node("call_function", torch._C._set_grad_enabled, (enabled,), {})

    def _note_writes(self, operation: Any, args: Any, kwargs: dict[str, Any]) -> None:
        for tensor in written_by(operation, args, kwargs):
            storage = storage_of(tensor)
            if storage in self.borrowed:
                raise Refusal("writes to a NumPy array through a tensor")
            if storage in self._inputs:
                if torch.Tag.inplace_view in operation.tags:
                    name = operation.overloadpacket.__name__
                    raise Refusal(f"{name} changes an input's shape or storage")
                self.mutated.add(self._inputs[storage])
