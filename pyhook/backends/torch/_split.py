"""Splits a graph into a core for Inductor, and an epilogue that runs in eager mode.

The core's outputs share memory with nothing, and it changes no input that autograd tracks. The
epilogue makes the views and does those writes, so they behave exactly as in eager mode.
"""

import copy
import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import torch

from pyhook.backends.torch._aliases import Node, is_in_place, lineage
from pyhook.backends.torch._graph import Graph
from pyhook.backends.torch._runtime import Call, copy_of, without_grad


def _write_back(tensor: torch.Tensor, value: torch.Tensor, is_tracked: bool) -> None:
    with torch.set_grad_enabled(is_tracked):
        tensor.copy_(value)


def _steps_from_bases(outputs: list[Node]) -> list[list[Node]]:
    """For each output, its lineage up to its base: an input, or what its aliases start from."""
    lineages = [[n for n in lineage(node) if not is_in_place(n)] for node in outputs]
    steps = []
    for own in lineages:
        base = own[-1]
        if base.op != "placeholder":
            relatives = [other for other in lineages if other[-1] is base]
            shared = [node for node in own if all(node in other for other in relatives)]
            base = next((n for n in shared if not isinstance(n.meta.get("val"), list)), base)
        steps.append(own[: own.index(base) + 1])
    return steps


class Split:
    def __init__(self, graph: Graph, *, is_cautious: bool) -> None:
        """If `is_cautious`, the core changes no input at all, and its outputs are copied."""
        self._graph = graph
        self._is_cautious = is_cautious
        self._nodes = copy.deepcopy(graph.module.graph)
        placeholders = self._nodes.find_nodes(op="placeholder")
        self._inputs = dict(zip(graph.inputs, placeholders, strict=True))
        outputs = list(self._nodes.output_node().args[0])
        self._steps = _steps_from_bases(outputs)
        self._views = {node for steps in self._steps for node in steps[:-1]}
        changes = dict(zip(graph.mutated, graph.gradient_inputs[len(outputs) :], strict=True))
        is_deferred = is_cautious or graph.checks > 0
        self._written = {name: reach for name, reach in changes.items() if reach or is_deferred}

        # What the core computes, with the inputs that the gradient of each reaches.
        self._computed: dict[Node, set[int]] = {}
        for steps, reach in zip(self._steps, graph.gradient_inputs, strict=False):
            sizes = [n for view in steps[:-1] for n in view.all_input_nodes[1:]]
            for node in (steps[-1], *sizes):
                if node.op != "placeholder":
                    self._computed.setdefault(node, set()).update(() if node in sizes else reach)
        self._is_whole = list(self._computed) == [s[0] for s in self._steps] and not self._views
        self._epilogue = self._make_epilogue()
        self.core = self._make_core()

    def _make_epilogue(self) -> Any:
        """A function of the graph's inputs and then the core's outputs."""
        epilogue = torch.fx.Graph()
        given = [*self._inputs.values(), *self._computed]
        values = {node: epilogue.placeholder(node.name) for node in given}
        new_values = {name: epilogue.placeholder(f"new_{name}") for name in self._written}
        for name, reach in self._written.items():
            arguments = values[self._inputs[name]], new_values[name], bool(reach)
            epilogue.call_function(_write_back, arguments)
        for node in self._computed if self._is_cautious else ():
            if isinstance(node.meta.get("val"), torch.Tensor):
                values[node] = epilogue.call_method("clone", (values[node],))
        for node in self._nodes.nodes:
            if node in self._views or node.target is torch._C._set_grad_enabled:
                values[node] = epilogue.node_copy(node, values.__getitem__)
                values[node].meta = {}
            elif is_in_place(node) and (same := lineage(node)[1]) in values:
                values[node] = values[same]
        epilogue.output(tuple(values[steps[0]] for steps in self._steps))
        return torch.fx.GraphModule(torch.nn.Module(), epilogue).forward

    def _make_core(self) -> Graph:
        graph, nodes, results = self._graph, self._nodes, list(self._computed)
        for name in self._written:
            tensor = self._inputs[name]
            with nodes.inserting_after(next(reversed(self._inputs.values()))):
                results.append(nodes.call_function(copy_of, (tensor,)))
            results[-1].meta["val"] = graph.inputs[name]
            tensor.replace_all_uses_with(results[-1], lambda user: user is not results[-1])
        nodes.output_node().args = (tuple(results),)
        reaches = [*self._computed.values(), *self._written.values()]
        if not any(reaches):
            for node in nodes.find_nodes(op="call_function", target=torch._C._set_grad_enabled):
                nodes.erase_node(node)
        return dataclasses.replace(
            graph,
            module=torch.fx.GraphModule(torch.nn.Module(), nodes),
            gradient_inputs=reaches,
            mutated=[name for name in graph.mutated if name not in self._written],
            is_differentiable=any(reaches),
        )

    def joined(self, core: Call) -> Call:
        """What does the whole graph's work, given the compiled core.

        If the graph has checks, it also takes `verify`, which gets the inputs and those outputs
        before any input is changed.
        """
        if self._graph.is_differentiable and not self.core.is_differentiable:
            core = without_grad(core)
        if self._is_whole and not (self._written or self._is_cautious or self._graph.checks):
            return core
        # The backward pass may keep an input, which the epilogue must then not overwrite.
        kept = self._written if self.core.is_differentiable else ()
        positions = [position for position, name in enumerate(self._inputs) if name in kept]
        computed = {node: position for position, node in enumerate(self._computed)}
        checks = [computed[s[0]] for s in self._steps[len(self._steps) - self._graph.checks :]]
        return functools.partial(_run, core, self._epilogue, positions, checks)


def _run(
    core: Call,
    epilogue: Any,
    copied: list[int],
    checks: list[int],
    inputs: list[Any],
    verify: Callable[..., None] | None = None,
) -> Any:
    given = inputs.copy()
    for position in copied:
        given[position] = copy_of(given[position])
    results = core(given)
    if verify is not None:
        verify(inputs, *[results[position] for position in checks])
    return epilogue(*inputs, *results)
