"""The native back end: any plain function, with its typed stretches as machine code."""

from .garbage import collector_held_off

# Otherwise the imports cause some dozens of collections, which visit the program's data too.
with collector_held_off():
    from .backend import NativeBackend
    from .program import Listener, ProgramUnit


def make_compiler() -> NativeBackend:
    return NativeBackend()


def make_program(listener: Listener, is_thrifty: bool) -> ProgramUnit:
    """For `enable()` with no compiler."""
    settings = NativeBackend.settings._replace(
        in_background=True, hurries=True, has_budget=is_thrifty
    )
    return ProgramUnit(listener, settings)
