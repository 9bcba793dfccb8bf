"""Why a step is not native, as the user would say it, and what to try."""

from __future__ import annotations

import types
from collections.abc import Iterator
from typing import NamedTuple

from .frontend.script import Script
from .ir.graph import Check
from .reasons import reason_for
from .specialise.guesses import WIDE, Guess

CALLS = ("CALL", "CALL_FUNCTION_EX")
_VARIABLES = ("LOAD_FAST", "LOAD_GLOBAL", "LOAD_DEREF")
_PLAIN_DATA = "convert it to numbers, lists, dicts or arrays before the loop"
_ONE_TYPE = "give it one type throughout, as with 0.0 for 0"
_WRAP = "if the result allows it, reduce it with % or & as you go, or use floats"
_FOR_EXITS = {
    "overflow": _WRAP,
    "long": _WRAP,
    "type": _ONE_TYPE,
    "index": "test the index first",
    "key": "test with `in` or use get(), with numbers, strings or tuples as keys",
    "element": "test with `in` first, and use numbers, strings or tuples as elements",
    "value": "keep it in a local variable during the loop",
    "raise": "return a value for the usual case instead",
    "recursion": "turn the recursion into a loop",
    "finaliser": "keep the object until the loop has ended",
    "layout": "use np.ascontiguousarray",
    "storage": "set every attribute in __init__",
    "zero": "test for zero first",
    "class": "keep what changes on an instance, not on the class",
    "float": "keep NaN and infinity out of the loop",
}
_VERBS = {
    "BINARY_OP": "does arithmetic on",
    "COMPARE_OP": "compares",
    "BINARY_SUBSCR": "indexes",
    "STORE_SUBSCR": "stores an item in",
    "DELETE_SUBSCR": "deletes an item of",
    "CONTAINS_OP": "searches",
    "GET_ITER": "loops over",
    "FOR_ITER": "loops over",
    "UNPACK_SEQUENCE": "unpacks",
    "JUMP_IF": "tests the truth of",
    "TO_BOOL": "tests the truth of",
    "FORMAT": "formats",
    "LOAD_ATTR": "reads .{} of",
    "LOAD_METHOD": "looks up .{} on",
    "STORE_ATTR": "sets .{} of",
}
# How far down the stack the operands that matter lie, where that is not just the top.
_OPERANDS = {
    "BINARY_OP": (2, 1),
    "COMPARE_OP": (2, 1),
    "BINARY_SUBSCR": (2,),
    "STORE_SUBSCR": (2,),
    "DELETE_SUBSCR": (2,),
}


class Cause(NamedTuple):
    reason: str
    advice: str = ""


STEPPED = Cause("is not compiled, or not yet")


def _producer(script: Script, index: int, slot: int) -> int:
    """The step that last filled this slot of the stack, as the code reads; -1 if none did."""
    for earlier in range(index - 1, -1, -1):
        step = script.steps[earlier]
        if 0 <= slot - (step.depth - step.pops) < step.pushes:
            return earlier
    return -1


def _written(script: Script, index: int) -> str:
    """A step's result as the source has it, if that is a dotted name or ends in one."""
    step = script.steps[index]
    if index >= 0 and step.name in ("LOAD_ATTR", "LOAD_METHOD"):
        return f"{_written(script, _producer(script, index, step.depth - 1))}.{step.value}"
    is_named = index >= 0 and step.name in _VARIABLES and type(step.value) is str
    return step.value if is_named and step.value.isidentifier() else ""


def _seen(script: Script, index: int, down: int) -> tuple[Guess, ...]:
    """What the profile has for an operand."""
    slot = script.steps[index].depth - down
    earlier = _producer(script, index, slot)
    step = script.steps[earlier]
    return script.profile.get((earlier, slot - step.depth + step.pops), ()) if earlier > 0 else ()


def _callable(script: Script, index: int) -> int:
    step = script.steps[index]
    first = _producer(script, index, step.depth - step.pops)
    is_empty = script.steps[first].name == "PUSH_NULL"
    return _producer(script, index, step.depth - step.pops + 1) if is_empty else first


def callees(script: Script, index: int) -> Iterator[object]:
    """Clues to the Python code that a step runs: code, and names of functions or classes."""
    step = script.steps[index]
    if step.name in CALLS:
        source = _callable(script, index)
        guesses = script.profile.get((source, 0), ()) if source > 0 else ()
        codes: list[object] = [
            each.detail for each in guesses if type(each.detail) is types.CodeType
        ]
        yield from codes or [_written(script, source).rpartition(".")[2]]
    elif step.name in ("LOAD_ATTR", "STORE_ATTR") or (
        step.name == "LOAD_CONST" and type(step.value) is types.CodeType
    ):
        yield step.value
    elif step.name in _VERBS and step.name != "LOAD_METHOD":
        for down in _OPERANDS.get(step.name, (1,)):
            yield from (each.cls.__name__ for each in _seen(script, index, down))


def of_generic(script: Script, index: int) -> Cause:
    step = script.steps[index]
    is_in_loop = any(each.loop_end >= index for each in script.steps[: index + 1])
    if step.name in CALLS:
        name = _written(script, _callable(script, index))
        name = f"the method {name[1:]}" if name.startswith(".") else name or "a function"
        if step.name == "CALL_FUNCTION_EX":
            return Cause(f"calls {name} with * or **", "pass the arguments one by one")
        fewer = "move the call out of the loop" if is_in_loop else "call it less often"
        return Cause(f"calls {name}, which stays a Python call", f"{fewer}, or keep its results")
    if step.name not in _VERBS:
        if step.name.startswith(("BUILD_", "MAKE_", "LIST_", "SET_", "MAP_", "DICT_")):
            return Cause("builds a Python object", "make it once, outside the loop" * is_in_loop)
        if step.name in ("LOAD_GLOBAL", "STORE_GLOBAL"):
            return Cause(f"uses the global {step.value}", _FOR_EXITS["value"])
        return Cause("has an operation with no native form")
    verb = _VERBS[step.name].format(step.value)
    operands = [_seen(script, index, down) for down in _OPERANDS.get(step.name, (1,))]
    if any(WIDE in guesses for guesses in operands):
        return Cause(f"{verb} very large integers", _WRAP)
    names = [sorted({each.cls.__name__ for each in guesses}) for guesses in operands]
    if len(widest := max(names, key=len)) > 1:
        return Cause(f"{verb} values of several types ({', '.join(widest)})", _ONE_TYPE)
    kinds = " and ".join(dict.fromkeys(name for each in names for name in each))
    if not kinds:
        return Cause(f"{verb} an object whose type is not known")
    is_plain = all(each.cls.__module__ in ("builtins", "numpy") for x in operands for each in x)
    return Cause(f"{verb} {kinds} objects, with no native form", "" if is_plain else _PLAIN_DATA)


def of_exit(check: Check, count: int) -> Cause:
    reason = f"leaves compiled code because {reason_for(check)} ({count:,} times)"
    return Cause(reason, _FOR_EXITS.get(check.reason, ""))


def of_handler(script: Script, index: int) -> Cause:
    """For the step that matches an exception against an `except` clause."""
    name = _written(script, _producer(script, index, script.steps[index].depth - 1))
    usual = {"KeyError": "use get(), `in` or a defaultdict", "IndexError": "test the index first"}
    advice = usual.get(name, "test for the usual case first, and keep exceptions for rare ones")
    return Cause(f"raises and catches {name or 'an exception'} often", advice)
