"""Intercepts the calls that traced code makes into torch.

The user's objects keep their real tensors: each is exchanged for its fake as it enters torch.
So a trace changes nothing that another thread, or a guard, could see.
"""

import contextlib
import functools
import sys
import traceback
from collections.abc import Callable, Iterator
from types import FrameType, MethodType
from typing import Any, NoReturn

import torch
from torch._subclasses import fake_tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils.checkpoint import _StopRecomputationError

from pyhook.backends._tracing.floats import TracedFloat, pin
from pyhook.backends._tracing.lines import is_users, last_users_line
from pyhook.backends.torch._assumptions import DEPENDS_ON_DATA, Assumptions
from pyhook.backends.torch._floats import call_with_tensors
from pyhook.backends.torch._foreach import call_for_each
from pyhook.backends.torch._gradients import require_no_python_node
from pyhook.backends.torch._items import Context, item_of, item_test
from pyhook.backends.torch._recurrent import call_by_layers
from pyhook.compiler import Refusal, class_lookup

# What these read or change is neither in the graph nor guarded.
_UNTRACEABLE = {
    name: reason
    for reason, names in {
        "depends on tensor data": "numpy __array__ __dlpack__ __repr__ __format__",
        "depends on a tensor's storage": (
            "data_ptr const_data_ptr storage untyped_storage _typed_storage storage_offset "
            "is_set_to is_shared is_pinned share_memory_ __deepcopy__ __reduce_ex__ _base "
            "_is_view _cdata _version is_inference"
        ),
        "depends on, or changes, autograd's state": (
            "grad _grad grad_fn is_leaf retains_grad output_nr backward retain_grad "
            "requires_grad_ detach_ register_hook register_post_accumulate_grad_hook"
        ),
    }.items()
    for name in names.split()
}
_MOST_ITEMS = 64  # Each that `tolist` gives adds to the graph.
_INTEGERS = (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)


def user_frame() -> FrameType | None:
    """The innermost running frame that is neither torch's nor pyhook's."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and not is_users(frame, torch):
        frame = frame.f_back
    return frame


def _describe(error: Exception) -> str:
    if isinstance(error, Refusal):
        return str(error)
    if isinstance(error, fake_tensor.DataDependentOutputException):
        return DEPENDS_ON_DATA
    if isinstance(error, fake_tensor.DynamicOutputShapeException):
        return f"the shape of {error.func.overloadpacket.__name__}'s result depends on tensor data"
    first_line = str(error).partition("\n")[0]
    return f"cannot be traced: {type(error).__name__}: {first_line}"


def _name(function: Any) -> tuple[str, bool]:
    """That of the function or the attribute, and whether it is an attribute that is changed."""
    name = getattr(function, "__name__", "")
    if name in ("__get__", "__set__", "__delete__"):
        return getattr(function.__self__, "__name__", ""), name != "__get__"
    return name, False


def _is_profiling(function: Any) -> bool:
    packet = getattr(function, "overloadpacket", function)
    return getattr(packet, "_qualified_op_name", "").startswith("profiler::_record_function_")


def _check(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> None:
    name, is_changed = _name(function)
    if is_changed:
        raise Refusal(f"sets a tensor's {name}")
    if name in _UNTRACEABLE:
        raise Refusal(f"{name} {_UNTRACEABLE[name]}")
    if name.startswith("as_strided") and (len(args) > 3 or "storage_offset" in kwargs):
        raise Refusal(f"{name} with an offset depends on a tensor's storage")
    if _is_decomposed_unseen(function):
        raise Refusal(f"the operator {function} is defined by code whose reads cannot be guarded")


def _is_decomposed_unseen(function: Any) -> bool:
    """A custom operator normally stays in the graph, and so runs on each hit."""
    if isinstance(function, torch._ops.OpOverloadPacket):
        return any(_is_decomposed_unseen(getattr(function, name)) for name in function.overloads())
    return (
        isinstance(function, torch._ops.OpOverload)
        and function.namespace not in ("aten", "prim", "prims")
        and function._can_decompose()
    )


def _mapped(convert: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, slice):
        return slice(*_mapped(convert, (value.start, value.stop, value.step)))
    if not isinstance(value, (tuple, list, torch.nn.ParameterList)):
        return convert(value)
    items = list(value)
    converted = [_mapped(convert, item) for item in items]
    if all(new is old for new, old in zip(converted, items, strict=True)):
        return value
    return tuple(converted) if isinstance(value, tuple) else converted


def _length(tensor: torch.Tensor) -> Any:
    """`len` must give a plain int, which would fix a size that varies."""
    return tensor.shape[0] if tensor.dim() else len(tensor)


def _float(tensor: torch.Tensor) -> Any:
    """`float` must give a plain float, which would need the tensor's data."""
    return float(tensor) if tensor.is_complex() else tensor.double().item()


