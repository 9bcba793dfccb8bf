"""Guards for real values: tensors, plain data and Paddle's own layers."""

from collections.abc import Hashable, Sequence
from itertools import takewhile
from types import BuiltinFunctionType, FunctionType, MethodType, MethodWrapperType

import paddle

from pyhook import guards as g
from pyhook.backends.paddle._paths import CONTAINERS, Paths
from pyhook.backends.paddle._untracked import is_fixed
from pyhook.compiler import Place

# What every layer keeps for saving, naming and static graphs. No forward pass depends on it.
_BOOKKEEPING = frozenset(
    """_customized_attrs _forward_post_hooks_always_called _forward_post_hooks_with_kwargs_flag
    _forward_pre_hooks_with_kwargs_flag _built _full_name _helper _loaddict_holder _op_recorder
    _non_persistable_buffer_names_set _original_funcs _state_dict_hooks""".split()  # noqa: SIM905
)
_PROTOCOLS = ("__new__", "__init__", "__bool__", "__len__", "__eq__", "__getattr__", "__setattr__")
_IMMUTABLE_TYPE = 1 << 8


def require_tensor(
    paths: Paths, place: Place, dims: Sequence[int | None] | None = None, smallest: int = 0
) -> None:
    """`dims` has None for each size that may vary, down to `smallest`."""
    tensor = place.value
    if not place.first_time(("tensor", None if dims is None else tuple(dims))):
        return
    paths.tensors.append(place)
    if isinstance(tensor, paddle.Tensor) and not tensor._is_dense_tensor_hold_allocation():
        # First, so that the reason for a miss is the data that has arrived.
        paths.require(g.IsNotDenseTensorHoldAllocationMatchGuard(), place)
    if dims is None or None not in dims:
        paths.require(g.TensorMatchGuard(tensor), place)
    else:
        paths.require(g.TensorMatchGuard(tensor, dims=dims), place)
        paths.require(g.ShapeMatchGuard(dims, smallest), place)


def require_value(paths: Paths, place: Place) -> None:
    """For a value that was folded into the translation, with all that it contains."""
    value = place.value
    if isinstance(value, paddle.nn.Layer):
        require_layer(paths, place)
    elif isinstance(value, paddle.Tensor):
        require_tensor(paths, paths.pin(place))
    elif isinstance(value, CONTAINERS) and not is_fixed(value):
        paths.require_structure(place)
        if place.first_time("contents"):
            for key in value if isinstance(value, dict) else range(len(value)):
                require_value(paths, paths.item(place, key))
    else:
        require_same(paths, place)


def require_same(paths: Paths, place: Place) -> None:
    """For a value itself, whatever its attributes hold."""
    value = place.value
    # Identity does not cover the contents of a set, say, that was pinned for an `is`.
    is_covered = place.pinned and (place.path[-1].kind == "object" or isinstance(value, Hashable))
    if is_covered or not place.first_time("value"):
        return
    if isinstance(value, MethodType):
        require_same(paths, paths.function_in(place))
    elif isinstance(value, BuiltinFunctionType | MethodWrapperType) and _is_bound(value):
        # Each read makes a new one.
        require_same(paths, paths.read(place, "__name__"))
        if isinstance(value.__self__, type):
            paths.read(place, "__self__")
    elif isinstance(value, FunctionType | paddle.dtype):
        paths.pin(place)
    else:
        paths.require(g.ValueMatchGuard(value), place)


def require_layer(paths: Paths, place: Place) -> None:
    """For a layer that SOT puts in the graph whole: it reads any setting, and holds the weights."""
    if not place.first_time("layer"):
        return
    for name in ("__call__", "forward"):
        method = paths.function_in(paths.read(place, name))
        if isinstance(method.value, FunctionType):
            paths.read(method, "__code__")
    for cls in takewhile(lambda cls: cls is not paddle.nn.Layer, type(place.value).__mro__):
        for name, member in vars(cls).items():
            if isinstance(member, FunctionType) and not name.startswith("__"):
                paths.step(place, "attribute", name)  # The layer's own would hide the method.
    for name in vars(place.value):
        if name in ("_parameters", "_buffers"):
            # These are read by name. An OrderedDict's order would have to be checked on each hit.
            weights = paths.step(place, "attribute", name)
            paths.require(g.LengthMatchGuard(len(weights.value)), weights)
            for key in weights.value:
                require_value(paths, paths.item(weights, key))
        elif name not in _BOOKKEEPING:
            require_value(paths, paths.step(place, "attribute", name))


def require_protocols(paths: Paths, cls: type) -> None:
    """A class's special methods. SOT looks these up itself, and guards none that is missing."""
    if cls.__flags__ & _IMMUTABLE_TYPE or str(vars(cls).get("__module__")).startswith("paddle."):
        return
    owner = paths.constant(cls)
    if owner.first_time("protocols"):
        defined = (
            name
            for base in cls.__mro__
            for name, value in vars(base).items()
            if name.startswith("__") and isinstance(value, FunctionType)
        )
        for name in dict.fromkeys((*_PROTOCOLS, *defined)):
            paths.pin(paths.step(owner, "class attribute", name))


def _is_bound(value: BuiltinFunctionType | MethodWrapperType) -> bool:
    owner = value.__self__
    return isinstance(owner, type) or hasattr(type(owner), value.__name__)
