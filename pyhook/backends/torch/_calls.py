"""Intercepts the calls that traced code makes into torch.

The user's objects keep their real tensors: each is exchanged for its fake as it enters torch.
So a trace changes nothing that another thread, or a guard, could see.
"""

import sys
import traceback
from collections.abc import Callable
from types import FrameType
from typing import Any

import torch
from torch._subclasses import fake_tensor
from torch.overrides import TorchFunctionMode

from pyhook.backends._tracing.floats import TracedFloat, pin
from pyhook.backends._tracing.lines import is_users, last_users_line
from pyhook.backends.torch._floats import call_with_tensors
from pyhook.compiler import Refusal

# What these read or change is neither in the graph nor guarded.
_UNTRACEABLE = {
    name: reason
    for reason, names in {
        "depends on tensor data": "tolist numpy __array__ __dlpack__ __repr__ __format__",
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
        return "control flow or a Python value depends on tensor data"
    if isinstance(error, fake_tensor.DynamicOutputShapeException):
        return f"the shape of {error.func.overloadpacket.__name__}'s result depends on tensor data"
    first_line = str(error).partition("\n")[0]
    return f"cannot be traced: {type(error).__name__}: {first_line}"


def _check(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> None:
    name = getattr(function, "__name__", "")
    if name in ("__get__", "__set__", "__delete__"):
        attribute = getattr(function.__self__, "__name__", "")  # type: ignore[attr-defined]
        if name != "__get__":
            raise Refusal(f"sets a tensor's {attribute}")
        name = attribute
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


class CallInterceptor(TorchFunctionMode):  # type: ignore[misc]
    def __init__(
        self, fakes: dict[int, torch.Tensor], as_tensor: Callable[[TracedFloat], torch.Tensor]
    ) -> None:
        super().__init__()
        self._fakes = fakes
        self._as_tensor = as_tensor
        self.failure: str | None = None
        """The first error, kept since the traced code may catch it and take another branch."""
        self.length_globals: list[dict[str, Any]] = []
        """The globals of the code that took `len` of a dimension that varies."""

    def __torch_function__(
        self, function: Any, types: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        try:
            return self._call(function, args, kwargs or {})
        except Exception as error:
            self.note_failure(error, user_frame())
            raise

    def note_failure(self, error: Exception, frame: FrameType | None = None) -> None:
        lines = [(frame, frame.f_lineno)] if frame else traceback.walk_tb(error.__traceback__)
        self.failure = self.failure or _describe(error) + last_users_line(lines, torch)

    def _call(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        _check(function, args, kwargs)
        reals: dict[int, torch.Tensor] = {}

        def fake(value: Any) -> Any:
            if not isinstance(value, torch.Tensor) or isinstance(value, fake_tensor.FakeTensor):
                return value
            if id(value) not in self._fakes:
                raise Refusal("uses a tensor that was reached in a way that cannot be guarded")
            reals[id(self._fakes[id(value)])] = value
            return self._fakes[id(value)]

        args = [_mapped(fake, value) for value in args]
        kwargs = {key: _mapped(fake, value) for key, value in kwargs.items()}
        if function is torch.Tensor.__len__ and args[0].dim():
            self._note_length(args[0].shape[0])
        result = call_with_tensors(function, args, kwargs, self._as_tensor)
        if result is NotImplemented:
            kwargs = {key: _mapped(pin, value) for key, value in kwargs.items()}
            result = function(*_mapped(pin, args), **kwargs)
        # `self.total += x` must store the real tensor back, not its fake.
        return reals.get(id(result), result)

    def _note_length(self, size: object) -> None:
        frame = user_frame()
        if isinstance(size, torch.SymInt) and frame is not None:
            self.length_globals.append(frame.f_globals)
