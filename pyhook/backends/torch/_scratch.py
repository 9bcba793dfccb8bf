"""Spares Inductor's `call` the tensors of which its C++ kernels need only the address.

Making and freeing such a tensor takes longer than a small kernel's work on it. So small buffers are
kept from one call to the next, in a set for each call that runs at the same time.
"""

import ast
import math
from collections.abc import Callable

_MOST_ELEMENTS = 4096
_MOST_BUFFERS = 256
_TAKE = """
try:
    scratch = spare_scratch.pop()
except IndexError:
    scratch = [{}]
"""


def _at_same_address(value: ast.expr) -> ast.expr:
    match value:
        case ast.Call(ast.Name("reinterpret_tensor"), [base, _, _, ast.Constant(0)]):
            return _at_same_address(base)
    return value


def _is_address(value: ast.expr) -> bool:
    match value:
        case ast.Name() | ast.Call(ast.Name("reinterpret_tensor"), [ast.Name(), _, _, _]):
            return True
    return False


def _is_small_buffer(value: ast.expr) -> bool:
    match value:
        case ast.Call(ast.Name("empty_strided_cpu"), [shape, steps, _]):
            try:
                sizes, _ = ast.literal_eval(shape), ast.literal_eval(steps)
            except ValueError:  # A size varies.
                return False
            return bool(math.prod(sizes) <= _MOST_ELEMENTS)
    return False


def keep_scratch(call: ast.FunctionDef, is_kernel: Callable[[str], bool]) -> None:
    """Changes `call`, which then needs a global list `spare_scratch`."""
    if not isinstance(call.body[-1], ast.Return):
        return
    buffers: list[str] = []
    tensors: set[str] = set()  # These are used in another way, and so may outlive the call.
    for statement in reversed(call.body):
        used: list[ast.AST] = [statement]
        match statement:
            case ast.Delete():
                used = []
            case ast.Expr(ast.Call(ast.Name(name)) as launch) if is_kernel(name):
                launch.args = [_at_same_address(each) for each in launch.args]
                used = [each for each in launch.args if not _is_address(each)]
            case ast.Assign([ast.Name(name)], value) if name not in tensors:
                if _is_address(value):
                    statement.value, used = _at_same_address(value), []
                elif _is_small_buffer(value) and len(buffers) < _MOST_BUFFERS:
                    statement.value = ast.parse(f"scratch[{len(buffers)}]", mode="eval").body
                    buffers.append(ast.unparse(value))
        tensors |= {n.id for each in used for n in ast.walk(each) if isinstance(n, ast.Name)}
    if buffers:
        call.body[:0] = ast.parse(_TAKE.format(", ".join(buffers))).body
        call.body[-1:-1] = ast.parse("spare_scratch.append(scratch)").body
