"""The native back end: any plain function, with its typed stretches as machine code."""

from collections.abc import Callable
from types import CodeType

from .backend import NativeBackend
from .program import ProgramUnit


def make_compiler() -> NativeBackend:
    return NativeBackend()


def make_program(give_up: Callable[[CodeType, str], None]) -> ProgramUnit:
    """For `enable()`, which is told of the code that will not be compiled."""
    return ProgramUnit(give_up, NativeBackend.settings._replace(in_background=True))