class CallInterceptor(TorchFunctionMode):  # type: ignore[misc]
    def __init__(
        self,
        fakes: dict[int, torch.Tensor],
        as_tensor: Callable[[TracedFloat], torch.Tensor],
        report: Callable[[torch.Tensor], None],
        assumptions: Assumptions,
    ) -> None:
        super().__init__()
        self._fakes = fakes
        self._as_tensor = as_tensor
        self._items = Context(
            as_tensor, report, self._refuse_data, assumptions, self.noting_failure
        )
        self.leaves: set[int] | None = None
        """In a training step, the ids of the fakes whose `.grad` is as the real one's was."""
        self.failure: str | None = None
        """The first error, kept since the traced code may catch it and take another branch."""

    def substitute(self, function: Any, args: tuple[Any, ...]) -> Callable[..., Any] | None:
        """What the trace calls in place of a function that torch does not let it intercept."""
        if type(function) is MethodType and function.__func__ is fake_tensor.FakeTensor.tolist:
            return functools.partial(torch.Tensor.tolist, function.__self__)
        if function is fake_tensor.FakeTensor.tolist:
            return torch.Tensor.tolist  # type: ignore[no-any-return]
        if len(args) != 1:
            return None
        if function is len and class_lookup(type(args[0]), "__len__") is torch.Tensor.__len__:
            return _length
        if function is float and type(args[0]) is fake_tensor.FakeTensor:
            return _float
        return item_test(function, args[0])

    def __torch_function__(
        self, function: Any, types: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        with self.noting_failure():
            return self._call(function, args, kwargs or {})

    @contextlib.contextmanager
    def noting_failure(self) -> Iterator[None]:
        try:
            yield
        except _StopRecomputationError:  # A checkpoint has all that its backward pass needs.
            raise
        except Exception as error:
            self.note_failure(error, user_frame())
            raise

    def note_failure(self, error: Exception, frame: FrameType | None = None) -> None:
        lines = [(frame, frame.f_lineno)] if frame else traceback.walk_tb(error.__traceback__)
        self.failure = self.failure or _describe(error) + last_users_line(lines, torch)

    def _refuse_data(self) -> NoReturn:
        self.note_failure(error := Refusal(DEPENDS_ON_DATA), user_frame())
        raise error

    def _is_training(self, function: Any, args: Any, kwargs: dict[str, Any]) -> bool:
        """Whether this is a use of autograd's state that a training step's guards cover."""
        if self.leaves is None or not args:
            return False
        name, tensor = _name(function)[0], self._fakes.get(id(args[0]), args[0])
        if function is torch.Tensor.backward:
            return not kwargs["create_graph"] and kwargs["inputs"] is None
        if name == "grad_fn" or (name == "requires_grad_" and args[1:] == (False,)):
            return not tensor.requires_grad
        return name == "grad" and id(tensor) in self.leaves

    def _is_tracked_already(self, args: Any, kwargs: dict[str, Any]) -> bool:
        """For `requires_grad_`, which does nothing when it is turned on for a computed tensor."""
        turns_on = all(each is True for each in (*args[1:], *kwargs.values()))
        return turns_on and self._fake(args[0]).grad_fn is not None

    def _fake(self, value: Any) -> Any:
        if not isinstance(value, torch.Tensor) or isinstance(value, fake_tensor.FakeTensor):
            return value
        if id(value) not in self._fakes:
            raise Refusal("uses a tensor that was reached in a way that cannot be guarded")
        return self._fakes[id(value)]

    def with_fakes(self, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """Tensors within containers are left as they are, since the callee may change those."""
        return tuple(map(self._fake, args)), {k: self._fake(v) for k, v in kwargs.items()}

    def _call(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if _is_profiling(function):  # An optimizer marks its step, which hits then do not.
            with _disable_current_modes():
                return function(*args, **kwargs)
        if function is torch.Tensor.requires_grad_ and self._is_tracked_already(args, kwargs):
            return args[0]
        if not self._is_training(function, args, kwargs):
            _check(function, args, kwargs)
        if (result := call_for_each(function, args, kwargs, self._call)) is not NotImplemented:
            return result
        reals: dict[int, torch.Tensor] = {}

        def fake(value: Any) -> Any:
            if (converted := self._fake(value)) is not value:
                reals[id(converted)] = value
            return converted

        args = [_mapped(fake, value) for value in args]
        kwargs = {key: _mapped(fake, value) for key, value in kwargs.items()}
        if function is torch.Tensor.backward:
            require_no_python_node(args[0], unless_traced=True)
        result = self._python_value(function, args[0]) if len(args) == 1 else NotImplemented
        if result is NotImplemented:
            result = call_by_layers(function, args)
        if result is NotImplemented:
            result = call_with_tensors(function, args, kwargs, self._as_tensor)
        if result is NotImplemented:
            kwargs = {key: _mapped(pin, value) for key, value in kwargs.items()}
            result = function(*_mapped(pin, args), **kwargs)
        # `self.total += x` must store the real tensor back, not its fake.
        return reals.get(id(result), result)

    def _python_value(self, function: Any, x: Any) -> Any:
        assumptions = self._items.assumptions
        if function is torch.Tensor.tolist:
            is_fixed = assumptions.is_exact and not x.is_floating_point()
            if is_fixed or x.numel() > _MOST_ITEMS:
                return assumptions.value(x)
            with self:
                return fake_tensor.FakeTensor.tolist(x)
        if function is not torch.Tensor.__bool__ and function is not torch.Tensor.item:
            return NotImplemented
        if x.numel() != 1 or (x.constant is not None and not x.is_floating_point()):
            return NotImplemented
        if function is torch.Tensor.__bool__:
            return assumptions.truth(x) if x.constant is None else NotImplemented
        if not x.is_floating_point():
            if assumptions.is_exact or x.dtype not in _INTEGERS:
                return NotImplemented
            assumptions.has_symbols = True
        return item_of(self._items, x)
