"""Checks that a jaxpr does nothing but compute, and makes the jitted function that runs it."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy
from jax._src import core
from jax._src.interpreters import partial_eval

from pyhook.backends.jax._inputs import is_tracer
from pyhook.backends.jax._jaxprs import equations, is_jaxs_own
from pyhook.backends.jax._modes import SettingsCheck
from pyhook.backends.jax._trace import TracedCall
from pyhook.compiler import Refusal

# JAX traces these rules when it first differentiates or batches, long after the recording ended.
_LATE_RULES = ("jvp_jaxpr_fun", "fwd_jaxpr_thunk", "bwd", "rule", "transpose_jaxpr_thunk")


@dataclasses.dataclass(frozen=True)
class Kernel:
    call: Callable[..., Any]  # a function that gives the only output, or a tuple of them
    step_by_step: Callable[..., Any] | None  # the same, one operation at a time
    inputs: dict[str, Any]  # the parameters by name, with their values in this call
    checks_settings: bool


def _has_late_rule_of_the_program(equation: Any) -> bool:
    rules = (equation.params[name] for name in _LATE_RULES if name in equation.params)
    return not all(map(is_jaxs_own, rules))


def _check_purity(trace: TracedCall) -> None:
    jaxpr = trace.closed.jaxpr
    if jaxpr.effects:
        raise Refusal(f"has a side effect in JAX: {min(type(e).__name__ for e in jaxpr.effects)}")
    is_transformed = any(is_tracer(read.value) for read in trace.arrays)
    for equation in equations(jaxpr):
        if "callback" in equation.params:
            raise Refusal("calls back into Python from compiled code")
        if any(equation.params.get("donated_invars", ())):
            raise Refusal("donates an array, which deletes it")
        if is_transformed and _has_late_rule_of_the_program(equation):
            raise Refusal("is being transformed, and has a custom rule whose reads are not guarded")


def _limit_conversions(trace: TracedCall) -> None:
    """Python's numbers raise where they do not fit an integer type; XLA's wrap around."""
    names = dict(zip(trace.closed.jaxpr.invars, trace.examples, strict=True))
    for equation in trace.closed.jaxpr.eqns:
        dtype, operand = equation.params.get("new_dtype"), next(iter(equation.invars), None)
        if type(operand) is not core.Var or not isinstance(dtype, numpy.dtype):
            continue
        number = trace.arithmetic.handed_over.get(names.get(operand, ""))
        if number is None or dtype.kind not in "biu":
            continue
        limits = numpy.iinfo(dtype) if dtype.kind != "b" and type(number.value) is int else None
        if limits is not None and limits.min <= number.value <= limits.max:
            trace.arithmetic.require(f"{limits.min} <= {number.name} <= {limits.max}")
        else:
            raise Refusal(f"converts a number that varies to {dtype}")


def _lift_constants(trace: TracedCall) -> tuple[Any, dict[str, Any], list[Any]]:
    """The jaxpr with the held arrays as parameters, so that compiled code keeps none alive."""
    jaxpr = trace.closed.jaxpr
    reads = {id(read.value): read for read in trace.arrays if not read.is_numpy}
    parameters = dict(zip(jaxpr.invars, trace.examples.items(), strict=True))
    constants = {}
    for variable, value in zip(jaxpr.constvars, trace.closed.consts, strict=True):
        read = reads.get(id(value))
        if read is not None and read.is_held:
            parameters[variable] = read.name, value
        elif read is not None or is_tracer(value):
            raise Refusal("reaches an array that changes by a way that is not guarded")
        else:  # JAX may refer to a NumPy array's memory, which the program can write to later
            constants[variable] = value.copy() if type(value) is numpy.ndarray else value
    lifted = jaxpr.replace(
        constvars=[],
        invars=[*constants, *parameters],
        debug_info=jaxpr.debug_info.with_unknown_names(),
    )
    # Every size must be an input's, so nothing is left out of a program with symbolic ones.
    keep = [True] * len(constants) + [bool(trace.sizes)] * len(parameters)
    lifted, used = partial_eval.dce_jaxpr(lifted, [True] * len(lifted.outvars), instantiate=keep)
    kept = zip(parameters.values(), used[len(constants) :], strict=True)
    return lifted, dict(named for named, is_used in kept if is_used), list(constants.values())


def make_kernel(trace: TracedCall, name: str, settings_check: SettingsCheck) -> Kernel:
    _check_purity(trace)
    _limit_conversions(trace)
    jaxpr, inputs, constants = _lift_constants(trace)

    def evaluate(*values: Any) -> Any:
        outputs = core.eval_jaxpr(jaxpr, [], *constants, *values)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    function: Callable[..., Any] = evaluate
    traced = list(equations(trace.closed.jaxpr))
    if trace.sizes:
        trace.sizes.check(variable for equation in traced for variable in equation.outvars)
        function = trace.sizes.export(evaluate, inputs)
    primitives = {equation.primitive.name for equation in traced}
    checks_settings = bool(trace.outputs) and settings_check.covers(primitives)
    if checks_settings:
        function = settings_check.around(function)
    function.__name__ = function.__qualname__ = name  # XLA's profiles and logs show this name.
    return Kernel(jax.jit(function), None if trace.sizes else evaluate, inputs, checks_settings)
