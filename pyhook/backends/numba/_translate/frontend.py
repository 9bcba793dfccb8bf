"""Numba's untyped IR of a code object, with the facts about its flow that translation needs."""

from __future__ import annotations

import collections
import dis
import graphlib
import inspect
import types
from typing import Any, NamedTuple

from numba.core import analysis, bytecode, errors, interpreter, ir

from pyhook.compiler import Refusal

from .loops import Loops

_UNSUPPORTED = {
    "PUSH_EXC_INFO": "try and with statements",
    "STORE_GLOBAL": "assigning a global",
    "DELETE_GLOBAL": "deleting a global",
    "DELETE_FAST": "deleting a variable",
    "DELETE_DEREF": "deleting a variable",
    "STORE_ATTR": "assigning an attribute",
    "IMPORT_NAME": "an import statement",
}


class GlobalName(NamedTuple):
    """Stands for a global in the IR, which so holds none of the user's objects."""

    name: str


class _Interpreter(interpreter.Interpreter):  # type: ignore[misc]
    """Keeps one IR variable for each of Python's, whether or not it is bound yet."""

    current_block_offset: int | None

    def get_global_value(self, name: str) -> GlobalName:
        return GlobalName(name)

    def get_closure_value(self, index: int) -> None:
        return None

    def store(self, value: Any, name: str, redefine: bool = False) -> Any:
        # Numba renames a variable that is assigned in a block which every path goes through.
        offset, self.current_block_offset = self.current_block_offset, None
        try:
            return super().store(value, name, redefine)
        finally:
            self.current_block_offset = offset

    def get(self, name: str) -> Any:
        if name.isidentifier():
            self.current_scope.get_or_define(name, self.loc)
        return super().get(name)

    def op_LOAD_FAST_AND_CLEAR(self, inst: Any, res: str) -> None:
        name = self.func_id.code._varname_from_oparg(inst.arg)
        self.store(ir.Expr("set_aside", self.loc, value=self.get(name)), res)


class Body:
    def __init__(self, code: types.CodeType) -> None:
        _check_supported(code)
        self.code = code
        self.blocks: dict[int, Any] = _read(code)
        graph = analysis.compute_cfg_from_blocks(self.blocks)
        uses, definitions = analysis.compute_use_defs(self.blocks)
        self.live_in: dict[int, set[str]] = analysis.compute_live_map(
            graph, self.blocks, uses, definitions
        )
        self.order: list[int] = _in_flow_order(graph)
        self.loops = Loops(graph, self.blocks, self.live_in)
        self._use_counts = collections.Counter(
            name for block in self.blocks.values() for each in block.body for name in _reads(each)
        )

    def last_uses(self, label: int) -> tuple[list[set[str]], set[str]]:
        """The variables that die with each statement, and those that outlive the block."""
        block = self.blocks[label]
        live_out = set().union(*(self.live_in[each] for each in block.terminator.get_targets()))
        live, deaths = set(live_out), []
        for statement in reversed(block.body):
            assigned = {statement.target.name} if isinstance(statement, ir.Assign) else set()
            read = set(_reads(statement))
            deaths.append((read | assigned) - live)
            live = (live - assigned) | read
        return deaths[::-1], live_out

    def is_used_once(self, name: str) -> bool:
        return self._use_counts[name] == 1

    def may_capture(self, inner: types.CodeType) -> bool:
        """Whether what a nested function takes from this one is final by the time it is made."""
        if inner.co_name in ("<listcomp>", "<genexpr>"):
            return True  # these are done with at once
        instructions = list(dis.get_instructions(self.code))
        made_at = next(each.offset for each in instructions if each.argval is inner)
        loops = [(each.argval, each.offset) for each in instructions if "BACKWARD" in each.opname]
        return not any(
            each.offset > made_at or any(start <= each.offset <= end for start, end in loops)
            for each in instructions
            if each.opname == "STORE_DEREF" and each.argval in inner.co_freevars
        )


def _in_flow_order(graph: Any) -> list[int]:
    """Each block comes after all that lead to it, back edges aside."""
    dominators = graph.dominators()
    forward = {
        label: sorted(
            each for each, _ in graph.predecessors(label) if label not in dominators[each]
        )
        for label in sorted(graph.nodes())
    }
    return list(graphlib.TopologicalSorter(forward).static_order())


def _reads(statement: Any) -> list[str]:
    if not isinstance(statement, ir.Assign):
        return [variable.name for variable in statement.list_vars()]
    value = statement.value
    if isinstance(value, ir.Var):
        return [value.name]
    return [each.name for each in value.list_vars()] if isinstance(value, ir.Inst) else []


def _check_supported(code: types.CodeType) -> None:
    is_generator = code.co_flags & inspect.CO_GENERATOR and code.co_name != "<genexpr>"
    if is_generator or code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise Refusal("a generator or coroutine cannot be compiled")
    if code.co_flags & inspect.CO_VARKEYWORDS:
        raise Refusal("a function with **keywords cannot be compiled")
    for instruction in dis.get_instructions(code):
        if instruction.opname in _UNSUPPORTED:
            raise Refusal(f"{_UNSUPPORTED[instruction.opname]} cannot be compiled")
        if instruction.opname == "STORE_DEREF" and instruction.argval in code.co_freevars:
            raise Refusal("assigning a nonlocal variable cannot be compiled")


def _read(code: types.CodeType) -> dict[int, Any]:
    cells = tuple(types.CellType() for _ in code.co_freevars)
    function = types.FunctionType(code, {"__name__": __name__}, closure=cells)
    try:
        identity = bytecode.FunctionIdentity.from_function(function)
        return _Interpreter(identity).interpret(bytecode.ByteCode(identity)).blocks  # type: ignore[no-any-return]
    except (errors.NumbaError, errors.UnsupportedBytecodeError, NotImplementedError) as error:
        summary = str(error).strip().splitlines()[0]
        raise Refusal(f"Numba cannot read its bytecode ({summary})") from error
