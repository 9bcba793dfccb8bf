"""Works out each step's stack depth, the loops, and which steps lead to one or only to a raise."""

from __future__ import annotations

import math
from collections.abc import Callable

from .steps import Step

_READS = ("LOAD_FAST", "LOAD_FAST_AND_CLEAR", "DELETE_FAST", "MAKE_CELL")
_ALL = -1
Source = tuple[int, int]  # a step, and the place among its results


def successors(step: Step, index: int) -> list[int]:
    if step.name == "RETURN_VALUE" or step.always_raises:
        return []
    return [index + 1] * (step.name != "JUMP") + [step.target] * (step.target >= 0)


def _spread_depths(steps: list[Step], pending: list[tuple[int, int]]) -> None:
    while pending:
        index, depth = pending.pop()
        step = steps[index]
        if step.depth < 0:
            step.depth = depth
            for after in successors(step, index):
                is_done = step.name == "FOR_ITER" and after == step.target
                pending.append((after, depth - 1 if is_done else depth - step.pops + step.pushes))


def _reaching(goals: list[int], predecessors: list[list[int]]) -> set[int]:
    found = set(goals)
    while goals:
        fresh = [each for each in predecessors[goals.pop()] if each not in found]
        found.update(fresh)
        goals += fresh
    return found


def _rank(steps: list[Step], in_handler: list[bool]) -> None:
    """Handlers may lie at the end of the code, though they belong inside a loop."""
    follows = [0] * len(steps)  # the last step outside handlers that leads to each
    for index, step in enumerate(steps):
        last = follows[index] if in_handler[index] else index
        step.rank = last + in_handler[index] * (index + 1) / (4 * len(steps))
        for after in (*successors(step, index), step.handler) if step.depth >= 0 else ():
            if after >= 0:
                follows[after] = max(follows[after], last)


def analyse(steps: list[Step], handlers: dict[int, int]) -> None:
    _spread_depths(steps, [(0, 0)])
    in_handler = [step.depth < 0 for step in steps]
    _spread_depths(steps, list(handlers.items()))
    _rank(steps, in_handler)
    predecessors: list[list[int]] = [[] for _ in steps]
    for index, step in enumerate(steps):
        if in_handler[index]:
            step.resume = -1  # The offset on a handler's stack has a form of its own in 3.14.
        for after in successors(step, index) if step.depth >= 0 else ():
            predecessors[after].append(index)
            # A handler at the end of the code makes a loop only by a jump to what it protects.
            if after <= index and in_handler[after] == in_handler[index]:
                steps[after].loop_end = max(steps[after].loop_end, index)
            elif after <= index and steps[after].rank <= step.rank:
                steps[after].loop_end = max(steps[after].loop_end, math.ceil(step.rank))
    headers = [index for index, step in enumerate(steps) if step.loop_end >= 0]
    for header in reversed(headers):  # `continue` in a `while` makes two loops that overlap.
        end = steps[header].loop_end
        steps[header].loop_end = max(steps[i].loop_end for i in headers if header <= i <= end)
    returns = [
        index for index, step in enumerate(steps) if step.name in ("RETURN_VALUE", "YIELD_VALUE")
    ]
    before_loop, warm = _reaching(headers[:], predecessors), _reaching(returns, predecessors)
    for index, step in enumerate(steps):
        step.reaches_loop = index in before_loop
        step.is_cold = index not in warm and index not in before_loop


def bound_at(steps: list[Step], goal: int, parameters: int) -> int:
    """The variables that are bound on each usual way to a step, as a set of bits."""
    bound, pending = {0: (1 << parameters) - 1}, [0]
    while pending:
        index = pending.pop()
        step, bits = steps[index], bound[index]
        if step.name in ("STORE_FAST", "MAKE_CELL"):
            bits |= 1 << step.argument
        elif step.name in ("DELETE_FAST", "LOAD_FAST_AND_CLEAR"):
            bits &= ~(1 << step.argument)
        for after in successors(step, index):
            if after not in bound or bound[after] & ~bits:
                bound[after] = bound.get(after, bits) & bits
                pending.append(after)
    return bound.get(goal, 0)


def stack_sources(steps: list[Step]) -> dict[int, tuple[Source, ...]]:
    """What has filled the stack before each step outside handlers, on one of the ways to it."""
    found: dict[int, tuple[Source, ...]] = {0: ()}
    pending = [0]
    while pending:
        index = pending.pop()
        step = steps[index]
        stack = [*found[index][: step.depth - step.pops], *((index, x) for x in range(step.pushes))]
        if step.name == "SWAP":
            stack[-1], stack[-step.argument] = stack[-step.argument], stack[-1]
        for after in successors(step, index):
            if after not in found:
                found[after] = tuple(stack[: steps[after].depth])
                pending.append(after)
    return found


def live_variables(steps: list[Step], sees_all: Callable[[int], bool]) -> list[int]:
    """For each step, the variables that are live before it, as a set of bits."""
    live, has_changed = [0] * len(steps), True
    while has_changed:
        has_changed = False
        for index, step in reversed(list(enumerate(steps))):
            bits = 0
            for after in successors(step, index) if step.depth >= 0 else ():
                bits |= live[after]
            if step.name == "STORE_FAST":
                bits &= ~(1 << step.argument)
            bits |= 1 << step.argument if step.name in _READS else 0
            bits |= live[step.handler] if step.handler >= 0 else 0
            if sees_all(index):
                bits = _ALL
            has_changed |= bits != live[index]
            live[index] = bits
    return live
