"""The earlier name of the native back end."""

from .native import make_compiler

__all__ = ["make_compiler"]
