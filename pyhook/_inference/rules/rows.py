"""Helpers for writing the rows of a `RuleTable`."""

from collections.abc import Callable
from functools import partial

from pyhook._inference.patterns import AccessPattern
from pyhook._inference.rule import OnCall, Rows, Rule, RuleKind


def _of_kind(kind: RuleKind, access: AccessPattern, on_call: OnCall | None = None) -> Rule:
    return Rule(kind, access, on_call=on_call)


pure = partial(_of_kind, RuleKind.PURE)
stores = partial(_of_kind, RuleKind.STORES)
changes = partial(_of_kind, RuleKind.WRITES)


def effect(reason: str) -> Rule:
    """`reason` follows the callable's name, as in "calls time.time, which reads the clock"."""
    return Rule(RuleKind.EFFECT, reason=reason)


def passing(function: Callable[..., object], count: int | None = None) -> OnCall:
    """Calls `function` with the recorder and the call's positional arguments, up to `count`."""
    return lambda recorder, _, args, __: function(recorder, *args[:count])


def each(rule: Rule | OnCall, prefix: str, names: str) -> Rows:
    """Rows for the space-separated `names` under `prefix`."""
    return {f"{prefix}.{name}": rule for name in names.split()}


def methods(rule: Rule, module: str, classes: str, names: str) -> Rows:
    """Rows for these classes, and for the same methods of each."""
    rows = (f"{cls}.{name}" for cls in classes.split() for name in names.split())
    return each(rule, module, " ".join((classes, *rows)))


iterators = partial(methods, names="__iter__ __next__ __length_hint__")
