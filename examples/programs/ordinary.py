"""The demo's object-heavy, text and graph programs, with their inputs."""

import difflib
import functools
import itertools
import random
from collections.abc import Callable
from pydoc_data.topics import topics

from . import graphs, suite, text
from .workload import Workload, given


def two_drafts(length: int) -> tuple[str, str]:
    """A page of the language reference, and the same with some words left out."""
    draw, page = random.Random(0), topics["specialnames"][:length]
    return page, " ".join(word for word in page.split(" ") if draw.random() > 0.1)


def edit_distance() -> Workload:
    return given(text.edit_distance, *two_drafts(400))


def close_matches() -> Workload:
    words = sorted({word for page in topics.values() for word in page.split() if word.isalpha()})
    return given(difflib.get_close_matches, "interpretter", words, 5, 0.4)


def travel_times() -> Workload:
    draw, places = random.Random(0), list(itertools.product(range(120), repeat=2))
    roads: graphs.Roads = {place: [] for place in places}
    for x, y in places:
        for other in ((x + 1, y), (x - 1, y), (x, y + 1), (x, y - 1)):
            if other in roads:
                roads[x, y].append((other, draw.uniform(1, 10)))
    return given(graphs.travel_times, roads, (0, 0))


def word_ladders() -> Workload:
    spellings = itertools.product("bcdfghlmprstw", "aeiou", "lnrst", "dkpt", "aeisy")
    words = random.Random(0).sample(["".join(letters) for letters in spellings], 5000)
    return given(graphs.word_ladders, words, words[0])


PROGRAMS: dict[str, tuple[str, Callable[[], Workload]]] = {
    "richards": ("objects", functools.partial(suite.workload, "richards")),
    "chaos": ("objects", functools.partial(suite.workload, "chaos")),
    "edit_distance": ("text", edit_distance),
    "get_close_matches": ("text", close_matches),
    "travel_times": ("graph", travel_times),
    "word_ladders": ("graph", word_ladders),
}
