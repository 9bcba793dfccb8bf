"""What torch's functions read and do. Its Python code is followed like any other unless listed."""

from typing import Any

import torch

from pyhook import _core
from pyhook._inference import patterns, protocols
from pyhook._inference.record.recorder import Recorder
from pyhook._inference.rule import IGNORE, OPERATION, PURE, QUERY, Rule, RuleKind, RuleTable
from pyhook._inference.rules.rows import each, effect, methods
from pyhook._state import objects
from pyhook._state.effects import EffectKind


def _contents(tensor: torch.Tensor) -> Any:
    with torch._C.DisableTorchFunction():
        return tensor.detach().numpy()


_OPERATOR = Rule(RuleKind.OPERATION, patterns.NUMBER)  # It does not look into its own attributes.

# A trace sees each operator that goes through torch's dispatcher, and so answers for it.
_ATEN = " ".join(
    {
        name.removeprefix("aten::").partition(".")[0]
        for name in torch._C._dispatch_get_all_op_names()
        if name.startswith("aten::") and "_plan_cache" not in name
    }
)
_SPECIAL_METHODS = " ".join(protocols.ARITHMETIC | protocols.MEMBERSHIP | protocols.TEXT)
_METHODS = (
    " bfloat16 bool byte cdouble cfloat char cpu cuda double float half int long short type new"
    " new_tensor element_size ndimension nelement numpy tolist to_sparse_coo unique dim_order"
    " __array__ __array_wrap__ __setitem__ __idiv__"
)
_OPERATOR_WRAPPER = "_handle_torch_function_and_wrap_type_error_to_not_implemented"

_OPERATIONS = {
    **each(OPERATION, "torch", "Tensor FloatTensor DoubleTensor LongTensor IntTensor BoolTensor"),
    **each(OPERATION, "torch._C._VariableFunctionsClass", _ATEN + " tensor as_tensor asarray"),
    **each(OPERATION, "torch._C._VariableFunctionsClass", "from_numpy"),
    **methods(OPERATION, "torch._C", "_nn _linalg _fft _special", _ATEN),
    **methods(
        OPERATION, "torch", "_C.TensorBase _tensor.Tensor", f"{_ATEN} {_SPECIAL_METHODS}{_METHODS}"
    ),
    f"torch._tensor.{_OPERATOR_WRAPPER}.<locals>.wrapped": OPERATION,
    **each(OPERATION, "torch", "device.__enter__ device.__exit__ _C._nn._parse_to"),
    **each(OPERATION, "torch._C", "_group_tensors_by_device_and_dtype"),
    **methods(OPERATION, "torch._C", "DisableTorchFunctionSubclass", "__enter__ __exit__"),
    **each(OPERATION, "torch.nn.parameter", "Parameter.__repr__"),
    **each(_OPERATOR, "torch._ops", "OpOverload.__call__ OpOverloadPacket.__call__"),
}

# A call may set a mode and put it back, so asking again on a hit could give another answer. A back
# end that makes tensors opaque guards the modes on entry, and checks that they end as they began.
_MODE_FUNCTIONS = (
    "is_grad_enabled _set_grad_enabled is_inference_mode_enabled is_autocast_enabled "
    "set_autocast_enabled get_autocast_dtype set_autocast_dtype is_autocast_cache_enabled "
    "clear_autocast_cache set_autocast_cache_enabled autocast_increment_nesting "
    "autocast_decrement_nesting _is_any_autocast_enabled get_default_dtype get_num_threads "
    "_get_deterministic_algorithms _is_tracing _get_tracing_state _len_torch_function_stack "
    "_get_function_stack_at _len_torch_dispatch_stack _is_torch_function_mode_enabled "
    "_are_functorch_transforms_active _get_default_device"
)


def _within_trace(recorder: Recorder, function: object, *_: object) -> None:
    if recorder.opaque != "torch":
        name = objects.dotted_name(function)
        recorder.add_effect(EffectKind.CALL, name, "only the torch back end can guard")


def _hash(recorder: Recorder, function: object, args: tuple[object, ...], _: object) -> None:
    """An optimizer keeps its state by parameter. In a trace, only those stay the same objects."""
    place = recorder.tracked.get(id(args[0]))
    if recorder.opaque == "torch" and place is not None and type(args[0]) is torch.nn.Parameter:
        recorder.pin(place)
    else:
        name = objects.dotted_name(function)
        recorder.add_effect(EffectKind.CALL, name, "depends on a tensor's address")


def _set_eval_frame(recorder: Recorder, function: object, *_: object) -> None:
    """Optimizers turn torch.compile off and on again around their methods."""
    name = recorder.activation.code.co_qualname
    if name != "_maybe_set_eval_frame" and not name.startswith("DisableContext."):
        recorder.add_effect(EffectKind.CALL, objects.dotted_name(function), "starts torch.compile")


# Fake tensors and symbolic numbers are the tracer's own, and it guards what they conclude.
_TRACING = each(_within_trace, "torch", "SymInt SymFloat SymBool _subclasses fx.experimental")

