"""The rules for NumPy's arrays, scalars and functions."""

from . import (
    arrays,
    creation,
    draws,
    elements,
    elementwise,
    indexing,
    products,
    reductions,
    results,
    scalars,
    shifts,
    small,
    solving,
    views,
)

__all__ = [
    "arrays",
    "creation",
    "draws",
    "elements",
    "elementwise",
    "indexing",
    "products",
    "reductions",
    "results",
    "scalars",
    "shifts",
    "small",
    "solving",
    "views",
]
