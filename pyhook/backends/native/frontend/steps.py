"""Turns a version's instructions into steps, each of which has a generic form in the run-time."""

from __future__ import annotations

import dis
import itertools
import sys
from collections.abc import Iterator
from types import CodeType
from typing import Any

from pyhook.compiler import Instruction, Refusal, instructions

from .stubs import stub

VERSION = sys.version_info[:2]
CALLABLE_FIRST = VERSION >= (3, 13)  # Before, a call's empty slot lies under the callable.


class Step:
    __slots__ = (
        "argument", "depth", "handler", "is_cold", "kind", "line", "loop_end", "name", "offset",
        "pops", "pushes", "rank", "reaches_loop", "reads", "resume", "stub", "target", "value",
        "wants_offset",
    )  # fmt: skip

    def __init__(
        self, name: str, pops: int = 0, pushes: int = 0, argument: int = 0, value: Any = None
    ) -> None:
        self.name, self.pops, self.pushes = name, pops, pushes
        self.kind = name  # by which it has rules: its name, or the instruction in its stub
        self.argument, self.value = argument, value
        self.reads = pops  # how far down the stack it looks
        self.stub: CodeType | None = None
        self.offset = self.line = 0
        self.resume = -1  # the offset at which the evaluator can take over before it
        self.target = self.handler = -1  # indices of steps
        self.wants_offset = False  # Its handler takes the offset of the error.
        self.depth = -1  # of the stack before it
        self.loop_end = -1  # the last step of the loop that it heads
        self.rank = 0.0  # its index, but a handler's steps follow the last that they protect
        self.reaches_loop = False
        self.is_cold = False  # Every way on from it raises.

    @property
    def always_raises(self) -> bool:
        return self.name in ("RAISE", "RERAISE", "RAISE_AGAIN")

    def jumping(self, target: int) -> Step:
        self.target = target
        return self

    def reading(self, count: int) -> Step:
        self.reads = count
        return self


def _effects(text: str) -> dict[str, tuple[int, int]]:
    rows = (line.split() for line in text.strip().splitlines())
    return {name: (int(row[0]), int(row[1])) for row in rows for name in row[2:]}


# Pops, pushes, and the instructions that have a generic form of their own name.
_PLAIN = _effects("""
    0 0 DELETE_FAST DELETE_DEREF MAKE_CELL COPY_FREE_VARS
    0 1 LOAD_FAST LOAD_FAST_AND_CLEAR LOAD_CONST LOAD_DEREF PUSH_NULL
    1 0 STORE_FAST STORE_DEREF STORE_GLOBAL DELETE_ATTR POP_TOP RETURN_VALUE POP_EXCEPT
    1 1 UNARY_NEGATIVE UNARY_POSITIVE UNARY_INVERT UNARY_NOT TO_BOOL GET_ITER LIST_TO_TUPLE
    1 2 PUSH_EXC_INFO
    2 0 STORE_ATTR DELETE_SUBSCR
    2 1 BINARY_SUBSCR BINARY_OP IS_OP CONTAINS_OP
    3 0 STORE_SUBSCR
""")
# Inputs, outputs, and the instructions that a stub runs.
_STUBBED = _effects("""
    0 0 DELETE_GLOBAL
    0 1 LOAD_BUILD_CLASS LOAD_ASSERTION_ERROR LOAD_COMMON_CONSTANT
    1 0 PRINT_EXPR
    1 1 CALL_INTRINSIC_1
    1 2 GET_LEN MATCH_MAPPING MATCH_SEQUENCE IMPORT_FROM
    2 1 IMPORT_NAME PREP_RERAISE_STAR CALL_INTRINSIC_2 BUILD_TEMPLATE
    2 2 CHECK_EG_MATCH
    2 3 MATCH_KEYS
    3 1 MATCH_CLASS
    3 2 CLEANUP_THROW
""")
_CONVERSIONS = ("", "CONVERT_STR", "CONVERT_REPR", "CONVERT_ASCII")
_BUILDS = ("BUILD_TUPLE", "BUILD_LIST", "BUILD_SET", "BUILD_SLICE", "BUILD_STRING")
_UNINTERRUPTED = 1  # No signal handler runs between this call and the next step.
# A module's names are its globals.
_IN_MODULE = {f"{verb}_NAME": f"{verb}_GLOBAL" for verb in ("LOAD", "STORE", "DELETE")}
NEEDS_EVALUATOR = "needs the evaluator"  # the value of a step that has no generic form


def _with_stub(step: Step, name: str, argument: int, *names: str) -> Step:
    step.stub = stub(name, argument, step.reads, step.pushes, *names)
    if step.name == "STUB":
        step.kind, step.argument = name, argument
    return step


def _for_call(step: Step) -> list[Step]:
    """Adds the empty slot that a call wants beside the callable that `step` gives."""
    null = Step("PUSH_NULL", 0, 1)
    if CALLABLE_FIRST:
        return [step, null]
    return [step, null, Step("SWAP", argument=2)] if step.pops else [null, step]


def _end_send() -> list[Step]:
    return [Step("SWAP", argument=2), Step("POP_TOP", 1)]


