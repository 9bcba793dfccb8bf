"""Runs Python code on fake tensors, and gives the graph of what it computed."""

import contextlib
import copy
import dataclasses
import functools
import logging
import re
import threading
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._dynamo.source import LocalSource
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.fx.experimental import proxy_tensor
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv
from torch.utils._pytree import tree_leaves

from pyhook.backends._tracing.floats import TracedFloat
from pyhook.backends.torch._assumptions import Assumptions, RealCall
from pyhook.backends.torch._callbacks import Callbacks
from pyhook.backends.torch._calls import CallInterceptor
from pyhook.backends.torch._gradients import is_spent, nodes_behind, require_no_python_node
from pyhook.backends.torch._items import is_item
from pyhook.backends.torch._operations import OperationWriter, storage_of
from pyhook.compiler import Refusal

Integer: TypeAlias = int | torch.SymInt


@dataclasses.dataclass(frozen=True)
class Graph:
    module: torch.fx.GraphModule
    fake_mode: FakeTensorMode
    inputs: dict[str, Any]
    """The module's inputs in order: a fake tensor or a symbolic integer for each name."""
    integers: dict[str, torch.SymInt]
    constants: dict[str, torch.Tensor]
    floats: dict[str, TracedFloat]  # inputs that are a float in a float64 tensor
    outputs: list[Any]
    gradient_inputs: list[set[int]]
    """For each of the module's outputs and then each changed input: the positions of the inputs
    that its gradient reaches."""
    mutated: list[str]
    range_checks: list[torch.device]
    """One more output on each of these devices is true if an index or the like was out of range."""
    assumptions: int
    """So many further outputs follow, each of which is true if an assumption does not hold."""
    found_sizes: dict[str, torch.SymInt]  # the last outputs: sizes that depend on data
    is_differentiable: bool
    spent: list[int]
    """The positions of the outputs, such as a loss, whose graph a backward pass has freed."""
    is_revocable: bool  # If a value was out of range, it leaves its inputs as they were.
    is_random: bool
    has_foreign_operations: bool

    @property
    def checks(self) -> int:
        """How many of the last outputs a hit looks at before it writes to any input."""
        assumed = self.assumptions + len(self.found_sizes)
        return assumed and assumed + len(self.range_checks)

    def copy_of_module(self) -> torch.fx.GraphModule:
        """One that may be changed, and that keeps no fake tensor alive."""
        graph = copy.deepcopy(self.module.graph)
        for node in graph.nodes:
            node.meta = {}
        return torch.fx.GraphModule(torch.nn.Module(), graph)

    @functools.cached_property
    def devices(self) -> set[torch.device]:
        values = tree_leaves([node.meta.get("val") for node in self.module.graph.nodes])
        return {x.device for x in (*values, *self.inputs.values()) if isinstance(x, torch.Tensor)}

    def fixed_integers(self) -> list[str]:
        """The integer inputs that the trace has turned out to hold for one value of."""
        symbolic = {n: i for n, i in self.integers.items() if isinstance(i, torch.SymInt)}
        return [name for name, integer in symbolic.items() if integer.node.expr.is_number]

    def integer_conditions(self) -> list[str]:
        """What tracing and compiling have assumed so far, as Python over the integers' names."""
        return [each for each in self._conditions() if not self._is_on_found_size(each)]

    def found_size_conditions(self) -> list[str]:
        """The same for those that can be checked only once the graph has run."""
        least = [f"{name} >= 2" for name in self.found_sizes]
        return [*least, *filter(self._is_on_found_size, self._conditions())]

    def _is_on_found_size(self, condition: str) -> bool:
        return not self.found_sizes.keys().isdisjoint(re.findall(r"\w+", condition))

    def _conditions(self) -> list[str]:
        assert self.fake_mode.shape_env is not None
        integers = self.integers | self.found_sizes
        conditions = self.fake_mode.shape_env.produce_guards(
            list(integers.values()), [LocalSource(name) for name in integers], ignore_static=False
        )
        return [re.sub(r"L\['(\w+)'\]", r"\1", condition) for condition in conditions]


