"""The torch back end: record the call, trace it on fake tensors, compile it with Inductor."""

from pyhook.backends.torch._compiler import TorchCompiler

make_compiler = TorchCompiler
