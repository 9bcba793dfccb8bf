"""What JAX's functions read and do. None is followed, but the program's code that they call is."""

import gc
import types
from collections.abc import Iterable
from typing import Any

import jax
from jax._src.core import OpaqueTraceState
from jax._src.export.shape_poly import _DimExpr
from jax._src.tree_util import default_registry

from pyhook import _core
from pyhook._call import Arguments, Keywords
from pyhook._inference import protocols
from pyhook._inference.patterns import EVERYTHING, AccessPattern
from pyhook._inference.record.recorder import Recorder
from pyhook._inference.rule import IGNORE, PURE, QUERY, Rule, RuleKind, RuleTable
from pyhook._inference.rules.rows import each, effect
from pyhook._state import attributes, objects
from pyhook._state.effects import EffectKind
from pyhook._state.functions import Scope
from pyhook._state.objects import is_a
from pyhook._state.traits import parts_of
from pyhook.guards._lookups import class_lookup, own_attribute

# JAX takes any object with a shape and a dtype for a description of an array.
_OPERANDS = AccessPattern(protocols.ANY, names=frozenset({"shape", "dtype", "__jax_array__"}))
_CUSTOM_RULE = ("fun", "jvp", "fwd", "bwd", "nondiff_argnums", "symbolic_zeros", "optimize_remat")
_OWN = ("jax.", "jaxlib.")
_JITTED = type(jax.numpy.exp)
_STRUCTURE = jax.tree_util.PyTreeDef
_IMMUTABLE = (
    _STRUCTURE,
    jax.Device,
    jax.sharding.Mesh,
    jax.sharding.PartitionSpec,
    jax.sharding.Sharding,
    *(cls for cls in jax.sharding.Sharding.__subclasses__() if cls.__module__.startswith(_OWN)),
)
_PATH_KEYS = tuple(
    getattr(jax.tree_util, f"{kind}Key")
    for kind in ("Dict", "GetAttr", "Sequence", "FlattenedIndex")
)
_OF_VALUES = "__eq__ __ne__ __hash__ __repr__ __str__"
_CONTAINERS = (tuple, list, dict, set, frozenset)


def _is_of_jax(value: object) -> bool:
    named = value if type(value) is types.FunctionType else type(value)
    return objects.dotted_name(named).startswith(_OWN)


def _is_hashed_by_identity(value: object) -> bool:
    return class_lookup(type(value), "__hash__") is object.__dict__["__hash__"]


def _guard_wrapped(recorder: Recorder, wrapper: types.FunctionType) -> list[object]:
    """What `jax.grad(f)` and the like hold was made outside the call too."""
    place = recorder.tracked.get(id(wrapper))
    if place is None or not place.first_time("wrapped"):
        return []
    scope = Scope(recorder, wrapper, is_root=False)
    held = [scope.read_cell(recorder, index) for index in range(len(wrapper.__closure__ or ()))]
    used = [value for value in held if callable(value) or is_a(value, _CONTAINERS)]
    recorder.read_all_opaque(used, _OPERANDS)
    return used


def _guard_jitted(recorder: Recorder, jitted: object) -> list[object]:
    """Whenever JAX traces it anew, what it is bound to must be known as outside state."""
    wrapped = own_attribute(jitted, "_fun")
    if type(wrapped) is types.FunctionType and wrapped.__closure__ is None:
        return [wrapped]
    held = [attributes.read_own(recorder, jitted, "_fun")]
    recorder.read_all_opaque(held, _OPERANDS)
    return held


