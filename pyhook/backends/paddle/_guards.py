"""Builds the guard chain of one translation from SOT's variables."""

import builtins
from collections.abc import Callable, Iterable
from functools import partial
from itertools import combinations
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np

from pyhook import guards as g
from pyhook.backends.paddle import _sot
from pyhook.backends.paddle._floats import LiftedFloat
from pyhook.backends.paddle._modes import require_modes
from pyhook.backends.paddle._paths import CONTAINERS, Paths, UnknownPathError
from pyhook.backends.paddle._reads import Reads
from pyhook.backends.paddle._sot import Variable, callables, trackers, variables
from pyhook.backends.paddle._sot_fixes import LARGEST_SYMBOL
from pyhook.backends.paddle._values import (
    require_protocols,
    require_same,
    require_tensor,
    require_value,
)
from pyhook.compiler import CallExpr, Place

_INLINED = callables.UserDefinedFunctionVariable, callables.UserDefinedGeneratorFunctionVariable


class ChainBuilder:
    """SOT says which variables a translation depends on; `reads` adds what it overlooks."""

    def __init__(self, paths: Paths, reads: Reads, may_vary: Callable[[Variable], bool]) -> None:
        self._paths = paths
        self._reads = reads
        self._may_vary = may_vary  # It says of each float whether its type is enough.
        self.lambdas: set[str] = set()  # the variables that needed one

    def build(self, graph: Any) -> list[g.GuardNodeBase]:
        paths, reads = self._paths, self._reads
        self._each(reads.seen.values(), self._outline)
        self._each(reads.called.values(), self._callee)
        self._each([*guarded_variables(graph), *reads.consumed.values()], self._variable)
        for variable, name in reads.probed:
            self._each([variable], partial(self._presence, name))
        for namespace, name, where in reads.builtins.values():
            paths.where = where
            self._builtin(namespace, name)
        paths.where = None
        for variable in reads.seen.values():
            if isinstance(variable, variables.ObjectVariable):
                require_protocols(paths, type(variable.value))
            elif isinstance(variable, callables.ClassVariable):
                require_protocols(paths, variable.value)
        for cls, name in reads.inherited:
            require_value(paths, paths.step(paths.constant(cls), "class attribute", name))
        self._aliasing(graph)
        require_modes(paths)
        return paths.nodes

    def _each(self, given: Iterable[Variable], add: Callable[[Variable], None]) -> None:
        for variable in given:
            if variable.tracker.need_guard():
                self._paths.where = self._reads.where.get(variable.id, self._paths.where)
                try:
                    add(variable)
                except UnknownPathError:
                    self._lambda(variable)

    def _outline(self, variable: Variable) -> None:
        """Any value that the code handled may have been unpacked, iterated or asked its type."""
        if isinstance(variable, variables.SymbolicVariable):
            self._symbol(variable)
        elif (tensor := _tensor_behind(variable)) is not None:
            self._each([tensor], self._variable)
        elif isinstance(variable, variables.ContainerVariable | variables.ObjectVariable):
            self._paths.require_structure(self._paths.of(variable))

    def _callee(self, variable: Variable) -> None:
        if isinstance(variable.tracker, trackers.CreateLayerTracker):
            return self._variable(variable)
        paths = self._paths
        place = paths.of(variable)
        if isinstance(variable, callables.MethodVariable | callables.PartialVariable):
            return None  # These call on to a function, which is guarded in its turn.
        function = paths.function_in(place)
        if not isinstance(variable, _INLINED) or not isinstance(function.value, FunctionType):
            return require_same(paths, function)
        paths.read(function, "__code__")
        if not function.pinned:
            paths.pin(paths.read(function, "__globals__"))
        for name in ("__defaults__", "__kwdefaults__"):
            require_value(paths, paths.read(function, name))
        return None

    def _variable(self, variable: Variable) -> None:
        paths, tracker = self._paths, variable.tracker
        if not type(variable).__module__.startswith(("paddle.", "pyhook.")):
            self._lambda(variable)
        elif isinstance(tracker, LiftedFloat):
            paths.of(tracker.inputs[0])  # That guards its type.
        elif isinstance(tracker, trackers.CreateLayerTracker):
            self._each(tracker.inputs, self._variable)
        elif isinstance(variable, _sot.iterators.IterVariable) and hasattr(variable, "holds"):
            self._each(variables.find_traceable_vars(variable.holds), self._variable)
        elif isinstance(variable, variables.SymbolicVariable):
            self._symbol(variable)
        elif (
            isinstance(variable, _sot.containers.SizeVariable)
            and _tensor_behind(variable) is not None
        ):
            self._each([_tensor_behind(variable), *variable.proxy.reproduce(0)], self._variable)
        elif isinstance(variable, variables.ConstantVariable) and _is_static_size(variable):
            self._variable(_tensor_behind(variable))
        elif not isinstance(variable, _sot.basic.DygraphTracerVariable):  # The modes cover that.
            self._placed(variable, paths.of(variable))

    def _placed(self, variable: Variable, place: Place) -> None:
        paths = self._paths
        if isinstance(variable, variables.TensorVariable):
            self._tensor(variable, place)
        elif isinstance(place.value, np.ndarray):
            require_tensor(paths, place)  # Its contents are an input of the graph.
        elif isinstance(variable, callables.PaddleLayerVariable):
            require_value(paths, place)
        elif isinstance(variable, callables.ContainerLayerVariable):
            paths.require_structure(paths.read(place, "_sub_layers"))
        elif (parts := _parts(variable)) is not None:
            paths.require_structure(place)
            if place.first_time(("parts", variable.id)):
                self._each(parts, self._variable)
        elif type(place.value) is not float or not self._may_vary(variable):
            require_same(paths, place)

    def _tensor(self, variable: Variable, place: Place) -> None:
        # A tensor with a size of zero stops SOT before it has finished making the variable.
        meta = getattr(variable, "origin_meta", variable.meta)
        dims = None if meta.is_null() else meta.unwrap_unsafe().shape_with_special_symbol(None)
        require_tensor(self._paths, place, dims, _sot.utils.get_min_non_specialized_number())

    def _symbol(self, variable: Variable) -> None:
        """An integer that varies, within the conditions that the code has tested."""
        paths, tensor = self._paths, _tensor_behind(variable)
        conditions, place = variable.constraints, paths.of(variable)
        if not place.first_time(("symbol", variable.id)):
            return
        if tensor is None:
            if place.value <= LARGEST_SYMBOL:
                bound = g.BinaryExprNode(place.expr, g.ConstantExprNode(LARGEST_SYMBOL), "<=")
                paths.nodes.append(g.ExprGuardNode(bound))
        else:
            self._variable(tensor)
            conditions = conditions[1:]  # The tensor's guard has the lower bound.
        if variable.need_guard_value:
            require_same(paths, place)
            return
        for condition, symbols in conditions:
            exprs = {name: paths.of(symbol).expr for name, symbol in symbols.items()}
            paths.nodes.append(g.ExprGuardNode(_condition(condition, exprs)))

    def _presence(self, name: str, variable: Variable) -> None:
        place = self._paths.of(variable)
        if place.first_time(("hasattr", name)):
            expr = CallExpr(hasattr, place.expr, g.ConstantExprNode(name))
            self._paths.require(g.ValueMatchGuard(hasattr(place.value, name)), expr)

    def _builtin(self, namespace: dict[str, Any], name: str) -> None:
        paths = self._paths
        if namespace is paths.frame.f_globals:
            paths.require(g.IdMatchGuard(getattr(builtins, name)), g.GlobalVarExprNode(name))
        else:
            module = paths.constant(namespace, f"vars({namespace.get('__name__')})")
            paths.item(module, name)  # That guards its absence.
            require_same(paths, paths.read(paths.constant(builtins), name))

    def _aliasing(self, graph: Any) -> None:
        """SOT keeps one record for each mutable object, through whichever path it came."""
        paths = self._paths
        written = {
            id(paths.of(variable).value)
            for variable in graph.side_effects.proxy_variables
            if variable.tracker.need_guard()
        }
        recorded = graph.side_effects.data_id_to_proxy
        by_object: dict[int, Place] = {}
        for place in list(paths.places):
            mutable = isinstance(place.value, CONTAINERS) or hasattr(place.value, "__dict__")
            if id(place.value) in written or (mutable and id(place.value) in recorded):
                paths.require_aliasing(by_object.setdefault(id(place.value), place), place)
        for left, right in combinations(by_object.values(), 2) if written else ():
            alike = type(left.value) is type(right.value)
            if alike and not written.isdisjoint((id(left.value), id(right.value))):
                paths.require_aliasing(left, right)

    def _lambda(self, variable: Variable) -> None:
        """SOT's own check, for a kind of variable or tracker that a third party has added."""
        if variable.id in self.lambdas:
            return
        with _sot.utils.switch_symbol_registry():
            check = _sot.guard.make_guard(variable.make_stringified_guard())
        names = tuple(self._paths.frame.f_locals)

        def sot_guard(function: FunctionType, *values: object) -> bool:
            f_locals = dict(zip(names, values, strict=True))
            return bool(check(SimpleNamespace(f_locals=f_locals, f_globals=function.__globals__)))

        expr = CallExpr(sot_guard, self._paths.function.expr, *map(g.LocalVarExprNode, names))
        self._paths.require(g.ValueMatchGuard(True), expr)
        self.lambdas.add(variable.id)


