"""Code objects that have the evaluator run one instruction.

A frame counts as started only from its RESUME on. A stub has none, so tracebacks, warnings and
`sys._getframe` pass over it.
"""

from __future__ import annotations

import dis
import functools
import inspect
from collections.abc import Iterable
from types import CodeType, FunctionType
from typing import Any

_CACHES: Any = dis._inline_cache_entries  # type: ignore[attr-defined]
STAND_IN_MODULES: dict[str, dict[str, Any]] = {}  # the globals of each, by its file


def are_stand_ins(space: dict[str, Any]) -> bool:
    return any(space is each for each in STAND_IN_MODULES.values())


def _assemble(instructions: Iterable[tuple[str, int]]) -> bytes:
    code = bytearray()
    for name, argument in instructions:
        for shift in (24, 16, 8):
            if argument >> shift:
                code += bytes([dis.EXTENDED_ARG, argument >> shift & 255])
        caches = _CACHES.get(name, 0) if isinstance(_CACHES, dict) else _CACHES[dis.opmap[name]]
        code += bytes([dis.opmap[name], argument & 255, *[0, 0] * caches])
    return bytes(code)


def _make(code: bytes, inputs: int, depth: int, names: tuple[str, ...] = ()) -> CodeType:
    return (lambda: None).__code__.replace(
        co_code=code,
        co_consts=(None,),
        co_names=names,
        co_varnames=tuple(f"_{index}" for index in range(inputs)),
        co_nlocals=inputs,
        co_stacksize=depth + 2,
        co_linetable=b"\xf8" * (len(code) // 2),  # Each byte says that one unit has no location.
    )


@functools.lru_cache(maxsize=1024)
def stub(name: str, argument: int, inputs: int, outputs: int, *names: str) -> CodeType:
    """It pushes its variables, runs the instruction, and returns the top of the stack."""
    loads = [("LOAD_FAST", index) for index in range(inputs)]
    rest = [(name, argument), ("BUILD_TUPLE", outputs), ("RETURN_VALUE", 0)]
    return _make(_assemble(loads + rest), inputs, inputs + outputs, names)


def yield_stub() -> CodeType:
    """At a backward jump, the evaluator runs signal handlers and lets other threads in."""
    back = 2 + len(_assemble([("JUMP_BACKWARD", 0)])) // 2
    jumps = [("JUMP_FORWARD", 2), ("LOAD_CONST", 0), ("RETURN_VALUE", 0), ("JUMP_BACKWARD", back)]
    return _make(_assemble(jumps), 0, 1)


def ending(name: str) -> CodeType:
    """It finds one operand on its stack, and returns or raises that."""
    return _make(_assemble([(name, 0)]), 0, 1)


def hide_functions(space: dict[str, Any], *unnamed: Any) -> None:
    """Has a module's frames passed over, as a builtin has none."""
    STAND_IN_MODULES[space["__file__"]] = space
    for function in (*space.values(), *unnamed):
        if type(function) is FunctionType and function.__globals__ is space:
            code = function.__code__
            if not code.co_flags & inspect.CO_GENERATOR and not code.co_cellvars:
                function.__code__ = code.replace(co_code=_assemble([("NOP", 0)]) + code.co_code[2:])


def omit_instruction(function: Any, name: str) -> None:
    """For one that has no cache, and leaves the stack as deep as it was."""
    code = bytearray(function.__code__.co_code)
    for each in dis.get_instructions(function):
        if each.opname == name:
            code[each.offset] = dis.opmap["NOP"]
    function.__code__ = function.__code__.replace(co_code=bytes(code))
