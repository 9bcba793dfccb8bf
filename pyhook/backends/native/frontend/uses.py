"""Finds the values that a function passes on.

The program may tell such a value by its identity, as a container does that skips the items whose
`id` it has seen. So a number among them keeps its box. A variable that is both a result and an
operand of arithmetic, such as a running total, is left out, since each turn would test for a box.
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
_ARITHMETIC = {"BINARY_OP", "UNARY_NEGATIVE", "UNARY_INVERT"}
_COMPUTE = _ARITHMETIC | {"BUILD_SLICE", "BINARY_SUBSCR"}
_CARRY = {"BUILD_TUPLE", "UNPACK_SEQUENCE", "STORE_FAST"}
_ARITHMETIC_NAMES = {
    "abs", "atan2", "ceil", "chr", "cos", "divmod", "exp", "float", "floor", "hypot", "int", "log",
    "max", "min", "pow", "range", "round", "sin", "sqrt",
}  # fmt: skip

Sources = frozenset[int]  # of a slot of the stack: steps by their index, and variables by ~index


class Opaque(NamedTuple):
    steps: frozenset[int]  # whose results are opaque
    variables: frozenset[int]
    identified: frozenset[int]  # the variables that reach `is` or `id`


def _callee_names(steps: list[Step], operands: list[Sources]) -> set[str]:
    loads = (steps[each] for sources in operands[:2] for each in sources if each >= 0)
    return {step.value for step in loads if step.name in ("LOAD_GLOBAL", "LOAD_METHOD")}


def _call_use(names: set[str]) -> int:
    return _IDENTIFIED if "id" in names else _COMPUTED if names & _ARITHMETIC_NAMES else _PASSED


def _carried(steps: list[Step], index: int, operands: list[Sources]) -> list[Sources]:
    """The operands that are used as the step's result is."""
    if steps[index].name == "CALL":
        return operands[2:] if _callee_names(steps, operands) & {"min", "max"} else []
    return operands if steps[index].name in _CARRY else []


def _uses(steps: list[Step], index: int, operands: list[Sources]) -> list[int]:
    """What the step does with each of its operands."""
    step, count = steps[index], len(operands)
    if step.name in ("STORE_ATTR", "STORE_SUBSCR"):
        return [_PASSED] + [_COMPUTED] * (count - 1)
    if step.name == "CALL":
        return [0, 0] + [_call_use(_callee_names(steps, operands))] * (count - 2)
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


def _results_of_arithmetic(steps: list[Step], origins: dict[int, set[int]]) -> set[int]:
    takers: dict[int, set[int]] = collections.defaultdict(set)
    for taker, sources in origins.items():
        for source in sources:
            takers[source].add(taker)
    return _spread({i for i, step in enumerate(steps) if step.name in _ARITHMETIC}, takers, set())


def opaque_values(steps: list[Step]) -> Opaque:
    users: dict[int, set[int]] = collections.defaultdict(set)  # the sources that have each use
    origins: dict[int, set[int]] = collections.defaultdict(set)
    jumps: dict[int, list[list[Sources]]] = collections.defaultdict(list)
    stack: list[Sources] = []
    packed: list[Sources] = []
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
            taker = ~step.argument if step.name == "STORE_FAST" else index
            origins[taker].update(*_carried(steps, index, operands))
            if step.target > index:
                jumps[step.target].append(stack[: steps[step.target].depth])
            results = [frozenset([index])] * step.pushes
            if step.name == "UNPACK_SEQUENCE" and operands == [{index - 1}]:  # `a, b = c, d`
                results = packed[::-1] if len(packed) == step.pushes else results
            packed = operands if step.name == "BUILD_TUPLE" else []
            stack = [] if step.name == "JUMP" else stack + results
    identified = _spread(users[_IDENTIFIED], origins, set())
    barred = users[_COMPUTED] & _results_of_arithmetic(steps, origins)
    found = identified | _spread(users[_PASSED] - barred, origins, barred)
    return Opaque(
        frozenset(each for each in found if each >= 0),
        frozenset(~each for each in found if each < 0),
        frozenset(~each for each in identified if each < 0),
    )
