"""Where SOT's simulation differs from Python: gives Python's answer, or breaks the graph."""

import inspect
import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from types import FunctionType, MemberDescriptorType, MethodType
from typing import Any, NoReturn

import paddle

from pyhook.backends.paddle import _sot
from pyhook.backends.paddle._layers import is_library_code
from pyhook.backends.paddle._paths import Paths, UnknownPathError
from pyhook.backends.paddle._sot import Variable, callables, exceptions, trackers, variables
from pyhook.compiler import MISSING, Step

# An integer that varies is an int64 tensor in the graph. On these it still behaves as an int.
_EXACT = {operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod, operator.neg}
_EXACT |= set(_sot.symbolic_operators.SYMBOLIC_BINARY_LOGICAL_OPS)
_OuterExecutor = _sot.opcode_executor.OpcodeExecutor
_WRITING_PARAMETERS = frozenset({"out", "output", "inplace"})
_NEEDS_TAPE = frozenset({"grad", "register_hook", "retain_grads", "jacobian", "hessian"})
_ALLOCATION_METHODS = ("_is_initialized", "_is_dense_tensor_hold_allocation")
# Beyond this an integer stays a constant, so that a product of two cannot overflow.
LARGEST_SYMBOL = 2**31 - 1


def break_graph(reason: str) -> NoReturn:
    raise exceptions.BreakGraphError(exceptions.UnsupportedOperationBreak(reason_str=reason))


def check_symbolic(operation: Callable[..., object], operands: Sequence[Variable]) -> None:
    is_test = operation in _sot.symbolic_operators.SYMBOLIC_UNARY_LOGICAL_OPS
    if not is_test and not (operation in _EXACT and all(map(_is_small_integer, operands))):
        name = operation.__name__.removeprefix("symbolic_")
        break_graph(f"{name} of an integer that varies, which a tensor would get wrong")


def check_operation(operation: Any, name: str, args: Sequence[Variable], named: Any) -> None:
    """A static graph drops a write in place, and takes gradients only within itself."""
    if operation is paddle.grad:
        raise exceptions.ConditionalFallbackError("paddle.grad needs eager mode's tape")
    if name.endswith("_") and not name.endswith("__") and not hasattr(operator, name):
        break_graph(f"{name} writes in place")
    if isinstance(operation, callables.PaddleLayerVariable):
        parts = operation.value.sublayers(include_self=True)
        if any(vars(part).get("inplace") or vars(part).get("_inplace") for part in parts):
            break_graph(f"{name} writes in place")
        return
    with suppress(TypeError, ValueError):  # A tensor's method is known only by its name.
        named = inspect.signature(operation).bind_partial(*args).arguments | named
    for parameter in _WRITING_PARAMETERS.intersection(named):
        given = named[parameter]
        if not isinstance(given, variables.ConstantVariable) or given.get_py_value():
            break_graph(f"{name} with `{parameter}` writes in place")


def check_instruction(executor: Any, instruction: Any) -> None:
    code, is_inlined = executor.vframe.code, not isinstance(executor, _OuterExecutor)
    if executor.vframe.lasti == 1 and (used := _NEEDS_TAPE.intersection(code.co_names)):
        # Even after a graph break, the tensors within a graph would be out of reach.
        raise exceptions.ConditionalFallbackError(f"{min(used)} needs eager mode's tape")
    action, _, space = instruction.opname.partition("_")
    if action in ("STORE", "DELETE"):
        outer_cell = space == "DEREF" and instruction.argval in code.co_freevars
        if outer_cell or (space == "GLOBAL" and is_inlined):
            raise exceptions.FallbackError(f"SOT would lose the write to {instruction.argval}")


def check_store(owner: Variable, name: str) -> None:
    """SOT takes an attribute to read back as it was written."""
    cls = owner.get_py_type()
    found = _in_class(cls, name)
    has_setter = hasattr(found, "__set__") and not isinstance(found, MemberDescriptorType)
    if has_setter or _is_users(_in_class(cls, "__setattr__")):
        break_graph(f"setting {cls.__name__}.{name} runs code")


