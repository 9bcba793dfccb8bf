"""Filters for a greyscale photograph, written as plain loops."""

import math

import numpy as np
from numpy.typing import NDArray

Image = NDArray[np.float64]

RADIUS = 2
SIGMA_SPACE = 1.5
SIGMA_BRIGHTNESS = 0.1


def gaussian(squared_distance: float, sigma: float) -> float:
    return math.exp(-squared_distance / (2 * sigma * sigma))


def bilateral_filter(image: Image) -> Image:
    """Smooths, but not across edges."""
    height, width = image.shape
    out = np.zeros_like(image)
    for y in range(RADIUS, height - RADIUS):
        for x in range(RADIUS, width - RADIUS):
            total = weights = 0.0
            for dy in range(-RADIUS, RADIUS + 1):
                for dx in range(-RADIUS, RADIUS + 1):
                    pixel = image[y + dy, x + dx]
                    weight = gaussian(dy * dy + dx * dx, SIGMA_SPACE)
                    weight *= gaussian((pixel - image[y, x]) ** 2, SIGMA_BRIGHTNESS)
                    total += weight * pixel
                    weights += weight
            out[y, x] = total / weights
    return out


def dither(image: Image) -> Image:
    """Floyd and Steinberg's error diffusion."""
    out = image.copy()
    height, width = out.shape
    for y in range(height - 1):
        for x in range(1, width - 1):
            old = out[y, x]
            new = 1.0 if old > 0.5 else 0.0
            out[y, x] = new
            error = old - new
            out[y, x + 1] += error * 0.4375
            out[y + 1, x - 1] += error * 0.1875
            out[y + 1, x] += error * 0.3125
            out[y + 1, x + 1] += error * 0.0625
    return out


def laplacian(image: Image) -> Image:
    height, width = image.shape
    out = np.zeros((height, width))
    for y in range(1, height - 1):
        for x in range(1, width - 1):
            around = image[y - 1, x] + image[y + 1, x] + image[y, x - 1] + image[y, x + 1]
            out[y, x] = around - 4 * image[y, x]
    return out


def contrast(image: Image) -> Image:
    """A sort and a product of matrices, in which no compiler beats NumPy's own routines."""
    return np.asarray(np.sort(image, axis=1) @ image.T)
