"""Decodes bytecode into instructions that read alike on every supported CPython."""

from __future__ import annotations

import dis
import sys
import weakref
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any, Generic, NamedTuple, TypeVar

T = TypeVar("T")


class Instruction(NamedTuple):
    name: str
    argument: int
    value: Any  # the name, constant, operator or jump target that `argument` stands for
    offset: int
    start: int  # the offset of its first EXTENDED_ARG prefix, or its own
    line: int
    is_for_call: bool = False  # it also pushes the slot that a call keeps for `self`


_ALIASES = {
    "LOAD_METHOD": "LOAD_ATTR",
    "LOAD_FAST_CHECK": "LOAD_FAST",
    "LOAD_FAST_BORROW": "LOAD_FAST",
    "LOAD_FAST_AND_CLEAR": "LOAD_FAST",
    "LOAD_CLOSURE": "LOAD_FAST",
    "LOAD_SMALL_INT": "LOAD_CONST",
    "LOAD_CLASSDEREF": "LOAD_DEREF",
    "LOAD_FROM_DICT_OR_DEREF": "LOAD_DEREF",
    "LOAD_FROM_DICT_OR_GLOBALS": "LOAD_NAME",
    "POP_JUMP_FORWARD_IF_NONE": "POP_JUMP_IF_NONE",
    "POP_JUMP_BACKWARD_IF_NONE": "POP_JUMP_IF_NONE",
    "POP_JUMP_FORWARD_IF_NOT_NONE": "POP_JUMP_IF_NOT_NONE",
    "POP_JUMP_BACKWARD_IF_NOT_NONE": "POP_JUMP_IF_NOT_NONE",
    "POP_JUMP_FORWARD_IF_TRUE": "POP_JUMP_IF_TRUE",
    "POP_JUMP_BACKWARD_IF_TRUE": "POP_JUMP_IF_TRUE",
    "POP_JUMP_FORWARD_IF_FALSE": "POP_JUMP_IF_FALSE",
    "POP_JUMP_BACKWARD_IF_FALSE": "POP_JUMP_IF_FALSE",
}
_PAIRS = {
    "LOAD_FAST_LOAD_FAST": ("LOAD_FAST", "LOAD_FAST"),
    "LOAD_FAST_BORROW_LOAD_FAST_BORROW": ("LOAD_FAST", "LOAD_FAST"),
    "STORE_FAST_LOAD_FAST": ("STORE_FAST", "LOAD_FAST"),
    "STORE_FAST_STORE_FAST": ("STORE_FAST", "STORE_FAST"),
}
_INTRINSICS = {2: "IMPORT_STAR", 5: "UNARY_POSITIVE"}
_NAME_SHIFTS = {"LOAD_GLOBAL": 1, "LOAD_SUPER_ATTR": 2, "LOAD_ATTR": sys.version_info >= (3, 12)}
_COMPARISON_SHIFT = {(3, 11): 0, (3, 12): 4}.get(sys.version_info[:2], 5)
_BINARY_OPERATORS = ("+", "&", "//", "<<", "@", "*", "%", "|", "**", ">>", "-", "/", "^")
_OPERATORS = (*_BINARY_OPERATORS, *(symbol + "=" for symbol in _BINARY_OPERATORS), "[]")
_JUMPS = frozenset(dis.hasjrel) - {dis.opmap["END_ASYNC_FOR"]}
_NAMED = frozenset(dis.hasname)
_CONSTANT = frozenset(dis.hasconst)
_VARIABLE = frozenset(dis.haslocal + dis.hasfree)
_NEVER_CONTINUE = frozenset(
    {"RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE"}
    | {"JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT"}
)
# These only move values about, or use a value that another instruction has looked into already.
_INERT = """
    ASYNC_GEN_WRAP BUILD_CONST_KEY_MAP BUILD_INTERPOLATION BUILD_LIST BUILD_SLICE BUILD_STRING
    BUILD_TEMPLATE BUILD_TUPLE CALL CALL_INTRINSIC_1 CALL_INTRINSIC_2 CLEANUP_THROW COPY
    COPY_FREE_VARS DELETE_FAST END_ASYNC_FOR END_FOR END_SEND FOR_ITER JUMP_BACKWARD
    JUMP_BACKWARD_NO_INTERRUPT JUMP_FORWARD KW_NAMES LIST_APPEND LIST_TO_TUPLE
    LOAD_ASSERTION_ERROR LOAD_COMMON_CONSTANT LOAD_CONST LOAD_FAST MAKE_CELL MAKE_FUNCTION
    MATCH_MAPPING MATCH_SEQUENCE NOP NOT_TAKEN POP_EXCEPT POP_ITER POP_JUMP_IF_NONE
    POP_JUMP_IF_NOT_NONE POP_TOP PRECALL PREP_RERAISE_STAR PUSH_EXC_INFO PUSH_NULL RERAISE RESUME
    RETURN_CONST RETURN_GENERATOR RETURN_VALUE SEND SET_FUNCTION_ATTRIBUTE STORE_FAST SWAP
    WITH_EXCEPT_START YIELD_VALUE
"""
INERT = frozenset(_INERT.split())


def unknown_instruction(name: str) -> str:
    """Why a function with this instruction cannot be guarded."""
    return "defines a class" if name == "LOAD_BUILD_CLASS" else f"uses the instruction {name}"


