"""The native back end: any plain function, with its typed stretches as machine code."""

from .backend import NativeBackend


def make_compiler() -> NativeBackend:
    return NativeBackend()
