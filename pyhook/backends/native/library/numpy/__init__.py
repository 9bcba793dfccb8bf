"""The rules for NumPy's arrays, scalars and functions."""

from . import arrays, creation, elementwise, reductions, results, scalars

__all__ = ["arrays", "creation", "elementwise", "reductions", "results", "scalars"]
