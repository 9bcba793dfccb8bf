"""Seeded inputs of the kinds that the corpus's functions are written for."""

import math
import random
from pydoc_data.topics import topics
from typing import Any

import networkx

Point = tuple[float, float]


def prose(length: int, start: int = 0) -> str:
    """English from the language reference, which comes with Python."""
    text = "\n".join(topics[name] for name in sorted(topics))
    return text[start : start + length].encode("ascii", "ignore").decode()


def words(count: int) -> list[str]:
    return [word for word in prose(count * 20).lower().split() if word.isalpha()][:count]


def with_typos(text: str, share: float = 0.05) -> str:
    draw = random.Random(1)
    typos = ("", "e", "th", "s")
    return "".join(draw.choice(typos) if draw.random() < share else letter for letter in text)


def dna_pair(length: int) -> tuple[str, str]:
    """A sequence and a mutation of it."""
    draw = random.Random(2)
    first = draw.choices("ACGT", k=length)
    changes = ("", "A", "C", "G", "T", "TA")
    second = (draw.choice(changes) if draw.random() < 0.15 else base for base in first)
    return "".join(first), "".join(second)


def records(count: int) -> list[dict[str, Any]]:
    draw, names = random.Random(3), words(500)
    return [
        {
            "id": index,
            "name": " ".join(draw.sample(names, 2)),
            "price": round(draw.uniform(1, 500), 2),
            "in_stock": draw.random() < 0.8,
            "tags": draw.sample(names, draw.randrange(4)),
        }
        for index in range(count)
    ]


def social_network(people: int) -> networkx.Graph:
    return networkx.powerlaw_cluster_graph(people, 4, 0.3, seed=4)


def roads(side: int) -> networkx.Graph:
    """A grid of streets, each with a travel time and a capacity."""
    draw = random.Random(5)
    graph = networkx.convert_node_labels_to_integers(networkx.grid_2d_graph(side, side))
    for _, _, street in graph.edges(data=True):
        street.update(weight=draw.uniform(1, 10), capacity=draw.randint(1, 20))
    return graph


def coastline(corners: int) -> list[Point]:
    """A simple polygon with bays and a rough edge."""
    draw, points = random.Random(6), []
    for index in range(corners):
        angle = 2 * math.pi * index / corners
        radius = 100 + 30 * math.sin(5 * angle) + draw.uniform(-5, 5)
        points.append((radius * math.cos(angle), radius * math.sin(angle)))
    return points


def track(fixes: int) -> list[Point]:
    """The latitudes and longitudes of a walk."""
    draw, points = random.Random(7), [(48.85, 2.35)]
    for _ in range(fixes - 1):
        latitude, longitude = points[-1]
        points.append((latitude + draw.gauss(0, 1e-3), longitude + draw.gauss(0, 1e-3)))
    return points


def picture(width: int, height: int) -> list[list[list[int]]]:
    """Rows of RGB pixels: gradients with some noise."""
    draw = random.Random(8)
    return [
        [[x * 255 // width, y * 255 // height, draw.randint(100, 140)] for x in range(width)]
        for y in range(height)
    ]
