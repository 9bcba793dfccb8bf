"""The torch back end: record the call, trace it on fake tensors, compile it with Inductor."""

from pyhook.backends.torch._compiler import TorchCompiler


def make_compiler() -> TorchCompiler:
    return TorchCompiler()
