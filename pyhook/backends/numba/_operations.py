"""The Python side of a running kernel: operations left to the interpreter, and giving up."""

from __future__ import annotations

import ast
import builtins
import functools
import types
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from pyhook import CompileError, Fallback

from . import _kinds as k
from ._blueprint import Site

# An operation runs in the user's globals, so it gets these from cells, which nothing can shadow.
_BUILTINS = {
    each.__name__: types.CellType(each)
    for each in (abs, divmod, format, iter, len, max, min, range, sorted, RecursionError)
}


@functools.lru_cache(maxsize=4096)
def _template(text: str, count: int) -> types.CodeType:
    names = [f"_{index}" for index in range(count)]
    source = f"def operation({', '.join(names)}): {text.format(*names)}"
    tree: Any = ast.parse(f"def enclosing({', '.join(_BUILTINS)}):\n {source}")
    body = tree.body[0].body[0].body
    if isinstance(body[-1], ast.Expr):
        body[-1] = ast.Return(body[-1].value)
    for node in ast.walk(tree):
        # The columns would not be the user's.
        vars(node).update(lineno=1, end_lineno=1, col_offset=-1, end_col_offset=-1)
    return inner_code(inner_code(compile(tree, "<pyhook>", "exec")))


def inner_code(code: types.CodeType) -> types.CodeType:
    return next(each for each in code.co_consts if isinstance(each, types.CodeType))


def _function(code: types.CodeType, namespace: dict[str, Any]) -> Callable[..., Any]:
    cells = tuple(_BUILTINS[name] for name in code.co_freevars)
    return types.FunctionType(code, namespace, closure=cells)


def evaluate(text: str, operands: list[Any]) -> Any:
    return _function(_template(text, len(operands)), {"__builtins__": builtins})(*operands)


def performer(site: Site, function: Any) -> Callable[..., Any]:
    """The operation as a function at the user's line, so tracebacks and warnings point there."""
    code = _template(site.text, len(site.operands)).replace(
        co_filename=function.__code__.co_filename,
        co_firstlineno=site.location.line,
        co_name=site.location.name,
        co_qualname=site.location.name,
    )
    return _function(code, function.__globals__)


def give_up(site: Site, position: str, can_fall_back: bool, value: object) -> NoReturn:
    error = site.error or CompileError
    if site.reason:
        reason = f"{site.reason} at {position}"
    elif _has_wide_int(value):
        reason, error = f"an integer passes 64 bits at {position}", OverflowError
    else:
        reason = f"an operation at {position} gives an unforeseen {type(value).__name__}"
    if can_fall_back:
        raise Fallback(reason)
    raise error(
        f"{reason}. The compiled call has already had side effects, so pyhook cannot hand it to"
        " the interpreter"
    )


def _has_wide_int(value: Any) -> bool:
    if type(value) in (tuple, list):
        return any(map(_has_wide_int, value))
    return type(value) is int and not -(2**63) <= value < 2**63


def reject_input(label: str, kind: k.Kind, value: object) -> NoReturn:
    if _has_wide_int(value):
        raise Fallback(f"{label} holds an integer past 64 bits")
    shared = ", or is a list that the call also reaches another way" * isinstance(kind, k.List)
    raise Fallback(f"{label} is not the {k.describe(kind)} that was compiled for{shared}")


def report_float_errors(
    compares_floats: bool, can_fall_back: bool, overflow: bool, underflow: bool, invalid: bool
) -> None:
    """Does what `numpy.errstate` asks for about the errors that the processor has noted."""
    modes: Any = np.geterr()
    # Comparing with a NaN can set the invalid flag too, and NumPy is silent about that.
    invalid = invalid and not (compares_floats and modes["invalid"] == "warn")
    for noted, name, left, right in (
        (overflow, "over", 1e308, 10.0),
        (underflow, "under", 1e-308, 1e-10),
        (invalid, "invalid", np.inf, 0.0),
    ):
        if noted and modes[name] != "ignore":
            if can_fall_back:
                raise Fallback(f"NumPy has a floating-point error to report ({name})")
            np.multiply(left, right)  # has NumPy report the same error in its own way