_BOOKKEEPING = {
    **each(_within_trace, "torch", "overrides.handle_torch_function"),
    **each(IGNORE, "torch._C", "_disabled_torch_function_impl _log_api_usage_once"),
    **each(IGNORE, "torch._C", "_has_torch_function _has_torch_function_unary"),
    **each(IGNORE, "torch._C", "_has_torch_function_variadic"),
    "torch._C._dynamo.eval_frame.set_eval_frame": _set_eval_frame,
    # Once torch.compile has run, it notes each new module in a table that only it reads.
    **each(IGNORE, "torch._dynamo", "mutation_guard.GenerationTracker.tag"),
    # These run wherever such a module, or a fake tensor, happens to die.
    **each(IGNORE, "torch._dynamo.utils", "ExactWeakKeyDictionary.__setitem__.<locals>.<lambda>"),
    **each(IGNORE, "torch.utils.weak", "WeakIdKeyDictionary.__init__.<locals>.remove"),
}

_EFFECTS = {
    **each(effect("reads a file"), "torch._C._VariableFunctionsClass", "from_file"),
    **each(effect("prints"), "torch._C._VariableFunctionsClass", "_print"),
    "torch._tensor.Tensor.__hash__": _hash,
    **each(effect("runs Python code on each element"), "torch._C.TensorBase", "apply_ map_ map2_"),
    "torch.nn.parameter.UninitializedTensorMixin.materialize": effect("fills a lazy parameter"),
}


def _effect(recorder: Recorder, function: object, *_: object) -> None:
    reason = recorder.rule(function)[0].reason
    recorder.add_effect(EffectKind.CALL, objects.dotted_name(function), reason)


def _apply(recorder: Recorder, function: object, args: tuple[Any, ...], _: object) -> None:
    if recorder.opaque != "torch":
        _effect(recorder, function)
    for name in ("forward", "setup_context", "backward", "vjp", "boxed_grads_call"):
        recorder.consume(recorder.class_attribute(args[0], name), patterns.NOTHING)


def _checkpoint(recorder: Recorder, function: object, args: tuple[Any, ...], _: object) -> None:
    if recorder.opaque != "torch":
        _effect(recorder, function)
    recorder.read_opaque(args[0], patterns.CALLABLE)


_SAVING = Rule(RuleKind.IGNORE, calls_back=True)  # It keeps a checkpoint's own books.
_CALLING_BACK = {
    name: Rule(RuleKind.EFFECT, reason=reason, on_call=on_call, calls_back=True)
    for name, on_call, reason in (
        ("torch._tensor.Tensor.backward", _effect, "changes gradients"),
        ("torch.autograd.function.Function.apply", _apply, "has a backward pass written in Python"),
        ("torch.utils.checkpoint.checkpoint", _checkpoint, "runs a function again for backward()"),
    )
}

_METADATA = (
    "shape size dim ndim ndimension numel nelement stride dtype device layout requires_grad "
    "is_contiguous is_floating_point is_complex is_cuda is_cpu is_meta element_size itemsize "
    "nbytes __len__"
)
_HIDDEN_STATE = (
    "grad _grad grad_fn is_leaf retains_grad output_nr _base _version _cdata data_ptr storage "
    "untyped_storage storage_offset"
)

RULES = RuleTable(
    "torch",
    names={
        **_TRACING,
        **each(effect("uses a random generator's state"), "torch._C", "Generator"),
        **each(_within_trace, "torch._ops", "profiler"),
    },
    functions={
        **_OPERATIONS,
        **each(OPERATION, "torch._C", _MODE_FUNCTIONS),
        **_BOOKKEEPING,
        **_EFFECTS,
        **_CALLING_BACK,
        **methods(
            _SAVING,
            "torch.utils.checkpoint",
            "_checkpoint_hook _recomputation_hook",
            "__init__ __init__.<locals>.pack_hook __init__.<locals>.unpack_hook",
        ),
        **each(PURE, "torch", "device finfo iinfo dtype.to_real dtype.to_complex"),
        **methods(PURE, "torch", "Size", "numel __new__ __add__ __mul__ __getitem__ __reduce__"),
        **each(PURE, "torch._C", "_is_autocast_available _get_privateuse1_backend_name"),
        **each(PURE, "torch._C", "_accelerator_getAccelerator"),
        **each(QUERY, "torch._C", "_get_cudnn_enabled _get_mkldnn_enabled"),
    },
    # Symbolic numbers stand for sizes in a trace, and are as opaque as its tensors.
    tensor_types=(torch.Tensor, torch.SymInt, torch.SymFloat, torch.SymBool),
    value_types=(torch.dtype, torch.device, torch.layout, torch.memory_format, torch.Size),
    by_identity=(torch.nn.Module,),
    metadata=frozenset(_METADATA.split()),
    unguardable=frozenset(_HIDDEN_STATE.split()),
    traced=frozenset({"grad"}),
    modes=(_core.SETTINGS_READERS["torch"],),
    contents=_contents,
)
