"""The rules for NumPy's arrays, scalars and functions."""

from . import (
    accumulations,
    arrays,
    creation,
    draws,
    elements,
    elementwise,
    grids,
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
    "accumulations",
    "arrays",
    "creation",
    "draws",
    "elements",
    "elementwise",
    "grids",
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
