"""The rules for NumPy's arrays, scalars and functions."""

from . import arrays, creation, draws, elements, elementwise, reductions, results, scalars

__all__ = [
    "arrays",
    "creation",
    "draws",
    "elements",
    "elementwise",
    "reductions",
    "results",
    "scalars",
]