class _Tracer(proxy_tensor._GraphAppendingTracerEx):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(torch.fx.Graph())
        self.inputs: dict[torch.fx.Node, Any] = {}
        self.constants: dict[str, torch.Tensor] = {}

    def add_input(self, name: str, example: Any) -> torch.fx.Node:
        last = next(reversed(self.inputs), None)
        with self.graph.inserting_after(last) if last else self.graph.inserting_before():
            node = self.graph.placeholder(name)
        self.inputs[node] = example
        return node

    def create_arg(self, a: Any) -> Any:
        if isinstance(a, FakeTensor):
            raise Refusal("uses a tensor that was made where the tracer cannot see")
        if isinstance(a, torch.Tensor):  # It is a literal, as in torch.tensor([1, 2]).
            name = f"literal{len(self.constants)}"
            self.constants[name] = a
            return self.add_input(name, a)
        if isinstance(a, (torch.Generator, torch.ScriptObject)):
            raise Refusal(f"passes a {type(a).__name__} to an operation")
        return super().create_arg(a)


def _gradient_sinks(tensor: torch.Tensor) -> set[Any]:
    """The autograd nodes, and ids of leaves, that the gradient of `tensor` reaches."""
    require_no_python_node(tensor, unless_traced=False)
    nodes = set(nodes_behind(tensor))
    return nodes | {id(getattr(node, "variable", None)) for node in nodes}


@contextlib.contextmanager
def _without_logged_errors() -> Iterator[None]:
    """torch logs a traceback for an operation that fails on fakes. The refusal says enough."""
    logger, thread = logging.getLogger(FakeTensor.__module__), threading.get_ident()

    def is_kept(record: logging.LogRecord) -> bool:
        return record.levelno < logging.ERROR or threading.get_ident() != thread

    logger.addFilter(is_kept)
    try:
        yield
    finally:
        logger.removeFilter(is_kept)