def _guard_insides(recorder: Recorder, values: Iterable[object]) -> None:
    """Guards what JAX reads beyond the items of containers and the special methods of objects."""
    pending, seen = list(values), set()
    while pending:
        value = pending.pop()
        traits = recorder.traits(type(value))
        if traits.is_value or traits.library or id(value) in seen:
            continue
        seen.add(id(value))
        if callable(value):  # JAX takes its result apart, which may be an outside pytree
            recorder.consume(value, EVERYTHING)
            recorder.consume(class_lookup(type(value), "__call__"), EVERYTHING)
        if type(value) is types.FunctionType:
            pending += _guard_wrapped(recorder, value) if _is_of_jax(value) else ()
        elif type(value) is _JITTED:
            pending += _guard_jitted(recorder, value)
        elif parts := parts_of(value, traits):
            pending += parts
        elif type(value) is OpaqueTraceState:
            attributes.read_own(recorder, value, "_trace_ref")
        elif traits.by_identity:
            continue
        elif type(value) in _CONTAINERS:
            pending += gc.get_referents(value)
        elif is_a(value, (jax.custom_jvp, jax.custom_vjp)):
            held = [attributes.read(recorder, value, name).value for name in _CUSTOM_RULE]
            recorder.read_all_opaque(held, _OPERANDS)
            pending += held
        elif _is_of_jax(value) and recorder.place_of(value) is None:
            continue  # What it holds was guarded when JAX was handed it.
        elif _is_of_jax(value) or default_registry.is_node(type(value)):
            recorder.read_opaque(value, EVERYTHING)
            pending += gc.get_referents(value)
        elif (place := recorder.place_of(value)) and _is_hashed_by_identity(value):
            recorder.pin(place)  # JAX may find a trace by it, and then nothing of it is read


def _operate(recorder: Recorder, function: Any, args: Arguments, kwargs: Keywords) -> None:
    if recorder.opaque != "jax":
        subject = f"{objects.dotted_name(function)}, whose arrays cannot be guarded"
        recorder.add_effect(EffectKind.CALL, subject)
        return
    operands = (*args, *kwargs.values())
    recorder.read_all_opaque(operands, _OPERANDS)
    _guard_insides(recorder, (function, *operands))


def _define_rule(recorder: Recorder, function: Any, args: Arguments, kwargs: Keywords) -> None:
    if recorder.place_of(args[0]) is not None:
        recorder.unguardable("changes a function's rule of differentiation", EffectKind.WRITE)
    _operate(recorder, function, args, kwargs)


def _is_at_least(size: Any, bound: Any) -> bool:
    """Whether that holds for every value of the symbolic sizes."""
    try:
        return bool(size >= bound)
    except jax.errors.InconclusiveDimensionOperation:
        return False


def _compare_size(recorder: Recorder, _: object, args: Arguments, __: Keywords) -> None:
    """JAX calls two sizes unequal whenever it cannot prove them equal."""
    size, other = args
    if type(other) not in (int, _DimExpr):
        is_settled = other is None
    else:
        is_settled = size == other or _is_at_least(size, other + 1) or _is_at_least(other, size + 1)
    if not is_settled:
        recorder.unguardable("compares a size that varies")


def _compute_size(recorder: Recorder, function: Any, args: Arguments, _: Keywords) -> None:
    """A symbolic size is always true, so the program must not get one that can be zero."""
    if all(type(each) in (int, _DimExpr) for each in args):
        result = function(*args)
        if type(result) is not int and not (type(result) is _DimExpr and _is_at_least(result, 1)):
            recorder.unguardable("computes a size that varies and may be zero")


def _methods(cls: type, names: str = "") -> list[object]:
    """The methods and getters of one of jaxlib's classes, which a table cannot list by name."""
    members = [vars(cls).get(name) for name in names.split() or vars(cls)]
    return list(filter(callable, (getattr(member, "fget", member) for member in members)))


_OPERATION = Rule(RuleKind.OPERATION, _OPERANDS, on_call=_operate)
_METADATA = "shape dtype ndim size weak_type itemsize nbytes __len__"
_ARRAYS = ("array.ArrayImpl", "core.Tracer", "random.prng.PRNGKeyArray")
_SIZE = "jax._src.export.shape_poly._DimExpr"
# These modules compute on arrays, or build and transform traces.
_COMPUTING = """
    ad_checkpoint ad_util api api_util array basearray checkify core cudnn custom_batching
    custom_derivatives dtypes export flatten_util image indexing interpreters lax layout linear_util
    literals mesh named_sharding nn numpy ops partition_spec pjit pmap prng random scipy shard_map
    sharding sharding_impls source_info_util stages third_party traceback_util tree tree_util util
    xla_bridge deprecations
"""
_PUBLIC = """
    core dtypes errors example_libraries experimental.jet experimental.ode experimental.sparse lax
    nn numpy scipy sharding tree_util
"""

