"""Compiled graphs, shared within the process and kept on disk between processes.

The key is the graph itself, traced afresh on each miss. So an edited helper or constant cannot
find old code, and equal layers of one model share theirs.
"""

import contextlib
import dataclasses
import functools
import hashlib
import math
import pickle
import platform
import sys
import weakref
from pathlib import Path
from typing import Any, Protocol

import torch
import torch._inductor.config

from pyhook.backends.torch._autograd import differentiable
from pyhook.backends.torch._bundle import FORMAT_VERSION, Bundle
from pyhook.backends.torch._graph import Graph
from pyhook.backends.torch._runtime import Call
from pyhook.backends.torch._source import source_of
from pyhook.backends.torch._split import Split
from pyhook.compiler import Refusal, load_artefact, settings_of, store_artefact

CONDITION_NAMES = {"math": math, "torch": torch}
"""What the text of a condition on sizes may refer to."""
_PROCESS_SETTINGS = ("compile_threads", "worker_")  # These are set late, and change no code.


@dataclasses.dataclass(frozen=True)
class Kernel:
    call: Call  # it takes the list of the graph's inputs, which it may empty, and gives its outputs
    conditions: list[str]

    def holds(self, integers: dict[str, int]) -> bool:
        return all(eval(each, {**CONDITION_NAMES, **integers}) for each in self.conditions)


class Check(Protocol):
    def __call__(self, kernel: Kernel, *, is_new: bool) -> str | None:
        """What the kernel gets wrong, if anything."""


_in_memory: weakref.WeakValueDictionary[str, Kernel] = weakref.WeakValueDictionary()


@functools.cache
def _platform() -> str:
    """All that machine code depends on besides the graph: Inductor builds for this very CPU."""
    processor = platform.processor()
    with contextlib.suppress(OSError):
        lines = Path("/proc/cpuinfo").read_text().partition("\n\n")[0].splitlines()
        processor = str([line for line in lines if line.startswith(("model", "flags", "Feat"))])
    files = (path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    own_code = hashlib.sha256(b"".join(files)).hexdigest()
    capability = torch.backends.cpu.get_cpu_capability()
    versions = (FORMAT_VERSION, sys.version, torch.__version__, torch.version.git_version)
    return str((versions, platform.machine(), processor, capability, own_code))


def _signature(value: Any) -> object:
    if isinstance(value, torch.Tensor):
        autograd = (value.requires_grad, value.is_leaf)
        return (value.dtype, value.device, value.shape, value.stride(), autograd)
    return [_signature(item) for item in value] if isinstance(value, (list, tuple)) else value


def key_of(graph: Graph) -> str:
    settings = torch._inductor.config.save_config_portable()
    parts = [
        _platform(),
        sorted((k, v) for k, v in settings.items() if not k.startswith(_PROCESS_SETTINGS)),
        settings_of("torch").current(),
        sorted(map(str, graph.devices)),
        graph.module.code,
        [_signature(example) for example in graph.inputs.values()],
        graph.integer_conditions(),
        graph.is_differentiable,
        graph.checks,
    ]
    if graph.has_foreign_operations:  # Their definitions can change under the same name.
        parts += [_signature(node.meta.get("val")) for node in graph.module.graph.nodes]
    return "torch " + hashlib.sha256(str(parts).encode()).hexdigest()


def loaded(bundle: Bundle, split: Split) -> Kernel:
    call = bundle.forward.load()
    if bundle.backward is not None:
        call = differentiable(call, bundle.backward, split.core)
    return Kernel(split.joined(call), bundle.conditions)


def _from_disk(key: str, graph: Graph) -> Kernel | None:
    if (payload := load_artefact(key)) is None:
        return None
    bundle: Bundle = pickle.loads(payload)
    try:
        return loaded(bundle, Split(graph, is_cautious=bundle.is_cautious))
    except (ImportError, OSError):  # A system library that it was linked to has gone.
        return None


def _compiled(key: str, graph: Graph, check: Check) -> tuple[Kernel, str]:
    # Importing the compiler takes seconds, which a warm start is spared.
    from pyhook.backends.torch._inductor import compile_source

    origin = "compiled by Inductor"
    for is_cautious in (False, True):
        split = Split(graph, is_cautious=is_cautious)
        bundle = compile_source(source_of(split.core, is_cautious=is_cautious))
        kernel = loaded(bundle, split)
        if not (fault := check(kernel, is_new=True)):
            is_portable = bundle.is_portable and not graph.has_foreign_operations
            keep(key, kernel, bundle if is_portable else None)
            return kernel, origin
        origin += f" with fewer optimisations, as its first code got {fault} wrong"
    raise Refusal(f"Inductor's code differs from eager mode in {fault}")


def keep(key: str, kernel: Kernel, bundle: Bundle | None) -> None:
    """For code that has passed the check."""
    _in_memory[key] = kernel
    if bundle is not None:
        store_artefact(key, pickle.dumps(bundle))


def find(graph: Graph, integers: dict[str, int], check: Check) -> tuple[Kernel, str] | None:
    """Earlier code that is right for these values of the integers, and where it came from."""
    key = key_of(graph)
    kernel, origin = _in_memory.get(key), "shared with an equal graph"
    if kernel is None or not kernel.holds(integers):
        kernel, origin = _from_disk(key, graph), "loaded from the disk cache"
    if kernel is None or not kernel.holds(integers) or check(kernel, is_new=False):
        return None
    keep(key, kernel, None)
    return kernel, origin


def obtain(graph: Graph, integers: dict[str, int], check: Check) -> tuple[Kernel, str]:
    """The same, or else new code."""
    return find(graph, integers, check) or _compiled(key_of(graph), graph, check)