class PerCode(Generic[T]):
    """Caches `build(code)` by identity, since code objects compare by value, while it lives."""

    def __init__(self, build: Callable[[CodeType], T]) -> None:
        self._build = build
        self._results: dict[int, tuple[weakref.ref[CodeType], T]] = {}

    def __call__(self, code: CodeType) -> T:
        key, results = id(code), self._results
        cached = results.get(key)
        if cached is None or cached[0]() is not code:
            cached = weakref.ref(code, lambda _: results.pop(key, None)), self._build(code)
            results[key] = cached
        return cached[1]


def variable_names(code: CodeType) -> tuple[str, ...]:
    """The names of a frame's slots, in order; its value stack starts after them."""
    cells = (name for name in code.co_cellvars if name not in code.co_varnames)
    return (*code.co_varnames, *cells, *code.co_freevars)


def nested_code(code: CodeType) -> list[CodeType]:
    return [constant for constant in code.co_consts if type(constant) is CodeType]


def _raw_instructions(code: CodeType) -> Iterator[tuple[int, int, int, int, int]]:
    """Yields opcode, argument, start, offset and the next instruction's offset."""
    raw = code.co_code
    start = offset = argument = 0
    while offset < len(raw):
        opcode = raw[offset]
        argument = argument << 8 | raw[offset + 1]
        end = offset + 2
        if opcode != dis.EXTENDED_ARG:
            while end < len(raw) and raw[end] == 0:  # inline caches
                end += 2
            yield opcode, argument, start, offset, end
            start, argument = end, 0
        offset = end


def _jump_target(opcode: int, argument: int, end: int) -> int:
    return end - 2 * argument if "BACKWARD" in dis.opname[opcode] else end + 2 * argument


def instructions(code: CodeType) -> list[Instruction]:
    """Variants of one operation get one name, and fused instructions are split in two."""
    variables = variable_names(code)
    spans = code.co_lines()
    span_end, line = 0, code.co_firstlineno
    decoded = []
    for opcode, argument, start, offset, end in _raw_instructions(code):
        while offset >= span_end:
            _, span_end, span_line = next(spans, (0, sys.maxsize, None))
            line = span_line or line
        name = dis.opname[opcode]
        value: object = argument
        if name in _PAIRS:
            for half, slot in zip(_PAIRS[name], (argument >> 4, argument & 15), strict=True):
                decoded.append(Instruction(half, slot, variables[slot], offset, start, line))
            continue
        if opcode in _VARIABLE:
            value = variables[argument]
        elif opcode in _NAMED:
            value = code.co_names[argument >> _NAME_SHIFTS.get(name, 0)]
        elif opcode in _CONSTANT:
            value = code.co_consts[argument]
        elif opcode in _JUMPS:
            value = _jump_target(opcode, argument, end)
        elif name == "BINARY_OP":
            value = _OPERATORS[argument]
            name = "BINARY_SUBSCR" if value == "[]" else name
        elif name == "COMPARE_OP":
            value = dis.cmp_op[argument >> _COMPARISON_SHIFT]
        elif name == "CALL_INTRINSIC_1":
            name = _INTRINSICS.get(argument, name)
        is_for_call = name == "LOAD_METHOD" or bool(_NAME_SHIFTS.get(name) and argument & 1)
        name = _ALIASES.get(name, name)
        decoded.append(Instruction(name, argument, value, offset, start, line, is_for_call))
    return decoded


def _exception_handlers(code: CodeType) -> Iterator[tuple[int, int]]:
    """Yields each handler's offset and the depth of the stack when it starts."""
    numbers, number = [], 0
    for byte in code.co_exceptiontable:
        number = number << 6 | byte & 63
        if not byte & 64:
            numbers.append(number)
            number = 0
    for target, depth_and_lasti in zip(numbers[2::4], numbers[3::4], strict=True):
        yield 2 * target, (depth_and_lasti >> 1) + (depth_and_lasti & 1) + 1


def jump_targets(code: CodeType) -> set[int]:
    """The offsets that can be reached other than from the instruction before."""
    jumps = {
        _jump_target(opcode, argument, end)
        for opcode, argument, _, _, end in _raw_instructions(code)
        if opcode in _JUMPS
    }
    return jumps | {target for target, _ in _exception_handlers(code)}


def stack_depths(code: CodeType) -> dict[int, int]:
    """The depth of the value stack before each reachable instruction, by its `start`."""
    by_start = {start: (opcode, arg, end) for opcode, arg, start, _, end in _raw_instructions(code)}
    depths: dict[int, int] = {}
    pending = [(0, 0), *_exception_handlers(code)]
    while pending:
        start, depth = pending.pop()
        while start in by_start and start not in depths:
            depths[start] = depth
            opcode, argument, start = by_start[start]
            operand = argument if opcode >= dis.HAVE_ARGUMENT else None
            if opcode in _JUMPS:
                jumped = depth + dis.stack_effect(opcode, operand, jump=True)
                pending.append((_jump_target(opcode, argument, start), jumped))
            name = dis.opname[opcode]
            if name in _NEVER_CONTINUE:
                break
            # Before 3.13 the value sent at a generator's first resume is left out of the count.
            resumed = name == "RETURN_GENERATOR"
            depth += 1 if resumed else dis.stack_effect(opcode, operand, jump=False)
    return depths