def guarded_variables(graph: Any) -> list[Variable]:
    """The variables that SOT itself would guard."""
    roots = [*graph.input_variables, *graph._global_guarded_variables]
    return list(variables.find_traceable_vars(roots))


def _parts(variable: Variable) -> list[Variable] | None:
    """The variables within a compound one, as they were on entry."""
    if isinstance(variable, variables.RangeVariable):
        return [variable.start, variable.stop, variable.step]
    if isinstance(variable, variables.SliceVariable):
        return [variable.getattr(name) for name in ("start", "stop", "step")]
    if isinstance(variable, _sot.basic.SuperVariable):
        return [variable.cls, variable.obj]
    if isinstance(variable, callables.MethodVariable):
        return [variable.fn, variable.bound_instance]
    if isinstance(variable, variables.ContainerVariable | _sot.basic.DataClassInstanceVariable):
        read = variable.proxy.reproduce(0)
        items = read.values() if isinstance(read, dict) else read
        return [item for item in items if isinstance(item, variables.VariableBase)]
    return None


def _tensor_behind(variable: Variable) -> Variable | None:
    """The tensor, if the variable is its shape or a part of that."""
    tracker = variable.tracker
    while isinstance(tracker, trackers.GetItemTracker):
        tracker = tracker.container.tracker
    is_shape = isinstance(tracker, trackers.GetAttrTracker) and tracker.attr == "shape"
    return tracker.obj if is_shape and isinstance(tracker.obj, variables.TensorVariable) else None


def _is_static_size(variable: Variable) -> bool:
    origin = variables.SymbolicVariable.find_tensor_shape_source(variable.tracker)
    if origin is None or not hasattr(origin[0], "origin_meta"):
        return False
    tensor, axis = origin
    return isinstance(tensor.origin_meta.unwrap_unsafe().shape[axis], int)


def _condition(node: Any, symbols: dict[str, g.ExprNodeBase]) -> g.ExprNodeBase:
    if isinstance(node, _sot.constraints.SymbolicConstraintNode):
        return symbols[node.name]
    if isinstance(node, _sot.constraints.ConstantConstraintNode):
        return g.ConstantExprNode(node.value)
    operands = [_condition(operand, symbols) for operand in node.inputs]
    operator = node.READABLE_SYMBOL.strip()
    if len(operands) == 1:
        return g.UnaryExprNode(operands[0], operator)
    return g.BinaryExprNode(operands[0], operands[1], operator)
