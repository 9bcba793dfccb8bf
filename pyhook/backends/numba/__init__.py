"""The Numba back end: loops over NumPy arrays and scalars, with the interpreter's semantics."""

from ._compiler import Compiler


def make_compiler() -> Compiler:
    return Compiler()
