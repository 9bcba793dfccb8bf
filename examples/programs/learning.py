"""Clustering and comparing rows of a table, written as plain loops."""

import math

import numpy as np
from numpy.typing import NDArray

Table = NDArray[np.float64]


def squared_distance(a: Table, b: Table) -> float:
    total = 0.0
    for i in range(len(a)):
        total += (a[i] - b[i]) ** 2
    return total


def k_means(points: Table, clusters: int, rounds: int) -> NDArray[np.int64]:
    centres = points[:clusters].copy()
    labels = np.zeros(len(points), dtype=np.int64)
    for _ in range(rounds):
        sums, counts = np.zeros_like(centres), np.zeros(clusters)
        for p in range(len(points)):
            best = math.inf
            for c in range(clusters):
                distance = squared_distance(points[p], centres[c])
                if distance < best:
                    best, labels[p] = distance, c
            sums[labels[p]] += points[p]
            counts[labels[p]] += 1
        for c in range(clusters):
            centres[c] = sums[c] / counts[c]
    return labels


def warping_distance(a: Table, b: Table) -> float:
    """Dynamic time warping."""
    cost = np.full((len(a) + 1, len(b) + 1), math.inf)
    cost[0, 0] = 0.0
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            step = min(cost[i - 1, j], cost[i, j - 1], cost[i - 1, j - 1])
            cost[i, j] = abs(a[i - 1] - b[j - 1]) + step
    return float(cost[-1, -1])
