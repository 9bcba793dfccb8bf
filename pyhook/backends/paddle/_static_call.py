"""The Python that `to_static` runs around each call, with its repeated work done once."""

import inspect
from collections.abc import Callable
from types import NoneType
from typing import Any

import paddle

from pyhook.backends.paddle._sot import program_translator, translate, utils

_SCALARS = frozenset({bool, int, str, NoneType})
_Tensor = paddle.Tensor
_MOST_SPECS = 256
_HAS_PINNED_MEMORY = paddle.is_compiled_with_cuda()


class StaticCall:
    """What stays the same between the calls of one `StaticFunction`."""

    def __init__(self, static: Any) -> None:
        self._spec = static._function_spec
        self._count = len(self._spec._arg_names)
        self._input_specs: dict[object, object] = {}
        self._last: tuple[object, object] = None, None
        reports = utils.ENV_SOT_COLLECT_INFO.get() or utils.envs.ENV_ENABLE_SOT_STEP_PROFILER.get()
        has_code = hasattr(static._dygraph_function, "__code__")
        self.is_unusual = bool(reports or static.is_property or not has_code)
        """Whether its calls need Paddle's own wrapper."""
        options = {name: static._kwargs.get(name) for name in ("build_strategy", "backend")}
        self.callbacks = [
            _sots_callback(static._dygraph_function, training=training, **options)
            for training in (False, True)
        ]

    def arguments(
        self, static: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Any, ...]:
        """Moves named arguments into place, and notes their specs for `paddle.jit.save`."""
        if kwargs or len(args) != self._count:
            args, _ = self._spec.unified_args_and_kwargs(args, kwargs)
        if _HAS_PINNED_MEMORY and not program_translator.use_specialized_device():
            program_translator.cuda_pinned_tensors_move_to_excepted_place(args)
        signature = None if kwargs else _signature(args)
        # Hashing a dtype is slow, and most calls are like the last.
        last_signature, specs = self._last
        if signature is None or signature != last_signature:
            specs = self._specs(signature, args, kwargs)
        static.last_call_input_spec = specs
        return args

    def _specs(
        self, signature: list[object] | None, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> object:
        if signature is None or self._spec._input_spec is not None:
            return self._spec.args_to_input_spec(args, kwargs)[0]
        specs = self._input_specs.get(key := tuple(signature))
        if specs is None:
            if len(self._input_specs) >= _MOST_SPECS:
                self._input_specs.clear()
            specs = self._input_specs[key] = self._spec.args_to_input_spec(args, kwargs)[0]
        self._last = signature, specs
        return specs


def _signature(args: tuple[Any, ...]) -> list[object] | None:
    """All that the specs of these arguments depend on. None if that is not known."""
    key: list[object] = []
    for value in args:
        cls = type(value)
        if cls is _Tensor:
            key += (cls, value.dtype, value.stop_gradient, *value.shape)
        elif cls in _SCALARS:
            key += (cls, value)
        elif cls is float:
            key += (cls, value.hex())
        else:
            return None
    return key


def _sots_callback(function: Callable[..., Any], **options: object) -> Any:
    wrapper = translate.symbolic_translate(function, **options)
    return inspect.getclosurevars(wrapper).nonlocals["callback"]
