"""torch's thread-wide and process-wide settings that change what an operation does.

`current()` reads them in C++, and calls `describe` once for each combination.
"""

import ctypes
import re
import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from types import SimpleNamespace

import torch
from torch.autograd import forward_ad

from pyhook import _core
from pyhook import guards as g
from pyhook._errors import Refusal
from pyhook._libraries.torch.offsets import NATIVE, exported, words
from pyhook.guards._lookups import CallExpr, ObjectExpr, OwnAttributeExpr
from pyhook.guards._settings import DESCRIBED, SettingsGuard

# While one of these is true, each operation has to run on its own, so tracing is refused.
INTERCEPTING: dict[Callable[[], object], str] = {
    torch._C._len_torch_function_stack: "a torch function mode, or a default device, is active",
    torch._C._len_torch_dispatch_stack: "a torch dispatch mode is active",
    torch._C._are_functorch_transforms_active: "a torch.func transform is running",
    torch._C._is_tracing: "torch.jit is tracing",
    torch.is_anomaly_enabled: "autograd's anomaly detection is on",
}


def _table() -> Iterator[tuple[str, Callable[[], object], object]]:
    """Each setting's name for users, after "torch.", its getter, and its usual value."""
    usual: object
    c, cuda = torch._C, "backends.cuda"
    for getter, usual in (
        (torch.is_grad_enabled, True),
        (torch.is_inference_mode_enabled, False),
        (torch.is_autocast_cache_enabled, True),
        (torch.get_default_dtype, torch.float32),
        (torch.get_float32_matmul_precision, "highest"),
        (torch.are_deterministic_algorithms_enabled, False),
        (torch.is_deterministic_algorithms_warn_only_enabled, False),
    ):
        yield f"{getter.__name__}()", getter, usual
    for device in c._autocast_supported_devices():
        dtype = torch.bfloat16 if device in ("cpu", "hpu", "maia", "xla") else torch.float16
        for getter, usual in (
            (torch.is_autocast_enabled, False),
            (torch.get_autocast_dtype, dtype),
        ):
            yield f"{getter.__name__}({device!r})", partial(getter, device), usual
    for kernel in ("flash", "mem_efficient", "math", "cudnn"):
        yield f"{cuda}.{kernel}_sdp_enabled()", getattr(c, f"_get_{kernel}_sdp_enabled"), True
    # torch resolves each of these through the settings of its back end and of all back ends.
    for backend, op in product(("cuda", "mkldnn"), ("matmul", "conv", "rnn")):
        owner, usual = (
            ("cudnn", "tf32") if backend == "cuda" and op != "matmul" else (backend, "none")
        )
        getter = partial(c._get_fp32_precision_getter, backend, op)
        yield f"backends.{owner}.{op}.fp32_precision", getter, usual
    for name, usual in (
        ("allow_fp16_reduced_precision_reduction", (True, True)),
        ("allow_bf16_reduced_precision_reduction", (True, True)),
        ("allow_fp16_accumulation", False),
    ):
        yield f"{cuda}.matmul.{name}", getattr(c, f"_get_cublas_{name}"), usual
    for name in ("cudnn.enabled", "cudnn.benchmark", "cudnn.deterministic", "miopen.immediate",
                 "mkldnn.enabled", "mkldnn.deterministic", "nnpack.enabled"):  # fmt: skip
        yield f"backends.{name}", getattr(c, f"_get_{name.replace('.', '_')}"), "enabled" in name
    for getter, usual in (  # These have no public getter.
        (c._get_sdp_priority_order, [1, 2, 0, 3, 4]),
        (c._get_overrideable_sdp_enabled, True),
        (c._get_fa3_sdp_enabled, False),
        (c._get_cpu_allow_fp16_reduced_precision_reduction, False),
        (c._get_torch_function_state, c._TorchFunctionState.ENABLED),
        (c._get_default_device, "cpu"),
    ):
        yield f"_C.{getter.__name__}()", getter, usual
    fill = c._get_deterministic_fill_uninitialized_memory
    yield "utils.deterministic.fill_uninitialized_memory", fill, True
    reduction = c._get_math_sdp_allow_fp16_bf16_reduction
    yield f"{cuda}.fp16_bf16_reduction_math_sdp_allowed()", reduction, False
    yield "backends.cudnn.depthwise_kernel", c._get_cudnn_depthwise_kernel, "auto"
    yield "backends.mkldnn.allow_tf32", c._get_onednn_allow_tf32, None
    # The rest depend on the machine.
    yield "get_num_threads()", torch.get_num_threads, None  # This changes the order of a sum.
    yield "backends.quantized.engine", c._get_qengine, None
    for kind in ("blas", "linalg", "rocm_fa"):
        getter = getattr(c, f"_get_{kind}_preferred_backend")
        yield f"{cuda}.preferred_{kind}_library()", getter, None


