"""Paddle's own layers, which SOT puts in a graph whole instead of simulating them."""

from collections import OrderedDict
from types import CodeType, FunctionType, MethodType
from typing import Any

from paddle.nn.layer.rnn import RNNBase

from pyhook.backends.paddle._sot import skip_files, static_utils


def shallow_copy(layer: Any) -> Any:
    """A copy that shares the weights.

    Tracing a layer leaves a `forward` in its `__dict__`, and puts it in caches that never let go.
    """
    copy = object.__new__(type(layer))
    state = vars(copy)
    state.update(vars(layer))
    state["_original_funcs"] = OrderedDict()
    state["_sub_layers"] = OrderedDict(
        (name, None if sublayer is None else shallow_copy(sublayer))
        for name, sublayer in layer._sub_layers.items()
    )
    for name, value in state.items():
        if isinstance(value, MethodType) and value.__self__ is layer:
            state[name] = MethodType(value.__func__, copy)
    return copy


def user_part(layer: Any) -> str | None:
    """The user's code within a layer, if there is any. What such code reads would go unguarded."""
    for part in layer.sublayers(include_self=True):
        name = type(part).__name__
        if part._forward_pre_hooks or part._forward_post_hooks:
            return f"a hook on {name}"
        forward = getattr(part.forward, "__func__", part.forward)
        is_known = is_library_code(forward) or _declared_static(type(part))
        if not is_known or "forward" in vars(part):
            return f"{name}.forward"
        for attribute, value in vars(part).items():
            if isinstance(value, FunctionType) and not is_library_code(value):
                return f"{name}.{attribute}"
    return None


def missing_data(layer: Any) -> str | None:
    """Why a layer cannot be put in a graph, if one of its tensors has no data."""
    name = type(layer).__name__
    if not all(map(_has_data, layer.parameters())):
        return f"a weight of {name} has no data"
    for part in layer.sublayers(include_self=True):
        if not all(map(_has_data, part.buffers(include_sublayers=False))):
            if isinstance(part, RNNBase):  # Its buffer for dropout is always empty.
                return f"{type(part).__name__} is a recurrent layer, which SOT cannot compile"
            return f"a buffer of {name} has no data"
    return None


def _has_data(tensor: Any) -> bool:
    return bool(tensor._is_dense_tensor_hold_allocation() or tensor.is_dist())


def is_library_code(function: object) -> bool:
    """Whether this is a Python function in a file that SOT never starts a translation from."""
    return isinstance(function, FunctionType) and is_library_file(function.__code__.co_filename)


def starts_translation(code: CodeType) -> bool:
    """Whether SOT's own hook would offer frames of this code."""
    return code in skip_files.no_skip_code or not is_library_file(code.co_filename)


def hidden_from_sot(code: CodeType) -> CodeType:
    """Paddle's own hook, if it is on, translates any frame that has no exception handlers."""
    covers_nothing = bytes([0x80, 0, 0, 0])
    return code.replace(co_exceptiontable=code.co_exceptiontable or covers_nothing)


def is_library_file(filename: str) -> bool:
    return filename.startswith("<frozen ") or bool(skip_files.skip_file_name_re.match(filename))


def _declared_static(layer_class: type) -> bool:
    options = static_utils.TransformOptions
    return not options.check_fn_need_transform(layer_class, options.ToStaticMode.SOT)