class GraphBuilder:
    """Declare the inputs, run the code inside `tracing()`, then `finish`."""

    def __init__(self, real: RealCall | None = None) -> None:
        """With `real`, the trace may assume what that call's data was."""
        self._shape_env = ShapeEnv(
            allow_scalar_outputs=False, allow_dynamic_output_shape_ops=False, duck_shape=False
        )
        self._fake_mode = FakeTensorMode(shape_env=self._shape_env, allow_fallback_kernels=False)
        self._tracer = _Tracer()
        self._integers: dict[str, torch.SymInt] = {}
        self._floats: dict[str, TracedFloat] = {}
        self._float_tensors: dict[str, torch.Tensor] = {}
        self._fakes: dict[int, torch.Tensor] = {}
        self._storages: dict[int, str] = {}
        self._leaves: dict[str, bool] = {}
        self._sinks: dict[int, object] = {}
        self._operations = OperationWriter(self._tracer, self._storages)
        report = self._operations.out_of_range_flags.append
        self.assumptions = Assumptions(self._tracer, self._operations, real, self._symbol)
        self._operations.answer_from_data = self.assumptions.answer
        self.calls = CallInterceptor(self._fakes, self._float_tensor, report, self.assumptions)
        self.callbacks = Callbacks(self.calls, self._operations.draws)

    def _symbol(self, name: str, value: int, *, is_size: bool = True) -> Any:
        source, env = LocalSource(name), self._shape_env
        create = env.create_symbol if is_size else env.create_unspecified_symbol
        symbol = create(value, source, dynamic_dim=DimDynamic.DYNAMIC)
        return env.create_symintnode(symbol, hint=value, source=source)

    def integer(self, name: str, value: int, *, is_size: bool, same: Any = None) -> Integer:
        """An integer input. Sizes 0 and 1 broadcast differently, so they stay constants.

        If `same` is an earlier one, it becomes a condition that both are equal.
        """
        if same is not None:
            self._integers[name] = same
            return same
        integer = self._integers[name] = self._symbol(name, value, is_size=is_size)
        self.assumptions.values[name] = value
        if isinstance(integer, torch.SymInt):
            self._track(name, integer)
        return integer

    def tensor(
        self, name: str, real: torch.Tensor, sizes: Sequence[Integer], strides: Sequence[Integer]
    ) -> torch.Tensor:
        """A tensor input. Its fake shares storage with no other, whatever the real one does."""
        if real.requires_grad:
            self._leaves[name] = real.is_leaf
        fake = self._fake(real, sizes, strides, self._leaves.get(name))
        self._fakes[id(real)] = fake
        self._sinks[id(fake)] = fake.grad_fn or id(fake)  # A change in place replaces its grad_fn.
        self._storages[storage_of(fake)] = name
        self._track(name, fake)
        return fake

    def _float_tensor(self, number: Any) -> torch.Tensor:
        if is_item(number):
            return number.tensor.double()
        name = f"{number.name}_tensor"
        if name not in self._floats:
            with torch._C.DisableTorchFunction():
                with proxy_tensor.disable_proxy_modes_tracing():
                    fake = torch.empty((), dtype=torch.float64)
                self._floats[name], self._float_tensors[name] = number, fake
                self.assumptions.values[name] = float(number.value)
                self._track(name, fake)
        return self._float_tensors[name]

    def _track(self, name: str, example: Any) -> None:
        proxy = torch.fx.Proxy(self._tracer.add_input(name, example), self._tracer)
        proxy_tensor.track_tensor_tree(example, proxy, constant=None, tracer=self._tracer)

    @contextlib.contextmanager
    def tracing(self) -> Iterator[None]:
        with (
            _without_logged_errors(),
            self._fake_mode,
            enable_python_dispatcher(),
            proxy_tensor.disable_autocast_cache(),
            self._operations,
            self.calls,
        ):
            yield

    def finish(self, outputs: list[Any]) -> Graph:
        """The graph that computes `outputs`: fake tensors and symbolic numbers."""
        operations, tracer = self._operations, self._tracer
        tensors = [output for output in outputs if isinstance(output, torch.Tensor)]
        if any(storage_of(tensor) in operations.borrowed for tensor in tensors):
            raise Refusal("returns a tensor that shares memory with a NumPy array")
        fakes = {node.target: fake for node, fake in tracer.inputs.items()}
        changed = [fakes[name] for name in sorted(operations.mutated)]
        tensors += [fake for fake in changed if not fake.is_leaf]
        is_differentiable = any(tensor.grad_fn is not None for tensor in tensors)
        is_training, spent = self.calls.leaves is not None, []
        if is_training:
            spent = [i for i, x in enumerate(outputs) if getattr(x, "requires_grad", False)]
            if not all(is_spent(outputs[i]) for i in spent) or not all(x.is_leaf for x in changed):
                raise Refusal("keeps a tensor whose graph backward() has not freed; detach it")
            is_differentiable = False
        sinks = {id(x): _gradient_sinks(x) for x in tensors if not is_training}

        flags: dict[torch.device, torch.Tensor] = {}
        for flag in operations.out_of_range_flags:
            device = flag.device
            with self.tracing():
                flags[device] = flags[device] | flag if device in flags else flag
        assumed, sizes = self.assumptions.flags, self._found_sizes()
        if (assumed or sizes) and operations.has_foreign_operations:
            raise Refusal("depends on tensor data, and has a custom operator that cannot run twice")
        is_on_cpu = [device.type for device in flags] == ["cpu"]
        if is_revocable := is_training and is_on_cpu and not (assumed or sizes):
            self._revoke(changed, *flags.values())
        results = [*outputs, *flags.values(), *assumed]
        operations.restore_grad_mode()
        size_nodes = [node for _, node in self.assumptions.sizes.values()]
        tracer.graph.output((*map(self._node_of, results), *size_nodes))
        results += size_nodes
        self._tidy(is_differentiable)
        reached = [self._inputs_among(sinks.get(id(x), set())) for x in results + changed]
        return Graph(
            module=torch.fx.GraphModule(torch.nn.Module(), tracer.graph),
            fake_mode=self._fake_mode,
            inputs=self._examples(is_differentiable),
            integers=self._integers,
            constants=tracer.constants,
            floats=self._floats,
            outputs=outputs,
            gradient_inputs=reached,
            mutated=sorted(operations.mutated),
            range_checks=list(flags),
            assumptions=len(assumed),
            found_sizes=sizes,
            is_differentiable=is_differentiable,
            spent=spent,
            is_revocable=is_revocable,
            is_random=operations.draws.has_drawn,
            has_foreign_operations=operations.has_foreign_operations,
        )

    def fixes_found_size(self) -> bool:
        """Whether a size that depends on data has turned out to be a constant, or an input."""
        sizes = [size.node for size, _ in self.assumptions.sizes.values()]
        inputs = [i.node.expr for i in self._integers.values() if isinstance(i, torch.SymInt)]
        return any(
            size.expr.is_number or any(each.has(size._expr) for each in inputs) for size in sizes
        )

    def _found_sizes(self) -> dict[str, torch.SymInt]:
        """Inductor traces the graph again, and has to make symbols of its own for these."""
        sizes, env = self.assumptions.sizes, self._shape_env
        env.settings = dataclasses.replace(env.settings, allow_dynamic_output_shape_ops=bool(sizes))
        return {name: size for name, (size, _) in sizes.items()}

    def _revoke(self, changed: list[torch.Tensor], flag: torch.Tensor) -> None:
        """Eager mode raises at a bad label before the optimizer has changed any weight."""
        placeholders = {id(fake): node for node, fake in self._tracer.inputs.items()}
        last = next(reversed(self._tracer.inputs))
        for fake in changed:
            with self.tracing(), torch.no_grad():
                on_entry = fake.clone()
                fake.copy_(torch.where(flag, on_entry, fake))
            copy = self._node_of(on_entry)
            copy.args = (placeholders[id(fake)],)
            last.append(copy)

    def _inputs_among(self, sinks: set[Any]) -> set[int]:
        return {
            position
            for position, fake in enumerate(self._tracer.inputs.values())
            if id(fake) in self._sinks and self._sinks[id(fake)] in sinks
        }

    def _node_of(self, value: Any) -> torch.fx.Node:
        slot = proxy_tensor.get_proxy_slot(value, self._tracer, None)
        if slot is None:
            raise Refusal("returns a value that was made where the tracer cannot see")
        proxy = slot.proxy if isinstance(value, torch.Tensor) else slot.force()
        return proxy.node

    def _tidy(self, is_differentiable: bool) -> None:
        graph, aten = self._tracer.graph, torch.ops.aten
        for node in reversed(graph.nodes):
            if node.target is aten.lift_fresh_copy.default:
                node.target = aten.clone.default  # The literal is an input now.
            if node.users:
                continue
            unused_input = isinstance(self._tracer.inputs.get(node), torch.Tensor)
            needless_mode = node.target is torch._C._set_grad_enabled and not is_differentiable
            if unused_input or needless_mode or node.target is aten.detach.default:
                self._tracer.inputs.pop(node, None)
                graph.erase_node(node)

    def _examples(self, is_differentiable: bool) -> dict[str, Any]:
        """Fresh fakes: the traced ones carry the trace's changes, and its autograd history."""
        examples = {}
        for node, traced in self._tracer.inputs.items():
            name, example = str(node.target), traced
            if isinstance(traced, torch.Tensor):
                is_leaf = self._leaves.get(name) if is_differentiable else None
                example = self._fake(traced, traced.shape, traced.stride(), is_leaf)
            examples[name] = example
        return examples

    def _fake(
        self,
        like: torch.Tensor,
        sizes: Sequence[Integer],
        strides: Sequence[Integer],
        is_leaf: bool | None,
    ) -> torch.Tensor:
        """`is_leaf` is None for a tensor that needs no gradient."""
        make = functools.partial(torch.empty_strided, dtype=like.dtype, device=like.device)
        with self._fake_mode, enable_python_dispatcher(), torch.inference_mode(False):
            fake = make(sizes, strides, requires_grad=bool(is_leaf))
            if is_leaf is False:  # Autograd lets only these be changed in place.
                with torch.enable_grad():
                    fake.copy_(make(sizes, strides, requires_grad=True))
        return fake
