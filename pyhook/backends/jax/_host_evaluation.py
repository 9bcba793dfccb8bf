"""Computes a recorded call's small operations with NumPy, where XLA would have to compile each.

Such an executable would run once or twice, since the whole call is about to be compiled.
"""

import collections
import contextlib
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax._src import array, config, core, pjit, sharding_impls
from jax._src.interpreters import pxla

from pyhook.backends.jax._jaxprs import is_jaxs_own, is_small
from pyhook.backends.jax._numpy_primitives import PRIMITIVES

_KNOWN_RELEASE = (0, 10)
_MOST_USES = 64  # of one operation in one call; by then a compile would have paid
_CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr"}  # with the parameter that holds the body
_DTYPES = frozenset(map(np.dtype, "?bhilBHILfd"))
_CHECKING_MODES = ["debug_nans", "debug_infs", "no_execution", "transfer_guard_host_to_device"]
_CHECKING_MODES += ["transfer_guard_device_to_host", "transfer_guard_device_to_device"]


def _ordinary(value: Any, aval: Any) -> Any:
    """XLA takes a subnormal number for zero, and not every operation passes a NaN on."""
    if value.dtype != aval.dtype or value.shape != aval.shape or value.dtype not in _DTYPES:
        raise NotImplementedError
    if value.dtype.kind == "f":
        is_normal = np.abs(value) >= np.finfo(value.dtype).tiny
        if not (is_normal | (value == 0)).all():
            raise NotImplementedError
    return value


def _evaluate(closed: Any, arguments: Sequence[Any]) -> list[Any]:
    """Raises where NumPy cannot stand in for XLA."""
    jaxpr = closed.jaxpr
    # XLA simplifies the program's own jitted function as a whole, which may change its result.
    if jaxpr.effects or not is_jaxs_own(jaxpr) or not is_small(jaxpr):
        raise NotImplementedError

    def converted(value: Any, variable: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic) and value.dtype != variable.aval.dtype:
            raise NotImplementedError
        return _ordinary(np.asarray(value, variable.aval.dtype), variable.aval)

    def read(atom: Any) -> Any:
        return converted(atom.val, atom) if isinstance(atom, core.Literal) else values[atom]

    given = zip([*jaxpr.constvars, *jaxpr.invars], [*closed.consts, *arguments], strict=True)
    values = {variable: converted(value, variable) for variable, value in given}
    for equation in jaxpr.eqns:
        name, operands = equation.primitive.name, list(map(read, equation.invars))
        if name in _CALLS:
            results = _evaluate(equation.params[_CALLS[name]], operands)
        else:
            params = {key: value for key, value in equation.params.items() if value is not None}
            results = [PRIMITIVES[name](*operands, **params)]
        for variable, result in zip(equation.outvars, results, strict=True):
            values[variable] = _ordinary(np.asarray(result), variable.aval)
    return list(map(read, jaxpr.outvars))


def _is_plain_call(params: dict[str, Any]) -> bool:
    shardings = [*params["in_shardings"], *params["out_shardings"]]
    return (
        all(each is sharding_impls.UNSPECIFIED for each in shardings)
        and not any([*params["in_layouts"], *params["out_layouts"], *params["donated_invars"]])
        and not params["compiler_options_kvs"]
        and params["ctx_mesh"].empty
        and all(getattr(config, mode).value in (None, False, "allow") for mode in _CHECKING_MODES)
    )


def _run_on_host(arguments: Sequence[Any], params: dict[str, Any]) -> list[Any]:
    closed, device = params["jaxpr"], pxla.get_default_device()
    sharding = jax.sharding.SingleDeviceSharding(device)
    arrays = [each for each in (*closed.consts, *arguments) if isinstance(each, array.ArrayImpl)]
    is_local = device.platform == "cpu" and all(each.sharding == sharding for each in arrays)
    if not is_local or not _is_plain_call(params):
        raise NotImplementedError
    with np.errstate(all="raise"):
        results = _evaluate(closed, arguments)
    is_committed = any(each.committed for each in arrays)
    # Each is copied, since a result may be a view of an operand.
    return [
        pxla.batched_device_put(aval, sharding, [result.copy()], [device], is_committed)
        for aval, result in zip(closed.out_avals, results, strict=True)
    ]


class HostEvaluation:
    """While it is active, its thread's operations run on the host where they can."""

    def __init__(self) -> None:
        self._uses: collections.Counter[Any] = collections.Counter()
        self.count = 0
        """How many operations have run on the host."""

    def run(self, arguments: Sequence[Any], params: dict[str, Any]) -> list[Any] | None:
        """None leaves the operation to XLA, which also raises any error in its own words."""
        self._uses[params["jaxpr"]] += 1
        if self._uses[params["jaxpr"]] > _MOST_USES:
            return None
        try:
            results = _run_on_host(arguments, params)
        except Exception:
            return None
        self.count += 1
        return results

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        outer, _thread.evaluation = _thread.evaluation, self
        _replacement.count_user(1)
        try:
            yield
        finally:
            _replacement.count_user(-1)
            _thread.evaluation = outer
            self._uses.clear()


class _Thread(threading.local):
    evaluation: HostEvaluation | None = None


class _Unfinished:
    """A profile that is still being taken, which has JAX forget the call.

    JAX would otherwise take its slow path for good, for an operation that left no executable.
    """

    def is_enabled(self) -> bool:
        return True

    def is_fdo_consumed(self) -> bool:
        return False


class _Replacement:
    """Stands in for the function that JAX calls on an operation that has no executable yet."""

    def __init__(self) -> None:
        self._original: Any = getattr(pjit, "_pjit_call_impl_python", None)
        self._lock = threading.RLock()
        self._users = 0

    def count_user(self, change: int) -> None:
        with self._lock:
            self._users += change
            if jax.__version_info__[:2] == _KNOWN_RELEASE:
                pjit._pjit_call_impl_python = self._call if self._users else self._original

    def _call(self, *arguments: Any, **params: Any) -> Any:
        evaluation = _thread.evaluation
        results = None if evaluation is None else evaluation.run(arguments, params)
        if results is None:
            return self._original(*arguments, **params)
        return results, None, _Unfinished(), []


_thread = _Thread()
_replacement = _Replacement()
