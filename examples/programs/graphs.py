"""Programs on graphs, in plain dicts, sets and heaps."""

import heapq
import math
from collections import defaultdict, deque

Place = tuple[int, int]
Roads = dict[Place, list[tuple[Place, float]]]


def travel_times(roads: Roads, start: Place) -> dict[Place, float]:
    """Dijkstra's algorithm."""
    best = {start: 0.0}
    frontier = [(0.0, start)]
    while frontier:
        time, place = heapq.heappop(frontier)
        if time > best[place]:
            continue
        for neighbour, minutes in roads[place]:
            arrival = time + minutes
            if arrival < best.get(neighbour, math.inf):
                best[neighbour] = arrival
                heapq.heappush(frontier, (arrival, neighbour))
    return best


def word_ladders(words: list[str], start: str) -> dict[str, int]:
    """How many changes of one letter lead from `start` to each word that it can reach."""
    alike = defaultdict(list)
    for word in words:
        for index in range(len(word)):
            alike[word[:index] + "_" + word[index + 1 :]].append(word)
    steps, queue = {start: 0}, deque([start])
    while queue:
        word = queue.popleft()
        for index in range(len(word)):
            for other in alike[word[:index] + "_" + word[index + 1 :]]:
                if other not in steps:
                    steps[other] = steps[word] + 1
                    queue.append(other)
    return steps
