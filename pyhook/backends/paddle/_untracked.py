"""Outside objects that SOT reaches by no path from the frame, and so would leave unguarded.

Examples are a helper's default argument, and the class of an object that the code has just made.
"""

from types import CodeType, FunctionType, ModuleType
from typing import Any

from pyhook.backends.paddle._layers import is_library_code
from pyhook.backends.paddle._sot import Variable, guard, trackers, variables

_FIXED = (type(None), bool, int, float, complex, str, bytes, slice, range, CodeType, type(...))


class Untracked(trackers.ConstTracker):  # type: ignore[misc]
    """The object is a constant, but what is read from it needs guards."""

    def need_guard(self) -> bool:
        return True

    def trace_value_from_frame(self) -> Any:
        name = f"untracked_{id(self.value)}"
        return guard.StringifiedExpression(name, [], {name: self.value})


def tracker_for(value: object, graph: Any, tracker: Any) -> Any:
    """The tracker that a new variable should have."""
    if type(tracker) is trackers.ConstTracker:
        return tracker if is_fixed(value) else Untracked(value)
    lost = not tracker.need_guard() and not isinstance(tracker, trackers.DanglingTracker)
    if lost and isinstance(value, type | ModuleType):
        return _replacing(tracker, value, graph)
    return tracker


def track_callee(callee: Variable) -> None:
    """What a function reads from its globals and cells is tracked through the function."""
    function = getattr(callee, "value", None)
    if callee.tracker.need_guard() or type(function) is not FunctionType:
        return
    if not is_library_code(function) and not is_made_by_sot(function):
        callee.tracker = _replacing(callee.tracker, function, callee.graph)


def is_made_by_sot(function: FunctionType) -> bool:
    return function.__name__.startswith("$") or holds_variables(function.__globals__)


def holds_variables(namespace: dict[str, Any]) -> bool:
    """A function defined during simulation has a copy of its maker's globals, full of variables."""
    return isinstance(next(iter(namespace.values()), None), variables.VariableBase)


def is_fixed(value: object) -> bool:
    if type(value) is tuple or type(value) is frozenset:
        return all(map(is_fixed, value))
    return type(value) in _FIXED


def _replacing(tracker: Any, value: object, graph: Any) -> Untracked:
    for variable in tracker.inputs:
        graph.add_global_guarded_variable(variable)
    return Untracked(value)
