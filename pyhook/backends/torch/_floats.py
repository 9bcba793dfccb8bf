"""Hands a float that varies to tensor operations as a tensor with no dimensions."""

from collections.abc import Callable
from typing import Any

import torch

from pyhook.backends._tracing.floats import TracedFloat

# Each of these means the same with a number as with such a tensor.
_ARITHMETIC = frozenset(
    {"add", "radd", "iadd", "sub", "rsub", "isub", "subtract", "mul", "rmul", "imul", "multiply"}
    | {"div", "rdiv", "idiv", "divide", "truediv", "rtruediv", "itruediv", "true_divide"}
)
_OTHER_ELEMENTWISE = frozenset(
    {"lt", "le", "gt", "ge", "eq", "ne", "pow", "ipow", "lerp", "where"}
    | {"clamp", "clip", "clamp_min", "clamp_max"}
)
_FILLS = frozenset({"fill", "masked_fill"})
_FACTORIES = frozenset({"full", "full_like", "new_full", "tensor", "as_tensor", "scalar_tensor"})
_SCALE_KEYWORDS = dict.fromkeys(("add", "sub", "subtract"), "alpha")
_SCALE_KEYWORDS |= dict.fromkeys(("addcmul", "addcdiv"), "value")


class TorchFloat(TracedFloat):
    __slots__ = ()

    @classmethod
    def __torch_function__(
        cls, function: Any, types: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        """Its presence makes torch's argument parser accept the stand-in."""
        raise TypeError("a traced float was used outside its trace")

    def takes_operand(self, other: object) -> bool:
        return isinstance(other, torch.Tensor)


def call_with_tensors(
    function: Callable[..., Any],
    args: list[Any],
    kwargs: dict[str, Any],
    as_tensor: Callable[[TracedFloat], torch.Tensor],
) -> Any:
    """Call `function` with float64 tensors for its traced floats, or return NotImplemented."""
    name = getattr(function, "__name__", "").strip("_")
    operands = [*args, *kwargs.values()]
    traced = [operand for operand in operands if isinstance(operand, TracedFloat)]
    tensors = [operand for operand in operands if isinstance(operand, torch.Tensor)]
    if not traced or "out" in kwargs or any(tensor.is_complex() for tensor in tensors):
        return NotImplemented
    is_binary = name in _ARITHMETIC and len(args) == 2 and not kwargs and len(tensors) == 1
    takes_ints = is_binary and tensors[0].is_floating_point()
    if not (takes_ints or all(isinstance(number, float) for number in traced)):
        return NotImplemented

    def call(convert: Callable[[Any], Any]) -> Any:
        def operand(value: Any) -> Any:
            return convert(value) if isinstance(value, (int, float)) else value

        return function(*map(operand, args), **{k: operand(v) for k, v in kwargs.items()})

    keyword = _SCALE_KEYWORDS.get(name, "")
    if isinstance(kwargs.get(keyword), TracedFloat):
        if len(args) < 2 or len(traced) > 1 or not isinstance(args[1], torch.Tensor):
            return NotImplemented
        if {tensor.dtype for tensor in tensors} not in ({torch.float32}, {torch.float64}):
            return NotImplemented  # Scaling apart would round, or promote, differently.
        rest = {key: value for key, value in kwargs.items() if key != keyword}
        scaled = args[1] * as_tensor(kwargs[keyword]).to(args[1].dtype)
        return function(args[0], scaled, *args[2:], **rest)

    if name in _FACTORIES and len(traced) == 1:
        template = call(lambda value: 0.0 if value is traced[0] else value)
        if not template.is_floating_point() or template.requires_grad:
            return NotImplemented
        return torch.empty_like(template).fill_(as_tensor(traced[0]))

    values = tensors[1:] if name == "where" else tensors
    dtype = torch.result_type(values[0], 1.0) if values else torch.get_default_dtype()
    if is_binary:
        # Left in float64 where that promotes nothing, since half precision computes in float32.
        if tensors[0].is_floating_point() and tensors[0].dim() > 0:
            dtype = torch.float64
    elif not (name in _OTHER_ELEMENTWISE or (name in _FILLS and tensors[0].dtype == dtype)):
        return NotImplemented

    def as_operand(value: Any) -> torch.Tensor:
        if isinstance(value, TracedFloat):
            return as_tensor(value).to(dtype)
        return torch.scalar_tensor(value, dtype=dtype)

    return call(as_operand)