def _translate(instruction: Instruction, name: str, keywords: Any) -> list[Step]:
    argument, value = instruction.argument, instruction.value
    if type(value) is str and name != "LOAD_CONST":
        value = sys.intern(value)
    match name:
        case "NOP" | "RESUME" | "NOT_TAKEN" | "END_FOR":
            return [Step("NOP")]
        case "SETUP_ANNOTATIONS" | "IMPORT_STAR":
            pops = int(name == "IMPORT_STAR" and VERSION < (3, 12))
            return [Step("NOP", pops, value=NEEDS_EVALUATOR)]
        case "POP_ITER":
            return [Step("POP_TOP", 1)]
        case "RETURN_CONST":
            return [Step("LOAD_CONST", 0, 1, value=value), Step("RETURN_VALUE", 1)]
        case "YIELD_VALUE" | "RETURN_GENERATOR":  # Each pushes what the generator is sent.
            return [Step(name, int(name == "YIELD_VALUE"), 1)]
        case "SEND":  # Either way, it leaves the delegate under what that has given.
            return [Step(name, 1, 1).reading(2).jumping(value)]
        case "END_SEND":
            return _end_send()
        case "JUMP_BACKWARD_NO_INTERRUPT" if VERSION < (3, 12):  # Only `yield from` has it.
            return [Step("JUMP").jumping(value), *_end_send()]
        case "COPY" | "SWAP":
            return [Step(name, 0, int(name == "COPY"), argument)]
        case "LOAD_GLOBAL":
            load = Step(name, 0, 1, value=value)
            return _for_call(load) if instruction.is_for_call else [load]
        case "LOAD_ATTR":
            is_method = instruction.is_for_call
            return [Step("LOAD_METHOD" if is_method else name, 1, 1 + is_method, value=value)]
        case "LOAD_SUPER_ATTR":
            load = _with_stub(Step(name, 3, 1, argument & 2, value), name, argument & 2, value)
            return _for_call(load) if argument & 1 else [load]
        case "LOAD_SPECIAL":
            load = Step(name, 1, 1, value=sys.intern(("__enter__", "__exit__")[argument]))
            return _for_call(_with_stub(load, name, argument))
        case "BEFORE_WITH":
            return [*_for_call(Step("BIND_MANAGER", 1, 2)), Step("CALL", 2, 1, _UNINTERRUPTED)]
        case "COMPARE_OP":
            compare = Step(name, 2, 1, dis.cmp_op.index(value), value)
            to_bool = VERSION >= (3, 13) and argument & 16
            return [compare, Step("TO_BOOL", 1, 1)] if to_bool else [compare]
        case "BINARY_SLICE":
            return [Step("BUILD_SLICE", 2, 1), Step("BINARY_SUBSCR", 2, 1)]
        case "STORE_SLICE":
            return [Step("BUILD_SLICE", 2, 1), Step("STORE_SUBSCR", 3)]
        case "BUILD_MAP":
            return [Step(name, 2 * argument, 1)]
        case "BUILD_CONST_KEY_MAP":
            return [Step("BUILD_MAP", argument + 1, 1, 1)]
        case "BUILD_INTERPOLATION":
            return [_with_stub(Step("STUB", 2 + (argument & 1), 1), name, argument)]
        case "LIST_APPEND" | "SET_ADD" | "MAP_ADD":
            pops = 1 + (name == "MAP_ADD")
            return [Step(name, pops, 0, argument).reading(pops + argument)]
        case "LIST_EXTEND" | "DICT_MERGE" | "SET_UPDATE" | "DICT_UPDATE":
            # DICT_MERGE's errors name the function that is being called.
            reads = 1 + argument + (2 + CALLABLE_FIRST) * (name == "DICT_MERGE")
            merge = Step("STUB" if name == "DICT_UPDATE" else name, 1, 0, argument).reading(reads)
            return [_with_stub(merge, name, argument)]
        case "UNPACK_SEQUENCE":
            return [_with_stub(Step(name, 1, argument), name, argument)]
        case "UNPACK_EX":
            count = (argument & 255) + (argument >> 8) + 1
            return [_with_stub(Step("STUB", 1, count), name, argument)]
        case "CONVERT_VALUE":
            return [Step(_CONVERSIONS[argument], 1, 1)]
        case "FORMAT_SIMPLE" | "FORMAT_WITH_SPEC":
            return [Step("FORMAT", 1 + (name == "FORMAT_WITH_SPEC"), 1)]
        case "FORMAT_VALUE":
            steps = [Step(_CONVERSIONS[argument & 3], 1, 1)] if argument & 3 else []
            if steps and argument & 4:
                steps = [Step("SWAP", argument=2), *steps, Step("SWAP", argument=2)]
            return [*steps, Step("FORMAT", 2 if argument & 4 else 1, 1)]
        case "JUMP_FORWARD" | "JUMP_BACKWARD" | "JUMP_BACKWARD_NO_INTERRUPT":
            return [Step("JUMP").jumping(value)]
        case "POP_JUMP_IF_TRUE" | "POP_JUMP_IF_FALSE":
            return [Step("JUMP_IF", 1, 0, int("TRUE" in name)).jumping(value)]
        case "POP_JUMP_IF_NONE" | "POP_JUMP_IF_NOT_NONE":
            return [Step("JUMP_IF_NONE", 1, 0, int("NOT" not in name)).jumping(value)]
        case "JUMP_IF_TRUE_OR_POP" | "JUMP_IF_FALSE_OR_POP":
            test = Step("JUMP_IF", 1, 0, int("TRUE" in name)).jumping(value)
            return [Step("COPY", 0, 1, 1), test, Step("POP_TOP", 1)]
        case "FOR_ITER":
            # It pops the iterator itself, and jumps past the instructions that would.
            skipped = 0 if VERSION < (3, 12) else 2 if VERSION < (3, 13) else 4
            return [Step(name, 0, 1).reading(1).jumping(value + skipped)]
        case "CALL" | "CALL_KW":
            return [Step("CALL", argument + 2, 1, value=keywords)]
        case "CALL_FUNCTION_EX":
            call = Step(name, 4 if VERSION >= (3, 14) else 3 + (argument & 1), 1)
            return [_with_stub(call, name, argument)]
        case "MAKE_FUNCTION":
            flags = argument if VERSION < (3, 13) else 0
            fields = (Step("SET_FUNCTION_FIELD", 2, 1, x) for x in (8, 4, 2, 1) if flags & x)
            return [Step(name, 1, 1), *fields]
        case "SET_FUNCTION_ATTRIBUTE":
            return [Step("SET_FUNCTION_FIELD", 2, 1, argument)]
        case "CALL_INTRINSIC_1" if argument == 6:
            return [Step("LIST_TO_TUPLE", 1, 1)]
        case "RAISE_VARARGS":
            raises = Step("RAISE" if argument else "RAISE_AGAIN", argument)
            return [_with_stub(raises, name, argument)]
        case "GET_YIELD_FROM_ITER":
            return [_with_stub(Step(name, 1, 1), name, 0)]
        case "CHECK_EXC_MATCH":
            return [_with_stub(Step(name, 1, 1).reading(2), name, 0)]
        case "WITH_EXCEPT_START":
            distance = 5 if VERSION >= (3, 14) else 4
            return [Step(name, 0, 1, distance).reading(distance)]
        case "RERAISE":
            return [Step(name, 1, 0, argument).reading(1 + argument)]
    if name in _BUILDS:
        return [Step(name, argument, 1)]
    if name in _PLAIN:
        return [Step(name, *_PLAIN[name], argument, value)]
    if name not in _STUBBED:
        raise Refusal(f"it has the instruction {name}, which no plain function has", guards=[])
    names = [value] if type(value) is str else []
    step = Step("STUB", *_STUBBED[name], value=value if names else None)
    return [_with_stub(step, name, 0 if names else argument, *names)]