_NAMES = {
    "jax": effect("is not known to be pure"),
    **each(_OPERATION, "jax._src", _COMPUTING),
    **each(_OPERATION, "jax", _PUBLIC),
    **{f"jax.{name}": _OPERATION for name, value in vars(jax).items() if isinstance(value, type)},
    "jaxlib._jax.PjitFunction.__call__": _OPERATION,
    "jaxlib._jax.ArrayMeta": IGNORE,
    # Linen numbers its modules only to tell them apart. One in a result fails the check of a trace.
    "flax.ids.UUIDManager.__call__": IGNORE,
    "ml_dtypes": PURE,  # jnp.finfo and jnp.iinfo
    **{f"jax._src.{cls}.{name}": IGNORE for cls in _ARRAYS for name in _METADATA.split()},
    **{
        f"jax._src.{cls}.{name}": effect("turns an array into text")
        for cls in _ARRAYS
        for name in ("__repr__", "__str__", "__format__")
    },
    **each(
        effect("needs the values in an array"),
        "jax._src.core.Tracer",
        "__bool__ __int__ __float__ __complex__ __index__ __array__ __dlpack__ tolist tobytes",
    ),
    **each(effect("calls back into Python"), "jax._src", "debugging debugger callback"),
    **each(effect("reads or writes a file"), "jax._src.numpy.lax_numpy", "load fromfile"),
    **each(
        effect("reads or changes the state of JAX"),
        "jax._src",
        "config profiler distributed monitoring compilation_cache api.clear_caches "
        "api.clear_backends api.live_arrays mesh.Mesh.__enter__ sharding_impls.set_mesh",
    ),
    **each(
        effect("registers a class"),
        "jax._src.tree_util",
        "register_pytree_node register_pytree_node_class register_pytree_with_keys "
        "register_pytree_with_keys_class register_dataclass register_static",
    ),
    "jax._src.random.prng.PRNGKeyArray.delete": effect("deletes an array"),
    **each(
        Rule(RuleKind.OPERATION, _OPERANDS, on_call=_define_rule),
        "jax._src.custom_derivatives",
        "custom_jvp.defjvp custom_jvp.defjvps custom_vjp.defvjp",
    ),
    # A back end guards the settings on entry, and checks that they end as they began.
    **each(IGNORE, "jax._src.config", "State.__call__ StateContextManager"),
    **{
        f"jax._src.config.{kind}_state.<locals>.<lambda>": QUERY
        for kind in ("bool", "enum", "optional_enum", "enum_class", "int", "float")
    },
    "jax._src.config.<lambda>": QUERY,
    **each(_compare_size, _SIZE, "__eq__ __ne__"),
    **each(_compute_size, _SIZE, "__add__ __radd__ __sub__ __rsub__ __mul__ __rmul__ __neg__"),
    **each(_compute_size, _SIZE, "__floordiv__ __rfloordiv__ __mod__ __rmod__"),
    **each(effect("needs a size that varies"), _SIZE, "__hash__ __str__ __repr__"),
    **each(effect("needs a size that varies"), _SIZE, "__divmod__ __rdivmod__"),
}

RULES = RuleTable(
    "jax",
    names=_NAMES,
    objects={
        jax.Array: _OPERATION,  # `vmap` copies a model's annotations, which name it.
        **dict.fromkeys(_methods(_STRUCTURE), _OPERATION),
        **{method: IGNORE for cls in _IMMUTABLE for method in _methods(cls, _OF_VALUES)},
        **dict.fromkeys(_methods(_STRUCTURE, "num_leaves num_nodes"), IGNORE),
        **{method: PURE for cls in _PATH_KEYS for method in _methods(cls, "key name idx")},
        **{method: IGNORE for cls in _PATH_KEYS for method in _methods(cls, _OF_VALUES)},
        **dict.fromkeys(_PATH_KEYS, PURE),
        **dict.fromkeys(_methods(jax.Device, "__getattr__ id platform device_kind"), IGNORE),
    },
    tensor_types=(jax.Array, jax.core.Tracer, _DimExpr),
    compares_ids=("flax.nnx.graphlib", "flax.nnx.extract"),
    sealed=(type(default_registry), OpaqueTraceState),
    by_identity=(
        type(default_registry),
        _JITTED,
        type(_STRUCTURE.unflatten),
        jax.numpy.ufunc,
        *_IMMUTABLE,
    ),
    metadata=frozenset(_METADATA.split()),
    modes=(_core.SETTINGS_READERS["jax"],),
)
