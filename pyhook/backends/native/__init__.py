"""The native back end: any plain function, with its typed stretches as machine code."""

from .backend import NativeBackend
from .program import Listener, ProgramUnit


def make_compiler() -> NativeBackend:
    return NativeBackend()


def make_program(listener: Listener) -> ProgramUnit:
    """For `enable()` with no compiler."""
    return ProgramUnit(listener, NativeBackend.settings._replace(in_background=True))
