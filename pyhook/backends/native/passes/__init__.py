"""Passes over the SSA form. They read no live object."""

from __future__ import annotations

from collections.abc import Container
from typing import Any

from ..ir.graph import Function
from ..ir.verifier import verify
from . import (
    dead_code,
    float_checks,
    hoist,
    lazy_arrays,
    polls,
    ranges,
    recurrences,
    simplify,
    stretches,
    twins,
    unroll,
)


def optimise(function: Function, failed: Container[tuple[Any, str]]) -> None:
    flow = simplify.run(function)
    if flow.loops:
        hoist.run(flow, failed)
        twins.run(flow)
        flow = simplify.run(function)
        ranges.run(flow, failed)
        flow = simplify.run(function)
    float_checks.merge(flow)
    lazy_arrays.run(flow)
    stretches.run(flow)
    polls.run(flow, unroll.run(flow))
    recurrences.run(flow)
    dead_code.run(function)
    verify(function)
