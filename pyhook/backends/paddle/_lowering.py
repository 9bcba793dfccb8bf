"""Watches one of Paddle's layers or functions run, to make its C++ calls directly next time.

That leaves out its Python, whose checks and branches depend only on what the guards fix. A step
that is seen to do anything else, such as reading a tensor's data, stays as it is.
"""

import functools
import itertools
import sys
from collections.abc import Callable
from types import FrameType, NoneType
from typing import Any

import numpy as np
import paddle
from paddle.framework import core

from pyhook.backends.paddle import _interception
from pyhook.backends.paddle._layers import hidden_from_sot, is_library_file
from pyhook.backends.paddle._sources import Sources
from pyhook.backends.paddle._steps import Step, Symbol, slice_parts, symbols

_SCALARS = (bool, int, float, complex, str, NoneType, type(...), np.number, np.bool_, np.dtype)
_CONSTANTS = (*_SCALARS, core.DataType, core.VarDesc.VarType, core.Place, core.CPUPlace)
_FIXED = {"dtype", "ndim", "place", "stop_gradient", "type", "element_size", "is_dense", "is_dist"}
_FIXED |= {"is_sparse", "is_sparse_coo", "is_sparse_csr", "is_selected_rows"}
_SIZES = {"shape", "strides", "is_contiguous", "_is_initialized"}
_PURE_BUILTINS = {"abs", "all", "any", "callable", "divmod", "getattr", "hasattr", "isinstance"}
_PURE_BUILTINS |= {"issubclass", "iter", "len", "max", "min", "next", "round", "sorted", "sum"}
_PURE_BUILTINS |= {"locals", "pow", "repr"}
_CORE_QUERIES = ("is_", "_is_", "_has_grad", "cudnn_version")
_PURE_MODULES = ("math", "_abc", "_operator", "_warnings")  # As in a static graph, it warns once.
_PURE_RECEIVERS = (list, tuple, dict, set, frozenset, str, int, float)
_OWN_FILES = (__file__, _interception.__file__)

_serial = itertools.count()


def _random_seed() -> object:
    return paddle.static.default_main_program().random_seed


_random_seed.__code__ = hidden_from_sot(_random_seed.__code__)  # A hit calls it under any hook.


def _is_pure(builtin: Any) -> bool:
    module, name = builtin.__module__, builtin.__name__
    if module == core.is_compiled_with_cuda.__module__:
        return bool(name.startswith(_CORE_QUERIES))
    if module == "builtins":
        return name in _PURE_BUILTINS
    return module in _PURE_MODULES or isinstance(builtin.__self__, _PURE_RECEIVERS)


class Lowering:
    """Stands in for the callee of one step, in one run."""

    def __init__(
        self, step: Step, weights: list[Any], sources: Sources, *, sizes_vary: bool
    ) -> None:
        """`weights` are the tensors that the step's layer holds."""
        self._step = step
        self._sources = sources
        self.codes: set[int] = set()
        """The ids of Paddle's code objects that it ran."""
        self._sizes_vary = sizes_vary
        self._weights = {id(weight) for weight in weights}
        # Each tensor is kept beside its operand, so that no other gets its id.
        self._known: dict[int, tuple[Any, Any]] = {id(each): (each, each) for each in weights}
        self._steps: list[Step] = []
        self._is_busy = False
        self.is_complete = True
        """Whether the C++ calls are all that the step did."""
        self.settings: dict[object, tuple[Callable[[], object], object]] = {}
        """How to read each global setting that it read, and the value."""

    @property
    def steps(self) -> list[Step]:
        return self._steps if self.is_complete else [self._step]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        step = self._step
        assert step.callee is not None
        for operand, value in symbols([step.args, step.kwargs], [args, kwargs]):
            # Two names for one tensor may stand for two tensors in the next run.
            known, _ = self._known.setdefault(id(value), (operand, value))
            is_tensor = type(known) is Symbol and isinstance(value, paddle.Tensor)
            self.is_complete &= is_tensor and known.name == operand.name
        self._sources.note_callee(step.callee)
        _interception.observe(self)
        sys.setprofile(self._on_event)
        try:
            result = step.callee(*args, **kwargs)
        finally:
            sys.setprofile(None)
            _interception.observe(None)
        for output, value in symbols(step.outputs, result):
            self._steps.append(Step(None, [self._operand(value)], {}, output))
        self._known.clear()
        return result

    def operate(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if self._is_busy:
            return function(*args, **kwargs)
        self._is_busy = True
        try:
            operands = self._operand(args), self._operand(kwargs)
            result = function(*args, **kwargs)
            self._steps.append(Step(function, *operands, self._outputs(result)))
        except BaseException:
            self.is_complete = False  # Paddle's Python may catch it, and go another way.
            raise
        finally:
            self._is_busy = False
        return result

    def access(self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        was_busy, self._is_busy = self._is_busy, True
        if not was_busy:
            is_sized = not self._sizes_vary or id(args[0]) in self._weights
            is_fixed = name in _FIXED or (name in _SIZES and is_sized)
            self.is_complete &= is_fixed and id(args[0]) in self._known
        try:
            return function(*args, **kwargs)
        finally:
            self._is_busy = was_busy

    def read_setting(self, read: Callable[[], object]) -> object:
        key = read.args if isinstance(read, functools.partial) else read
        return self.settings.setdefault(key, (read, read()))[1]

    def _on_event(self, frame: FrameType, event: str, argument: Any) -> None:
        code = frame.f_code
        if self._is_busy or code.co_filename in _OWN_FILES:
            return
        if event in ("call", "return") and self._sources.note(frame, argument):
            self.codes.add(id(code))
        if event == "c_call":
            self.is_complete &= _is_pure(argument)
        elif event == "call":
            # Python's and NumPy's generators, and the setters of a mode, make no such event.
            is_hidden = "random" in code.co_names or code.co_name == "__enter__"
            is_ours = frame.f_globals.get("__package__") == __package__
            self.is_complete &= is_ours or (is_library_file(code.co_filename) and not is_hidden)
            if "random_seed" in code.co_names:
                self.read_setting(_random_seed)

    def _operand(self, value: Any) -> Any:
        if id(value) in self._known:
            return self._known[id(value)][0]
        if type(value) in (list, core.Size):
            return [self._operand(item) for item in value]
        if type(value) is tuple:
            return tuple(self._operand(item) for item in value)
        if type(value) is dict:
            return {key: self._operand(item) for key, item in value.items()}
        if type(value) is slice:
            return slice(*self._operand(slice_parts(value)))
        self.is_complete &= isinstance(value, _CONSTANTS)
        return value

    def _outputs(self, result: Any) -> Any:
        if type(result) in (list, tuple):
            return [self._outputs(item) for item in result]
        if not isinstance(result, paddle.Tensor):
            self.is_complete &= result is None
            return None
        # An operation may give back its operand at some sizes, and a new tensor at others.
        symbol = Symbol(f"lowered_{next(_serial)}")
        self.is_complete &= not (self._sizes_vary and id(result) in self._known)
        self._known.setdefault(id(result), (symbol, result))
        return symbol
