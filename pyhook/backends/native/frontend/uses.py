"""Finds the values that a function passes on without computing with them.

The program may tell such a value by its identity, as a container does that skips the items whose
`id` it has seen. So a number among them keeps its box.
"""

from __future__ import annotations

import collections
from typing import NamedTuple

from .steps import Step

_PASSED, _COMPUTED, _IDENTIFIED = 1, 2, 4
_PASS_ALL = {
    "BUILD_LIST", "BUILD_SET", "BUILD_MAP", "LIST_APPEND", "SET_ADD", "MAP_ADD", "STORE_DEREF",
    "STORE_GLOBAL", "RETURN_VALUE", "YIELD_VALUE",
}  # fmt: skip
_COMPUTE = {"BINARY_OP", "UNARY_NEGATIVE", "UNARY_INVERT", "BUILD_SLICE", "BINARY_SUBSCR"}
_CARRY = {"BUILD_TUPLE", "UNPACK_SEQUENCE"}  # Their operands are used as their results are.
_ARITHMETIC_NAMES = {
    "abs", "atan2", "ceil", "chr", "cos", "divmod", "exp", "float", "floor", "hypot", "int", "log",
    "max", "min", "pow", "range", "round", "sin", "sqrt",
}  # fmt: skip

Sources = frozenset[int]  # of a slot of the stack: steps by their index, and variables by ~index


class Opaque(NamedTuple):
    steps: frozenset[int]  # whose results are opaque
    variables: frozenset[int]
    identified: frozenset[int]  # the variables that reach `is` or `id`


def _call_use(steps: list[Step], operands: list[Sources]) -> int:
    loads = (steps[each] for sources in operands[:2] for each in sources if each >= 0)
    names = {step.value for step in loads if step.name in ("LOAD_GLOBAL", "LOAD_METHOD")}
    return _IDENTIFIED if "id" in names else _COMPUTED if names & _ARITHMETIC_NAMES else _PASSED


def _uses(steps: list[Step], index: int, operands: list[Sources]) -> list[int]:
    """What the step does with each of its operands."""
    step, count = steps[index], len(operands)
    if step.name in ("STORE_ATTR", "STORE_SUBSCR"):
        return [_PASSED] + [_COMPUTED] * (count - 1)
    if step.name == "CALL":
        return [0, 0] + [_call_use(steps, operands)] * (count - 2)
    if step.name == "IS_OP":
        return [_IDENTIFIED * (steps[index - 1].name not in ("LOAD_CONST", "LOAD_GLOBAL"))] * 2
    orders = step.name == "COMPARE_OP" and step.value not in ("==", "!=")
    return [
        _COMPUTED if orders or step.name in _COMPUTE else _PASSED * (step.name in _PASS_ALL)
    ] * count


def _spread(found: set[int], origins: dict[int, set[int]], barred: set[int]) -> set[int]:
    pending = list(found)
    while pending:
        fresh = origins[pending.pop()] - found - barred
        found |= fresh
        pending += fresh
    return found


def opaque_values(steps: list[Step]) -> Opaque:
    users: dict[int, set[int]] = collections.defaultdict(set)  # the sources that have each use
    origins: dict[int, set[int]] = collections.defaultdict(set)
    jumps: dict[int, list[list[Sources]]] = collections.defaultdict(list)
    stack: list[Sources] = []
    for index, step in enumerate(steps):
        if step.depth < 0:
            continue
        stack = (stack + [frozenset()] * step.depth)[: step.depth]
        for other in jumps.pop(index, ()):
            stack[: len(other)] = map(frozenset.union, stack, other)
        if step.name == "SWAP":
            stack[-1], stack[-step.argument] = stack[-step.argument], stack[-1]
        elif step.name == "COPY":
            stack.append(stack[-step.argument])
        elif step.name.startswith("LOAD_FAST"):
            stack.append(frozenset([~step.argument]))
        else:
            stack, operands = stack[: step.depth - step.pops], stack[step.depth - step.pops :]
            for sources, use in zip(operands, _uses(steps, index, operands), strict=True):
                users[use] |= sources
            if step.name == "STORE_FAST" or step.name in _CARRY:
                origins[~step.argument if step.name == "STORE_FAST" else index].update(*operands)
            if step.target > index:
                jumps[step.target].append(stack[: steps[step.target].depth])
            stack = [] if step.name == "JUMP" else stack + [frozenset([index])] * step.pushes
    identified = _spread(users[_IDENTIFIED], origins, set())
    found = identified | _spread(users[_PASSED] - users[_COMPUTED], origins, users[_COMPUTED])
    return Opaque(
        frozenset(each for each in found if each >= 0),
        frozenset(~each for each in found if each < 0),
        frozenset(~each for each in identified if each < 0),
    )
