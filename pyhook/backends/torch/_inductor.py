"""Compiles a graph with Inductor; AOTAutograd adds the backward pass where there is one."""

import sys
from typing import Any

import torch
from torch._dynamo.convert_frame import compile_lock
from torch._functorch import config as autograd_config
from torch._inductor import config as inductor_config
from torch._inductor.compile_fx import compile_fx, compile_fx_inner
from torch._inductor.custom_graph_pass import (
    CustomGraphPass,
    get_custom_graph_passes,
    get_hash_for_files,
)
from torch._prims_common import is_contiguous_for_memory_format_or_false

from pyhook.backends.torch import _own_kernels, _row_product, _scalars, _small_product
from pyhook.backends.torch._bundle import Backward, Bundle, Code, LiveCode, extract
from pyhook.backends.torch._copies import RestoreCopies
from pyhook.backends.torch._graph import Graph
from pyhook.backends.torch._source import Source
from pyhook.compiler import Refusal

_AUTOGRAD_SETTINGS = {
    "donated_buffer": False,  # `retain_graph=True` must work.
    "enable_autograd_cache": False,  # Its hits would hide the metadata read below.
    "force_non_lazy_backward_lowering": True,  # It fails while a fallback is still possible.
    "guess_tangent_strides_as_outputs": False,  # Each then has one of the formats below.
}
_FORMATS = ("contiguous_format", "channels_last", "channels_last_3d")


def _needs_no_wrapper(metadata: Any) -> bool:
    """Whether AOTAutograd has nothing to do but call the compiled passes."""
    return not (
        metadata.num_mutated_inp_runtime_indices
        or metadata.num_outputs_aliased
        or metadata.num_intermediate_bases
        or metadata.tokens
        or metadata.num_tensors_saved_with_no_vc_check
        or metadata.num_opaque_objects_saved_for_bw
        or metadata.indices_of_inputs_that_requires_grad_with_mutations_in_bw
    )


def _code(compiled: Any) -> Code | LiveCode:
    # For a graph with no operation, Inductor gives a plain function.
    if getattr(compiled, "constants", True) or not set(compiled.device_types) <= {"cpu"}:
        return LiveCode(compiled)
    module = sys.modules[f"torch._inductor.runtime.compile_tasks.{compiled.cache_key}"]
    return extract(compiled.source_code, vars(module))


def _memory_format(tensor: torch.Tensor) -> str | None:
    fits = is_contiguous_for_memory_format_or_false
    return next((n for n in _FORMATS if fits(tensor, memory_format=getattr(torch, n))), None)


class _Tuning(CustomGraphPass):  # type: ignore[misc]
    def uuid(self) -> object:
        """Inductor's cache has no other way to see a change in pyhook's own kernels."""
        modules = _scalars, _own_kernels, _row_product, _small_product
        return get_hash_for_files(tuple(module.__file__ for module in modules))

    def __call__(self, graph: torch.fx.Graph) -> None:
        _scalars.store_costly_scalars(graph)


class _Passes:
    """Compiles each pass that AOTAutograd asks for, and keeps what a bundle needs of it."""

    def __init__(self, context: torch._guards.TracingContext) -> None:
        self._context = context
        self._metadata: Any = None
        self._forward: Code | LiveCode | None = None
        self._backward: Code | LiveCode | None = None
        self._tangent_formats: list[str | None] = []

    def __call__(self, module: torch.fx.GraphModule, examples: Any, **options: Any) -> Any:
        if options.get("is_backward"):
            names = [node.name for node in module.graph.find_nodes(op="placeholder")]
            self._tangent_formats = [
                _memory_format(example)
                for name, example in zip(names, examples, strict=True)
                if name.startswith("tangents")
            ]
        else:
            self._metadata = self._context.fw_metadata
        restore = RestoreCopies(0 if options.get("is_backward") else self._metadata.num_outputs)
        users_own = get_custom_graph_passes(inductor_config.post_grad_custom_post_pass)
        with inductor_config.patch(post_grad_custom_post_pass=[*users_own, restore, _Tuning()]):
            compiled = compile_fx_inner(module, examples, **options)
        if options.get("is_backward"):
            self._backward = _code(compiled)
        else:
            self._forward = _code(compiled)
        return compiled

    def bundle(self, graph: Graph, *, is_cautious: bool) -> Bundle:
        metadata, backward = self._metadata, None
        outputs = [i for i, output in enumerate(metadata.output_info) if output.requires_grad]
        formats = [name for name in self._tangent_formats if name is not None]
        if self._backward is not None and len(formats) == len(outputs):
            tangents = dict(zip(outputs, formats, strict=True))
            saved_sizes = metadata.num_symints_saved_for_bw
            backward = Backward(self._backward, metadata.num_outputs, saved_sizes, tangents)
        is_complete = graph.is_differentiable == (backward is not None)
        if self._forward is None or not is_complete or not _needs_no_wrapper(metadata):
            raise Refusal("changes or shares memory in a way that compiled code cannot follow")
        return Bundle(self._forward, backward, graph.integer_conditions(), is_cautious)


def compile_source(source: Source) -> Bundle:
    """AOTAutograd's own wrapper is never used: its node of autograd's graph is not eager mode's."""
    graph = source.graph
    context = torch._guards.TracingContext(graph.fake_mode)
    passes = _Passes(context)
    with (
        compile_lock,
        torch._guards.tracing(context),
        autograd_config.patch(_AUTOGRAD_SETTINGS),
        torch._C._DisableAutocast(),  # Its casts are in the graph.
        torch.inference_mode(False),
        torch.set_grad_enabled(graph.is_differentiable),
    ):
        compile_fx(
            source.module,
            list(graph.inputs.values()),
            inner_compile=lambda *args, **options: passes(*args, **options),
            config_patches=source.settings,
        )
    return passes.bundle(graph, is_cautious=source.is_cautious)
