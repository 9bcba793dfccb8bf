"""Iterators of `itertools` over builtin sequences, as generators that a loop can fuse.

Each stands for one that goes straight to its consumer, so that no program can tell its class. It
reads a list just when the real one would, keeps no item longer, and runs no other code.
"""

from __future__ import annotations

from typing import Any

from .._runtime import column_of
from .stubs import hide_functions


def product_of_two(first: Any, second: Any) -> Any:
    for one in first:
        for other in second:
            yield one, other


def product_of_three(first: Any, second: Any, third: Any) -> Any:
    for one in first:
        for other in second:
            for last in third:
                yield one, other, last


def ordered_pairs(pool: Any) -> Any:
    for i in range(len(pool)):
        for j in range(len(pool)):
            if i != j:
                yield pool[i], pool[j]


def pairs(pool: Any, gap: int) -> Any:
    """Each position is at least `gap` more than the one before it."""
    for i in range(len(pool)):
        for j in range(i + gap, len(pool)):
            yield pool[i], pool[j]


def triples(pool: Any, gap: int) -> Any:
    for i in range(len(pool)):
        for j in range(i + gap, len(pool)):
            for k in range(j + gap, len(pool)):
                yield pool[i], pool[j], pool[k]


def neighbours(source: Any) -> Any:
    if source:
        earlier, index = source[0], 1
        while index < len(source):
            yield earlier, (earlier := source[index])
            index += 1


def chain_of_two(first: Any, second: Any) -> Any:
    index = 0
    while index < len(first):
        yield first[index]
        index += 1
    index = 0
    while index < len(second):
        yield second[index]
        index += 1


def part_of(source: Any, index: int, stop: int, step: int) -> Any:
    while index < stop and index < len(source):
        yield source[index]
        index += step


def longest_of_two(first: Any, second: Any, filler: Any) -> Any:
    index, has_first, has_second = 0, len(first) > 0, len(second) > 0
    while has_first or has_second:
        yield first[index] if has_first else filler, second[index] if has_second else filler
        index += 1
        has_first, has_second = has_first and index < len(first), has_second and index < len(second)


def counted(number: int, step: int) -> Any:
    while True:
        yield number
        number += step


def repeated(item: Any, times: int) -> Any:
    for _ in range(times):
        yield item


def columns(rows: Any) -> Any:
    index = 0
    while (column := column_of(rows, index)) is not None:
        yield column
        index += 1


hide_functions(globals())