def _fused(code: CodeType) -> Iterator[tuple[Instruction, int, Any]]:
    """Joins a call with what prepares it. Yields it with its start and its keywords."""
    decoded = instructions(code)
    start, keywords = -1, None
    for instruction, following in zip(decoded, [*decoded[1:], decoded[0]], strict=True):
        start = instruction.start if start < 0 else start
        if instruction.name == "KW_NAMES" or following.name == "CALL_KW":
            keywords = code.co_consts[instruction.argument]
        elif instruction.name != "PRECALL":
            yield instruction, start, keywords
            start, keywords = -1, None


def decode(code: CodeType) -> tuple[list[Step], dict[int, int]]:
    """The steps, and the depth of the stack at each that starts a handler."""
    steps: list[Step] = []
    by_offset: dict[int, int] = {}
    raw = code.co_code
    for instruction, start, keywords in _fused(code):
        name = _IN_MODULE.get(instruction.name, instruction.name)
        # A comprehension's iterator is moved, so that nothing else refers to it.
        if name == "LOAD_FAST" and (
            instruction.value == ".0" or dis.opname[raw[instruction.offset]].endswith("AND_CLEAR")
        ):
            name = "LOAD_FAST_AND_CLEAR"
        for step in _translate(instruction, name, keywords):
            step.offset, step.line = instruction.offset, instruction.line
            if by_offset.setdefault(start, len(steps)) == len(steps):
                step.resume = start
            steps.append(step)
    for before, step in itertools.pairwise(steps):
        if before.name == "SEND":
            step.argument = 1  # This yield leaves the generator delegating.
    entries = iter(dis.Bytecode(code).exception_entries)  # type: ignore[attr-defined]
    entry, depths = next(entries, None), {}
    for step in steps:
        if step.target >= 0:
            step.target = by_offset[step.target]
        if step.name == "SEND" and VERSION < (3, 12):
            step.target -= len(_end_send())
            if steps[step.target - 1].name != "JUMP":
                raise Refusal("its `yield from` has an unusual form", guards=[])
        while entry is not None and entry.end <= step.offset:
            entry = next(entries, None)
        if entry is not None and entry.start <= step.offset:
            step.handler, step.wants_offset = by_offset[entry.target], entry.lasti
            depths[step.handler] = entry.depth + entry.lasti + 1
    return steps, depths
