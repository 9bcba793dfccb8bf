"""Passes over the SSA form. They read no live object."""

from __future__ import annotations

from collections.abc import Callable, Container
from typing import Any

from ..ir.analysis import Flow
from ..ir.graph import Function
from ..ir.verifier import verify
from . import (
    dead_code,
    float_checks,
    hoist,
    lazy_arrays,
    parallel,
    polls,
    ranges,
    recurrences,
    simplify,
    stretches,
    twins,
    unroll,
)


def optimise(
    function: Function,
    failed: Container[tuple[Any, str]],
    add_site: Callable[[Any, Function], int] | None = None,
) -> None:
    """With `add_site`, loops may run in parallel. It gives each one its word in the table."""
    flow = simplify.run(function)
    if flow.loops:
        hoist.run(flow, failed)
        twins.run(flow)
        flow = simplify.run(function)
        ranges.run(flow, failed)
        flow = simplify.run(function)
    float_checks.merge(flow)
    lazy_arrays.run(flow)
    loops = parallel.find(function, flow) if add_site else []
    stretches.run(flow)
    for each in loops:
        assert add_site is not None
        _finish(each.function, simplify.run(each.function))
        each.run_ahead(add_site(each.site, each.function))
    _finish(function, flow)


def _finish(function: Function, flow: Flow) -> None:
    polls.run(flow, unroll.run(flow))
    recurrences.run(flow)
    dead_code.run(function)
    verify(function)