def attribute(owner: Variable, name: str, simulate: Callable[[], Variable]) -> Variable:
    if name == "__dict__":  # SOT would keep a second record of the same attributes
        break_graph("use of an object's __dict__")
    if isinstance(owner, variables.ObjectVariable | callables.LayerVariable):
        found = _in_class(type(owner.value), name)
        if type(found) is property and _is_users(found.fget):
            # SOT would run the getter now, blind to the code's own writes, and again in guards.
            cls = _variable(type(owner.value), owner, "__class__")
            descriptor = variables.ObjectVariable(
                found, owner.graph, trackers.GetAttrTracker(cls, name)
            )
            return _variable(found.fget, descriptor, "fget")(owner)
    result = simulate()
    if isinstance(result, callables.MethodVariable) and result.bound_instance is owner:
        # SOT binds a method to the object that holds it, even if it is another's.
        holder = getattr(owner, "value", None)
        real = Step("attribute", name).read(holder)
        if real is MISSING and type(_in_class(type(holder), name)) is classmethod:
            real = getattr(holder, name)
        if getattr(real, "__self__", holder) is not holder:
            return _OthersMethod(real, owner.graph, trackers.GetAttrTracker(owner, name))
    return result


class _OthersMethod(variables.ObjectVariable):  # type: ignore[misc]
    """LOAD_METHOD would take a MethodVariable apart and put the holder in again."""

    def __call__(self, /, *args: Variable, **kwargs: Variable) -> Variable:
        if not isinstance(self.value, MethodType):
            break_graph(f"a call of {self.value.__qualname__}")
        function, receiver = (
            _variable(getattr(self.value, part), self, part) for part in ("__func__", "__self__")
        )
        return function(receiver, *args, **kwargs)


class DecoratedModel(variables.ObjectVariable):  # type: ignore[misc]
    """It passes for the layer that it wraps, but has a dispatcher of its own."""

    def __call__(self, /, *args: object, **kwargs: object) -> NoReturn:
        break_graph("a call of a decorated model")


def allocation_method(paths: Paths, tensor: Variable, name: str) -> Variable | None:
    """Asking whether an outside tensor has data needs no graph break: its guard settles that."""
    if name in _ALLOCATION_METHODS and (outside := _outside(paths, tensor)):
        tensor.graph.add_global_guarded_variable(tensor)
        return _KnownAnswer(getattr(outside[0], name)(), tensor)
    return None


class _KnownAnswer(callables.CallableVariable):  # type: ignore[misc]
    def __init__(self, answer: bool, origin: Variable) -> None:
        super().__init__(origin.graph, trackers.DummyTracker([origin]))
        self._answer = _constant(answer, origin)

    def call_function(self, /) -> Variable:
        return self._answer


def call(paths: Paths, callee: Variable, args: Sequence[Variable], simulate: Any) -> Variable:
    """The result of a call, which `simulate()` gives as SOT has it."""
    is_memoised = isinstance(callee, callables.FunctoolsLruCacheWrapperVariable)
    if is_memoised and _is_users(callee.value.__wrapped__):
        break_graph("a call of a function with lru_cache")
    function = callee.value if isinstance(callee, callables.BuiltinVariable) else None
    outside = _outside(paths, args[0]) if function in (isinstance, type, dict.copy) and args else ()
    if function is isinstance and len(args) == 2:
        classes = args[1].get_py_value(allow_tensor=True)
        if outside:
            return _constant(isinstance(outside[0], classes), args[1])
        if isinstance(args[0], _sot.containers.NamedTupleVariable):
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
        return (paths.of(variable).value,)
    except (UnknownPathError, AttributeError, LookupError):
        return ()


def _is_users(function: object) -> bool:
    return isinstance(function, FunctionType) and not is_library_code(function)


def _variable(value: object, owner: Variable, name: str) -> Variable:
    tracker = trackers.GetAttrTracker(owner, name)
    return variables.VariableFactory.from_value(value, owner.graph, tracker)


def _constant(value: object, origin: Variable) -> Variable:
    return variables.ConstantVariable(value, origin.graph, trackers.DummyTracker([origin]))


def _is_small_integer(variable: Variable) -> bool:
    if isinstance(variable, variables.SymbolicVariable):
        return variable.get_py_type() is int
    return type(variable.value) is int and abs(variable.value) <= LARGEST_SYMBOL


def _in_class(cls: type, name: str) -> Any:
    return Step("class attribute", name).read(cls)