def _dispatch() -> str:
    others = [reason for query, reason in INTERCEPTING.items() if query()]
    inference = torch.is_inference_mode_enabled()
    usual = "BackendSelect|ADInplaceOrView|Autocast" + "|Autograd" * inference
    keys = torch._C._dispatch_tls_local_include_set(), torch._C._dispatch_tls_local_exclude_set()
    for sign, key_set in zip("+-", keys, strict=True):
        names = re.findall(r"\w+", repr(key_set))[1:]
        others += [sign + name for name in names if not re.match(usual, name)]
    return f"special ({', '.join(others)})" if others else "plain"


_SETTINGS: dict[str, tuple[Callable[[], object], str]] = {
    "torch's dispatch": (_dispatch, "plain"),
    **{f"torch.{name}": (getter, str(usual)) for name, getter, usual in _table()},
}

# src/tensors/torch.cpp reads each address by this name.
_SYMBOLS = {
    "grad": ("libc10", "_ZN3c108GradMode10is_enabledEv"),
    "inference": ("libc10", "_ZN3c1013InferenceMode10is_enabledEv"),
    "default_dtype": ("libc10", "_ZN3c1031get_default_dtype_as_scalartypeEv"),
    "default_backend": ("libtorch_python", "_ZN5torch7tensors24get_default_dispatch_keyEv"),
    "dispatch_modes": ("libc10", "_ZN3c104impl20TorchDispatchModeTLS9stack_lenEv"),
    "function_modes": ("libtorch_cpu", "_ZN2at4impl22PythonTorchFunctionTLS9stack_lenEv"),
    "function_state": ("libtorch_cpu", "_ZN2at4impl22PythonTorchFunctionTLS18get_disabled_stateEv"),
    "threads": ("libtorch_cpu", "_ZN2at15get_num_threadsEv"),
    "autocast_dtype": ("libtorch_cpu", "_ZN2at8autocast18get_autocast_dtypeEN3c1010DeviceTypeE"),
    "autocast_cache": ("libtorch_cpu", "_ZN2at8autocast25is_autocast_cache_enabledEv"),
    "anomaly": ("libtorch_cpu", "_ZN5torch8autograd11AnomalyMode8_enabledE"),
}
_CONTEXT = "_ZN2at13globalContextEv"


def _text(getter: Callable[[], object]) -> str:
    try:
        return str(getter())
    except RuntimeError:  # The older precision getter raises once the newer setters disagree.
        return "undefined"


def settings() -> dict[str, str]:
    """The value of each setting, by its name for users."""
    return {name: _text(getter) for name, (getter, _) in _SETTINGS.items()}


def describe() -> str:
    """Lists the unusual settings. Different settings never get the same text, in any process."""
    now = settings()
    unusual = [f"{name} = {value}" for name, value in now.items() if value != _SETTINGS[name][1]]
    description = sys.intern(", ".join(unusual))
    DESCRIBED["torch"].setdefault(description, now)
    return description


current = _core.SETTINGS_READERS["torch"]


def guards() -> list[g.GuardNode]:
    level = OwnAttributeExpr(ObjectExpr(forward_ad, forward_ad.__name__), "_current_level")
    nodes = [
        g.GuardNode(SettingsGuard("torch"), [CallExpr(current, label="torch's mode")]),
        g.GuardNode(g.ValueMatchGuard(forward_ad._current_level), [level]),
    ]
    for query, reason in INTERCEPTING.items():
        if query():
            raise Refusal(reason, guards=nodes)
    if forward_ad._current_level >= 0:
        raise Refusal("forward-mode differentiation is on", guards=nodes)
    return nodes


def _context_fields() -> dict[str, object]:
    """The addresses of at::Context's flags, and of each value in its hash map of precisions.

    Some forty getters would cost more than the rest of a hit. The fields are found by contents.
    """
    context = ctypes.CFUNCTYPE(ctypes.c_void_p)(exported("libtorch_cpu", _CONTEXT))()
    order = torch._C._get_sdp_priority_order()
    pattern = bytes((ctypes.c_int32 * len(order))(*order))
    flags = context + ctypes.string_at(context, 1280).index(pattern) - 8  # Six bools come first.
    # libstdc++'s map has 7 words, of which the third is the first node and the fourth the count.
    for at in range(flags + NATIVE.flag_bytes - 56, flags + NATIVE.flag_bytes - 24, 8):
        _, buckets, node, count = words(at, 4)
        if count == NATIVE.precision_count and count <= buckets < 100:
            values = []
            for _ in range(count):
                values.append(node + 16)  # after the link and the key
                (node,) = words(node, 1)
            return {"flags": flags, "precisions": tuple(values)}
    raise ValueError("at::Context has another layout")


def addresses() -> SimpleNamespace | None:
    """The addresses of torch's own getters and fields, or None if this build lacks one."""
    try:
        thread_keys()
        getters = {name: exported(*symbol) for name, symbol in _SYMBOLS.items()}
        return SimpleNamespace(**getters, **_context_fields())
    except (OSError, ValueError):
        return None


def thread_keys() -> int:
    """The address of the dispatch keys that this thread includes and excludes."""
    return exported("libc10", "_ZN3c104impl26raw_local_dispatch_key_setE")
