"""Compiled graphs, shared within the process and kept on disk between processes.

The key is the graph itself, traced afresh on each miss. So an edited helper or constant cannot
find old code, and equal layers of one model share theirs.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import hashlib
import math
import platform
import sys
import weakref
from pathlib import Path
from typing import Any

import torch
import torch._inductor.config

from pyhook import _disk_cache
from pyhook.backends.torch._autograd import differentiable
from pyhook.backends.torch._bundle import FORMAT_VERSION, Bundle
from pyhook.backends.torch._graph import Graph
from pyhook.backends.torch._runtime import Call

CONDITION_NAMES = {"math": math, "torch": torch}
"""What the text of a condition on sizes may refer to."""
_SHAPE_THE_CODE = ("_bundle.py", "_inductor.py", "_products.py")
_PROCESS_SETTINGS = ("compile_threads", "worker_")  # filled in late, and change no code


@dataclasses.dataclass(frozen=True)
class Kernel:
    call: Call
    """Takes the list of the graph's inputs, which it may empty, and gives its outputs."""
    conditions: list[str]
    is_bare: bool
    """Whether `call` is without AOTAutograd's wrapper, which marks changed inputs for autograd."""


_in_memory: weakref.WeakValueDictionary[str, Kernel] = weakref.WeakValueDictionary()


@functools.cache
def _platform() -> str:
    """All that machine code depends on besides the graph: Inductor builds for this very CPU."""
    processor = platform.processor()
    with contextlib.suppress(OSError):
        lines = Path("/proc/cpuinfo").read_text().partition("\n\n")[0].splitlines()
        processor = str([line for line in lines if line.startswith(("model", "flags", "Feat"))])
    sources = (Path(__file__).with_name(name).read_bytes() for name in _SHAPE_THE_CODE)
    own_code = hashlib.sha256(b"".join(sources)).hexdigest()
    capability = torch.backends.cpu.get_cpu_capability()
    versions = (FORMAT_VERSION, sys.version, torch.__version__, torch.version.git_version)
    return str((versions, platform.machine(), processor, capability, own_code))


def _signature(value: Any) -> object:
    if isinstance(value, torch.Tensor):
        autograd = (value.requires_grad, value.is_leaf)
        return (value.dtype, value.device, value.shape, value.stride(), autograd)
    return [_signature(item) for item in value] if isinstance(value, (list, tuple)) else value


def _key(graph: Graph) -> str:
    settings = torch._inductor.config.save_config_portable()
    parts = [
        _platform(),
        sorted((k, v) for k, v in settings.items() if not k.startswith(_PROCESS_SETTINGS)),
        torch.get_num_threads(),
        torch.get_default_dtype(),
        torch.are_deterministic_algorithms_enabled(),
        graph.module.code,
        [_signature(example) for example in graph.inputs.values()],
        graph.integer_conditions(),
        graph.is_differentiable,
    ]
    if graph.has_foreign_operations:  # their definitions can change under the same name
        parts += [_signature(node.meta.get("val")) for node in graph.module.graph.nodes]
    return "torch " + hashlib.sha256(str(parts).encode()).hexdigest()


def _holds(conditions: list[str], integers: dict[str, int]) -> bool:
    return all(eval(condition, {**CONDITION_NAMES, **integers}) for condition in conditions)


def _loaded(bundle: Bundle, graph: Graph) -> Kernel:
    call = bundle.forward.load()
    if bundle.backward is not None:
        call = differentiable(call, bundle.backward, graph)
    return Kernel(call, bundle.conditions, is_bare=True)


def _from_disk(key: str, graph: Graph, integers: dict[str, int]) -> Kernel | None:
    payload = _disk_cache.load(key)
    bundle = None if payload is None else Bundle.from_bytes(payload)
    if bundle is None or not _holds(bundle.conditions, integers):
        return None
    try:
        return _loaded(bundle, graph)
    except (ImportError, OSError):  # a system library that it was linked to has gone
        return None


def _compiled(key: str, graph: Graph) -> Kernel:
    # Importing the compiler takes seconds, which a warm start is spared.
    from pyhook.backends.torch._inductor import compile_graph

    compiled = compile_graph(graph)
    if not isinstance(compiled, Bundle):
        return Kernel(compiled, graph.integer_conditions(), is_bare=False)
    if not graph.has_foreign_operations:
        _disk_cache.store(key, compiled.to_bytes())
    return _loaded(compiled, graph)


def obtain(graph: Graph, integers: dict[str, int]) -> tuple[Kernel, str]:
    """Code for `graph` that is right for these values of its integers, and where it came from."""
    key = _key(graph)
    kernel = _in_memory.get(key)
    if kernel is not None and _holds(kernel.conditions, integers):
        return kernel, "shared with an equal graph"
    kernel, origin = _from_disk(key, graph, integers), "loaded from the disk cache"
    if kernel is None:
        kernel, origin = _compiled(key, graph), "compiled by Inductor"
    _in_memory[key] = kernel
    return kernel, origin
