"""Where SOT's simulation differs from Python: gives Python's answer, or breaks the graph."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any, NoReturn

from ._paths import UnknownPathError
from ._sot import Variable, callables, containers, exceptions, symbolic_operators, variables
from ._sot import tracker as trackers

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from ._paths import Paths

# An integer that varies is an int64 tensor in the graph. On these it still behaves as an int.
_EXACT = frozenset(
    {
        *(operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod, operator.neg),
        *symbolic_operators.SYMBOLIC_BINARY_LOGICAL_OPS,
    }
)
_ALLOCATION_METHODS = ("_is_initialized", "_is_dense_tensor_hold_allocation")
# Beyond this an integer stays a constant, so that a product of two cannot overflow.
LARGEST_SYMBOL = 2**31 - 1


def break_graph(reason: str) -> NoReturn:
    raise exceptions.BreakGraphError(exceptions.UnsupportedOperationBreak(reason_str=reason))


def check_symbolic(operation: Callable[..., object], operands: Sequence[Variable]) -> None:
    is_test = operation in symbolic_operators.SYMBOLIC_UNARY_LOGICAL_OPS
    if not is_test and not (operation in _EXACT and all(map(_is_small_integer, operands))):
        name = operation.__name__.removeprefix("symbolic_")
        break_graph(f"{name} of an integer that varies, which a tensor would get wrong")


def check_attribute(name: str) -> None:
    if name == "__dict__":  # SOT would keep a second record of the same attributes
        break_graph("use of an object's __dict__")


def allocation_method(paths: Paths, tensor: Variable, name: str) -> Variable | None:
    """Asking whether an outside tensor has data needs no graph break: its guard settles that."""
    if name in _ALLOCATION_METHODS and (outside := _outside(paths, tensor)):
        tensor.graph.add_global_guarded_variable(tensor)
        return _KnownAnswer(getattr(outside[0], name)(), tensor)
    return None


class _KnownAnswer(callables.CallableVariable):  # type: ignore[misc]
    def __init__(self, answer: bool, source: Variable) -> None:
        super().__init__(source.graph, trackers.DummyTracker([source]))
        self._answer = _constant(answer, source)

    def call_function(self, /) -> Variable:
        return self._answer


def call(paths: Paths, callee: Variable, args: Sequence[Variable], simulate: Any) -> Variable:
    """The result of a call, which `simulate()` gives as SOT has it."""
    function = callee.value if isinstance(callee, callables.BuiltinVariable) else None
    outside = _outside(paths, args[0]) if function in (isinstance, type, dict.copy) and args else ()
    if function is isinstance and len(args) == 2:
        classes = args[1].get_py_value(allow_tensor=True)
        if outside:
            return _constant(isinstance(outside[0], classes), args[1])
        if isinstance(args[0], containers.NamedTupleVariable):
            return _constant(issubclass(args[0].get_py_type(), classes), args[1])
    elif outside and type(outside[0]) is not args[0].get_py_type():
        break_graph(f"SOT takes a {type(outside[0]).__name__} for its base class")
    result = simulate()
    if function in (list.index, tuple.index) and result.value == -1:
        break_graph("index() of a missing item")
    return result


def _outside(paths: Paths, variable: Variable) -> tuple[object, ...]:
    """The real value, with its type guarded; or nothing, if the code itself made it."""
    if not variable.tracker.need_guard() or isinstance(variable, variables.SymbolicVariable):
        return ()
    try:
        place = paths.of(variable)
    except (UnknownPathError, AttributeError, LookupError):
        return ()
    paths.require_type(place)
    return (place.value,)


def _constant(value: object, source: Variable) -> Variable:
    return variables.ConstantVariable(value, source.graph, trackers.DummyTracker([source]))


def _is_small_integer(variable: Variable) -> bool:
    if isinstance(variable, variables.SymbolicVariable):
        return variable.get_py_type() is int
    return type(variable.value) is int and abs(variable.value) <= LARGEST_SYMBOL
