"""Traces the Python code that autograd calls: a custom `Function`, and a checkpoint's second run.

Neither is reached through `__torch_function__`, so the recorder puts these in their place.
"""

import contextlib
import functools
import inspect
import types
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import _get_current_function_mode_stack, _pop_mode_temporarily
from torch.utils import checkpoint

from pyhook.backends.torch._calls import CallInterceptor
from pyhook.backends.torch._draws import Drawn, Draws
from pyhook.backends.torch._gradients import is_python_node
from pyhook.compiler import Recorder, Refusal

_APPLY = torch.autograd.Function.apply.__func__
_CHECKPOINT = inspect.unwrap(checkpoint.checkpoint)


class Callbacks:
    def __init__(self, calls: CallInterceptor, draws: Draws) -> None:
        self._calls = calls
        self._draws = draws
        self.has_checkpoint = False

    def substitute(self, function: Any, args: tuple[Any, ...]) -> Callable[..., Any] | None:
        if (function.__func__ if type(function) is types.MethodType else function) is _APPLY:
            return functools.partial(self._apply, function)
        if function is _CHECKPOINT:
            return self._checkpoint
        return self._calls.substitute(function, args)

    def _call_back(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """The interceptor is off while it handles `backward()`, and so is the recorder."""
        if not torch._C._len_torch_dispatch_stack():
            raise Refusal("keeps a tensor whose graph backward() has not freed; detach it")
        is_on = self._calls in _get_current_function_mode_stack()
        with contextlib.nullcontext() if is_on else self._calls:
            Recorder.follow_callees()
            return function(*args, **kwargs)

    def _apply(self, apply: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Autograd would tie the graph of fakes to a real tensor that it was given."""
        with self._calls.noting_failure():
            args, kwargs = self._calls.with_fakes(args, kwargs)
        result = self._call_back(apply, *args, **kwargs)
        with torch._C.DisableTorchFunction():
            outputs = result if isinstance(result, tuple) else (result,)
            nodes = {x.grad_fn for x in outputs if isinstance(x, torch.Tensor)}
        for node in filter(is_python_node, nodes):
            for name in ("apply", "apply_boxed"):
                setattr(node, name, functools.partial(self._call_back, getattr(node, name)))
        return result

    def _checkpoint(self, function: Callable[..., Any], *args: Any, **options: Any) -> Any:
        with self._calls.noting_failure():
            self._require_traceable(options)
            args, _ = self._calls.with_fakes(args, {})
        self.has_checkpoint = True
        drawn: Drawn = []
        draws, repeats = self._draws, options.pop("preserve_rng_state", True)
        runs = iter([draws.keeping(drawn)])

        def run(*args: Any, **kwargs: Any) -> Any:
            again = draws.repeating(drawn) if repeats else contextlib.nullcontext()
            with next(runs, again):
                return self._call_back(function, *args, **kwargs)

        with _pop_mode_temporarily():
            return _CHECKPOINT(run, *args, preserve_rng_state=False, **options)

    def _require_traceable(self, options: dict[str, Any]) -> None:
        if options.get("use_reentrant") is not False or options.keys() & {"context_fn", "debug"}:
            raise Refusal("checkpoints without use_reentrant=False, or with a context or debugging")
        if torch.is_grad_enabled() and self._calls.leaves is None:
            raise Refusal("checkpoints, and leaves backward() to its caller")
