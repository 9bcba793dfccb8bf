"""The rules for NumPy's arrays, scalars and functions."""

from . import (
    arrays,
    creation,
    draws,
    elements,
    elementwise,
    products,
    reductions,
    results,
    scalars,
    small,
    views,
)

__all__ = [
    "arrays",
    "creation",
    "draws",
    "elements",
    "elementwise",
    "products",
    "reductions",
    "results",
    "scalars",
    "small",
    "views",
]
