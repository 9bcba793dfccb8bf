"""torch's thread-wide and process-wide settings that change what an operation does.

`_core.torch_mode()` reads them natively, and calls `describe` once for each combination.
"""

import re
import sys
from collections.abc import Callable

import torch

from pyhook._tensors.torch_layout import exported

# While one of these is true, something must see each operation as it happens.
INTERCEPTING: dict[Callable[[], object], str] = {
    torch._C._len_torch_function_stack: "a torch function mode, or a default device, is active",
    torch._C._len_torch_dispatch_stack: "a torch dispatch mode is active",
    torch._C._are_functorch_transforms_active: "a torch.func transform is running",
    torch._C._is_tracing: "torch.jit is tracing",
}
_AUTOCAST_DEFAULTS = {
    "cpu": torch.bfloat16,
    "cuda": torch.float16,
    "xpu": torch.float16,
    "mps": torch.float16,
}

# In the order of the fields in src/tensors/torch_modes.cpp.
_GETTERS = (
    ("libc10", "_ZN3c108GradMode10is_enabledEv"),
    ("libc10", "_ZN3c1013InferenceMode10is_enabledEv"),
    ("libc10", "_ZN3c1031get_default_dtype_as_scalartypeEv"),
    ("libc10", "_ZN3c104impl20TorchDispatchModeTLS9stack_lenEv"),
    ("libtorch_cpu", "_ZN2at4impl22PythonTorchFunctionTLS9stack_lenEv"),
    ("libtorch_cpu", "_ZN2at15get_num_threadsEv"),
    ("libtorch_cpu", "_ZN2at8autocast18get_autocast_dtypeEN3c1010DeviceTypeE"),
    ("libtorch_cpu", "_ZN2at13globalContextEv"),
    ("libtorch_cpu", "_ZNK2at7Context23deterministicAlgorithmsEv"),
)


def describe() -> str:
    """The settings in words; other settings give other words."""
    inference = torch.is_inference_mode_enabled()
    parts = ["grad" if torch.is_grad_enabled() else "no_grad", *["inference_mode"] * inference]
    for device, default in _AUTOCAST_DEFAULTS.items():
        enabled, dtype = torch.is_autocast_enabled(device), torch.get_autocast_dtype(device)
        if enabled or dtype != default:
            parts.append(f"{device} autocast to {dtype}{'' if enabled else ' (off)'}")
    parts.append(f"default {torch.get_default_dtype()}")
    parts.append(f"threads={torch.get_num_threads()}")  # a kernel has one accumulator for each
    parts += ["deterministic"] * torch.are_deterministic_algorithms_enabled()
    parts += [reason for query, reason in INTERCEPTING.items() if query()]
    usual = "BackendSelect|ADInplaceOrView|Autocast" + "|Autograd" * inference
    keys = torch._C._dispatch_tls_local_include_set(), torch._C._dispatch_tls_local_exclude_set()
    for sign, key_set in zip("+-", keys, strict=True):
        names = re.findall(r"\w+", repr(key_set))[1:]
        parts += [sign + name for name in names if not re.match(usual, name)]
    return sys.intern(", ".join(parts))


def getters() -> tuple[int, ...] | None:
    """The addresses of torch's own getters, or None if this build lacks one."""
    try:
        thread_keys()
        return tuple(exported(*getter) for getter in _GETTERS)
    except (OSError, ValueError):
        return None


def thread_keys() -> int:
    """The address of the dispatch keys that this thread includes and excludes."""
    return exported("libc10", "_ZN3c104impl26raw_local_dispatch_key_setE")
