"""Programs with no loop over elements, whose time goes into NumPy's temporaries."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


def local_mean(image: Array) -> Array:
    """Of each pixel and its four neighbours."""
    around = image[:-2, 1:-1] + image[2:, 1:-1] + image[1:-1, :-2] + image[1:-1, 2:]
    return (around + image[1:-1, 1:-1]) / 5


def local_contrast(image: Array) -> Array:
    """Brings out detail, and then spreads the tones about their mean."""
    centre = image[1:-1, 1:-1]
    sharp = centre + 1.5 * (centre - local_mean(image))
    return np.clip(0.5 + 0.3 * (sharp - image.mean()) / image.std(), 0, 1)


def edge_strength(image: Array) -> Array:
    """Sobel's operator."""
    left = image[:-2, :-2] + 2 * image[1:-1, :-2] + image[2:, :-2]
    right = image[:-2, 2:] + 2 * image[1:-1, 2:] + image[2:, 2:]
    top = image[:-2, :-2] + 2 * image[:-2, 1:-1] + image[:-2, 2:]
    bottom = image[2:, :-2] + 2 * image[2:, 1:-1] + image[2:, 2:]
    return np.sqrt((right - left) ** 2 + (bottom - top) ** 2)


def soft_clusters(points: Array, centres: Array) -> Array:
    """The share that each centre has in each point."""
    distances = ((points[:, None, :] - centres) ** 2).sum(axis=2)
    weights = np.exp((distances.min(axis=1, keepdims=True) - distances) / 200)
    return weights / weights.sum(axis=1, keepdims=True)
