"""Which instructions of a code object the recorder looks at, and where their operands lie."""

import sys
from collections.abc import Callable
from types import CodeType
from typing import Any

from pyhook._bytecode import decoding
from pyhook._bytecode.decoding import Instruction
from pyhook._call import parameter_names
from pyhook._inference.record import operations as op

# The first slot and the count of the operands, whether to call back even if all are scalars, and
# then the callback, its value, the line and the index in the plan.
PlannedInstruction = tuple[int, int, bool, tuple[Any, ...]]
Plan = list[PlannedInstruction | None]

_CALL = "PRECALL" if sys.version_info < (3, 12) else "CALL"  # 3.11 has no fixed depth at CALL
_HAS_KEYWORDS_SLOT = sys.version_info >= (3, 14)

# Each has a callback, and a count of operands or a function that gives it from the argument.
_ON_STACK: dict[str, tuple[Any, int | Callable[[int], int]]] = {
    "LOAD_ATTR": (op.load_attribute, 1),
    "IMPORT_FROM": (op.load_attribute, 1),
    "LOAD_SUPER_ATTR": (op.load_inherited, 3),
    "STORE_ATTR": (op.store_attribute, 2),
    "DELETE_ATTR": (op.delete_attribute, 1),
    "BINARY_SUBSCR": (op.load_item, 2),
    "BINARY_SLICE": (op.load_slice, 3),
    "STORE_SUBSCR": (op.store_item, 3),
    "STORE_SLICE": (op.store_slice, 4),
    "DELETE_SUBSCR": (op.delete_item, 2),
    "BINARY_OP": (op.binary, 2),
    "COMPARE_OP": (op.compare, 2),
    "CONTAINS_OP": (op.contains, 2),
    "IS_OP": (op.identical, 2),
    _CALL: (op.call, lambda count: count + 2),
    "CALL_KW": (op.call_with_names, lambda count: count + 3),
    "CALL_FUNCTION_EX": (op.call_starred, lambda flags: 4 if _HAS_KEYWORDS_SLOT else 3 + flags % 2),
    "RAISE_VARARGS": (op.raise_exception, lambda count: count),
    "PUSH_EXC_INFO": (op.handle_exception, 1),
    "CHECK_EXC_MATCH": (op.match_exception, 2),
    "CHECK_EG_MATCH": (op.match_exception, 2),
    "MATCH_CLASS": (op.match_class, 3),
    "MATCH_KEYS": (op.match_keys, 2),
    "GET_LEN": (op.measure, 1),
    "BUILD_SET": (op.hash_all, lambda count: count),
    "SET_ADD": (op.hash_all, 1),
    "SET_UPDATE": (op.hash_items, 1),
    "BUILD_MAP": (op.hash_keys, lambda count: 2 * count),
    "MAP_ADD": (op.hash_keys, 2),
    "FORMAT_VALUE": (op.to_text, lambda flags: 2 if flags & 4 else 1),
    "FORMAT_WITH_SPEC": (op.to_text, 2),
    **{
        name: (callback, 1)
        for callback, names in {
            op.unary: "UNARY_NEGATIVE UNARY_POSITIVE UNARY_INVERT",
            op.test_truth: "TO_BOOL UNARY_NOT POP_JUMP_IF_TRUE POP_JUMP_IF_FALSE"
            " JUMP_IF_TRUE_OR_POP JUMP_IF_FALSE_OR_POP",
            op.iterate: "GET_ITER UNPACK_SEQUENCE UNPACK_EX LIST_EXTEND",
            op.delegate: "GET_YIELD_FROM_ITER GET_AWAITABLE GET_AITER GET_ANEXT",
            op.merge: "DICT_UPDATE DICT_MERGE",
            op.to_text: "FORMAT_SIMPLE CONVERT_VALUE",
            op.enter_context: "BEFORE_WITH BEFORE_ASYNC_WITH LOAD_SPECIAL",
            op.hand_back: "RETURN_VALUE YIELD_VALUE",
        }.items()
        for name in names.split()
    },
}
_ALWAYS = {
    "LOAD_GLOBAL": (op.load_global, 0),
    "STORE_GLOBAL": (op.store_global, 0),
    "DELETE_GLOBAL": (op.store_global, 0),
    "IMPORT_NAME": (op.import_module, 2),
}
_ON_CELL = {"LOAD_DEREF": op.load_cell, "STORE_DEREF": op.store_cell, "DELETE_DEREF": op.store_cell}


def _build(code: CodeType) -> Plan:
    plan: Plan = [None] * (len(code.co_code) // 2)
    depths = decoding.stack_depths(code)
    stack_base = len(decoding.variable_names(code))
    keywords: tuple[str, ...] = ()
    for each in decoding.instructions(code):
        name, index = each.name, each.start // 2
        value = name if name.startswith("UNARY") else each.value
        if name == "KW_NAMES":
            keywords = each.value
        elif name == _CALL:
            value, keywords = keywords, ()
        if each.start not in depths or (name in decoding.INERT and name not in _ON_STACK):
            continue
        where = code.co_filename, each.line
        if name in _ON_CELL:
            if value in code.co_freevars:
                plan[index] = each.argument, 1, False, (_ON_CELL[name], value, where, index)
            continue
        callback, count = _ON_STACK.get(name) or _ALWAYS.get(name) or (op.unknown, 0)
        count = count if isinstance(count, int) else count(each.argument)
        payload = callback, name if callback is op.unknown else value, where, index
        plan[index] = stack_base + depths[each.start] - count, count, name not in _ON_STACK, payload
    return plan


plan_of = decoding.PerCode(_build)


def _is_parameter_load(each: Instruction, parameters: tuple[str, ...]) -> bool:
    return each.name in ("LOAD_FAST", "LOAD_DEREF") and each.value in parameters


def _build_for_root(code: CodeType) -> Plan:
    """The called function's own plan also shows which of its arguments it loads."""
    plan = list(plan_of(code))
    parameters = parameter_names(code)
    loads: dict[int, list[Instruction]] = {}
    for each in decoding.instructions(code):
        if _is_parameter_load(each, parameters):
            loads.setdefault(each.start // 2, []).append(each)
    for index, halves in loads.items():
        names, where = [each.value for each in halves], (code.co_filename, halves[0].line)
        plan[index] = 0, 0, True, (op.load_arguments, names, where, index)
    return plan


root_plan_of = decoding.PerCode(_build_for_root)
