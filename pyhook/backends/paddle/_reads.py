"""Intercepts SOT's simulation to note what the code reads and SOT leaves unguarded."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from types import FunctionType
from typing import Any

from pyhook.backends.paddle import _sot, _sot_fixes, _untracked
from pyhook.backends.paddle._paths import Paths, UnknownPathError, Where
from pyhook.backends.paddle._sot import Variable, callables, trackers, variables
from pyhook.compiler import unwrap

Proceed = Callable[[], Any]  # It does what SOT would have done.

_Executor: Any = _sot.opcode_executor.OpcodeExecutorBase
_SCALARS = (
    variables.ConstantVariable,
    _sot.basic.DataVariable,
    _sot.basic.EnumVariable,
    _sot.basic.NumPyVariable,
)
_INSTANCES = (
    variables.ObjectVariable,
    _sot.basic.DataClassInstanceVariable,
    _sot.containers.NamedTupleVariable,
)


@contextmanager
def swapped(owner: object, name: str, value: object) -> Iterator[None]:
    """Give an attribute another value for a while."""
    original = vars(owner)[name]
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


class Reads:
    """What one simulation has touched."""

    def __init__(self, paths: Paths, *, as_eager: bool) -> None:
        self._paths = paths
        self._as_eager = as_eager
        self.consumed: dict[str, Variable] = {}  # scalars whose values were looked at
        self.seen: dict[str, Variable] = {}  # all that was on a stack, by the variable's id
        self.where: dict[str, Where] = {}
        self.called: dict[str, Variable] = {}
        self.probed: list[tuple[Variable, str]] = []  # attributes that need not exist
        self.inherited: set[tuple[type, str]] = set()  # read from objects that the code made
        self.builtins: dict[tuple[int, str], tuple[dict[str, Any], str, Where]] = {}
        self.line: Where = None
        self.position: object = None  # of the instruction being simulated
        self.has_handlers = False

    def at_line(self, reason: str) -> str:
        """The reason, with the line that is being simulated."""
        filename, line = self.line or ("on entry", 0)
        where = f"{filename.rpartition('/')[2]}:{line}" if line else filename
        return f"{reason} ({where})"

    @contextmanager
    def intercepting(self, graph: object) -> Iterator[None]:
        """SOT makes its executors and variables itself, so their classes are what can be patched.

        Simulations of another graph pass through untouched.
        """
        interceptors: list[tuple[type, str, Callable[..., object]]] = [
            (_Executor, "step", self._step),
            (callables.CallableVariable, "__call__", self._call),
            (variables.VariableBase, "hasattr", self._hasattr),
            (variables.VariableBase, "getattr", self._getattr),
            (variables.VariableBase, "setattr", self._setattr),
            (variables.TensorVariable, "getattr", self._tensor_getattr),
            *((cls, "get_py_value", self._get_value) for cls in _SCALARS),
        ]
        with ExitStack() as stack:
            for owner, name, interceptor in interceptors:
                method = _intercepted(getattr(owner, name), interceptor, graph)
                stack.enter_context(swapped(owner, name, method))
            factory = variables.VariableFactory
            from_value = partial(_from_value, factory.from_value, graph)
            stack.enter_context(swapped(factory, "from_value", from_value))
            yield

    def _step(self, proceed: Proceed, executor: Any, instruction: Any) -> object:
        self._before(executor, instruction)
        if self._as_eager:
            _sot_fixes.check_instruction(executor, instruction)
        if instruction.opname == "IS_OP" and self._compare_identity(executor, instruction):
            return None
        outcome = proceed()
        self._after(executor, instruction)
        return outcome

    def _call(self, proceed: Proceed, callee: Variable, /, *args: Variable, **_: object) -> object:
        _untracked.track_callee(callee)
        self.called[callee.id] = callee
        self.where.setdefault(callee.id, self.line)
        self._note_operands(callee, args)
        if self._as_eager:
            return _sot_fixes.call(self._paths, callee, args, proceed)
        return proceed()

    def _hasattr(self, proceed: Proceed, variable: Variable, name: str) -> object:
        self.probed.append((variable, name))
        return proceed()

    def _getattr(self, proceed: Proceed, owner: Variable, name: str, default: Any = None) -> object:
        if default is not None:
            self.probed.append((owner, name))
        if not owner.tracker.need_guard() and isinstance(owner, _INSTANCES):
            self.inherited.add((owner.get_py_type(), name))
        return _sot_fixes.attribute(owner, name, proceed) if self._as_eager else proceed()

    def _setattr(self, proceed: Proceed, owner: Variable, key: str, value: Variable) -> object:
        if self._as_eager:
            _sot_fixes.check_store(owner, key)
        return proceed()

    def _tensor_getattr(
        self, proceed: Proceed, tensor: Variable, name: str, default: Any = None
    ) -> object:
        plain = self._as_eager and default is None
        method = _sot_fixes.allocation_method(self._paths, tensor, name) if plain else None
        return proceed() if method is None else method

    def _get_value(self, proceed: Proceed, variable: Variable, *_: object, **__: object) -> object:
        self.consumed[variable.id] = variable
        return proceed()

    def _note_operands(self, callee: Variable, operands: Sequence[Variable]) -> None:
        """Several of SOT's builtins give a result that has forgotten what it came from."""
        in_graph = any(isinstance(operand, variables.TensorVariable) for operand in operands)
        if isinstance(callee, callables.BuiltinVariable) and not in_graph:
            for operand in operands:
                if isinstance(operand, _SCALARS):
                    self.consumed[operand.id] = operand

    def _before(self, executor: Any, instruction: Any) -> None:
        code = executor.vframe.code
        self.line = (code.co_filename, instruction.starts_line or max(executor._current_line, 0))
        self.position = (code, executor.vframe.lasti)
        self.has_handlers |= bool(code.co_exceptiontable)

    def _after(self, executor: Any, instruction: Any) -> None:
        where = (executor.vframe.code.co_filename, max(executor._current_line, 0))
        for variable in executor.stack:
            if variable.id not in self.seen:
                self.seen[variable.id] = variable
                self.where.setdefault(variable.id, where)
        if instruction.opname == "LOAD_GLOBAL":
            name, namespace = instruction.argval, _real_globals(executor)
            if name not in namespace and name in executor.vframe.builtins:
                self.builtins.setdefault((id(namespace), name), (namespace, name, where))

    def _compare_identity(self, executor: Any, instruction: Any) -> bool:
        """Answer `a is b` for two outside objects. SOT takes any two tensors to be distinct."""
        operands = list(executor.stack)[-2:]
        for operand in operands:
            by_value = isinstance(operand, variables.ConstantVariable | variables.SymbolicVariable)
            if by_value or not operand.tracker.need_guard():
                return False
        self._paths.where = self.line
        try:
            left, right = map(self._paths.of, operands)
        except UnknownPathError:
            return False
        self._paths.require_aliasing(left, right)
        answer = (left.value is right.value) != bool(instruction.arg)
        executor.stack.pop_n(2)
        tracker = trackers.DummyTracker([])
        executor.stack.push(variables.ConstantVariable(answer, executor._graph, tracker))
        return True


def _intercepted(original: Any, interceptor: Callable[..., object], graph: object) -> Any:
    def method(owner: Any, /, *args: object, **kwargs: object) -> object:
        proceed = partial(original, owner, *args, **kwargs)
        mine = (owner._graph if isinstance(owner, _Executor) else owner.graph) is graph
        return interceptor(proceed, owner, *args, **kwargs) if mine else proceed()

    return method


def _from_value(original: Any, ours: object, value: object, graph: Any, tracker: Any) -> Any:
    if graph is not ours or isinstance(value, variables.VariableBase):
        return original(value, graph, tracker)
    tracker = _untracked.tracker_for(value, graph, tracker)
    if unwrap(value) is not value and type(unwrap(value)) is not FunctionType:
        return _sot_fixes.DecoratedModel(value, graph, tracker)
    return original(value, graph, tracker)


def _real_globals(executor: Any) -> dict[str, Any]:
    for candidate in (executor, *reversed(_Executor.call_stack)):
        namespace: dict[str, Any] = candidate.vframe.globals.proxy.original_data
        if not _untracked.holds_variables(namespace):
            break
    return namespace
