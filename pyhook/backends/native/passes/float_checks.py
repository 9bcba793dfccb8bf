"""Thins out the checks that a NumPy float is finite, without which NumPy would have warned."""

from __future__ import annotations

from ..ir.analysis import Flow, Loop
from ..ir.graph import DATA, Block, Op

_STICKY = {"fadd": 2, "fsub": 2, "fmul": 2, "fdiv": 1}  # how many operands pass on an inf or a NaN


def _subject(op: Op) -> Op | None:
    is_float_check = op.name == "check" and op.check is not None and op.check.reason == "float"
    return op.args[0].args[0] if is_float_check and op.args[0].name == "finite" else None


def _sources(op: Op) -> list[Op]:
    """The values whose infinity or NaN would show in this one."""
    is_power = op.name == "or_pow" and op.args[1].known > 0
    passes_on = is_power or op.name == "fneg" or (op.name, op.detail) == ("intrinsic", "fabs")
    operands = op.args[: 1 if passes_on else _STICKY.get(op.name, 0)]
    unchecked = [each for each in operands if each.name in ("fneg", "intrinsic")]
    return operands + [source for each in unchecked for source in _sources(each)]


def _not_nan(op: Op) -> Op | None:
    """The float that this check keeps NaNs out of."""
    test = op.args[0] if op.name == "check" else op
    is_one = test.name == "finite" or (test.name == "fcmp ord" and test.args[0] is test.args[1])
    return test.args[0] if is_one and test is not op else None


def _merge_nan_checks(block: Block) -> None:
    """A NaN from a container needs no check of its own if it spreads to a result that has one."""
    covered: set[Op] = set()
    kept, state = [], None
    for op in reversed(block.ops):
        if op.writes or op.state not in (None, state):
            covered, state = set(), op.state
        subject = _not_nan(op)
        if subject not in covered or op.check is None or op.check.reason != "NaN":
            kept.append(op)
        if subject is not None:
            covered.add(subject)
        elif op in covered and (op.name in _STICKY or op.name == "fneg"):
            covered.update(op.args)
        elif op in covered and (op.name == "or_pow" or op.detail in ("fabs", "sqrt")):
            covered.add(op.args[0])
    block.ops = kept[::-1]


def merge(flow: Flow) -> None:
    """A check on a result covers its operands, if it has the same exit."""
    for block in flow.blocks:
        covered, kept = set(), []
        for op in reversed(block.ops):
            subject = _subject(op)
            if subject is None or (subject, op.state) not in covered:
                kept.append(op)
            if subject is not None:
                covered |= {(each, op.state) for each in _sources(subject)}
        block.ops = kept[::-1]
        _merge_nan_checks(block)


def defer(loop: Loop) -> Op | None:
    """Leaves a loop's checks to the processor's flags, if that lets it be vectorised.

    Each float operation has to be NumPy's and sure to run, or the flags would say too much. Gives
    the first of the checks that it has removed.
    """
    ops = [op for block in loop.blocks for op in block.ops]
    checks = [op for op in ops if op.check is not None and op.check.reason != "poll"]
    branches = [each for each in loop.blocks if len(each.successors) > 1]
    if not checks or not all(map(_subject, checks)) or len(branches) > 1 or not loop.writes & DATA:
        return None
    for op in ops:
        is_float = op.name in _STICKY or op.name.startswith(
            ("fcmp", "fpt", "call", "intrinsic", "or_pow")
        )
        if (is_float and op.detail not in ("numpy", "fabs")) or op.name == "select":
            return None
        if op.name in _STICKY and any(each.name == "phi" for each in op.args):
            return None
    for block in loop.blocks:
        block.ops = [op for op in block.ops if op not in checks]
    return min(checks, key=lambda op: op.check.site[1] if op.check else 0)
