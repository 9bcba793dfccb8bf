"""The SSA form: what the passes leave in a loop, and what the verifier rejects."""

import numpy as np
import pytest

from pyhook.backends.native import entries, passes
from pyhook.backends.native.ir.analysis import Flow
from pyhook.backends.native.ir.printer import show
from pyhook.backends.native.ir.verifier import InvalidGraph, verify
from pyhook.backends.native.specialise.guesses import guess_of
from pyhook.backends.native.specialise.outside import Constants
from pyhook.backends.native.unit import Settings, Unit


def _blur(a, out):
    for i in range(1, len(a) - 1):
        out[i] = (a[i - 1] + a[i + 1]) / 2


def _graph(source=_blur):
    unit, guesses = Unit(source, Constants(), Settings()), [(guess_of(np.ones(3)),)] * 2
    (part,) = entries.at_start(unit.task(), unit.script, source, guesses)
    return part.function


def test_the_passes_leave_no_check_in_a_stencils_loop():
    function = _graph()
    assert "position" in show(function) and "index" in show(function)
    passes.optimise(function, set())
    (inner,) = (loop for loop in Flow(function).loops if loop.is_innermost)
    assert not [op.name for block in inner.blocks for op in block if op.check]


def test_variables_that_are_bound_together_share_a_tag():
    def together(a, b):
        for i in range(len(a)):
            x, y = a[i], b[i]
        return x + y

    def apart(a, b):
        for i in range(len(a)):
            x = a[i]
            if x > 0:
                y = b[i]
        return x + y

    counts = []
    for function in map(_graph, (together, apart)):
        passes.optimise(function, set())
        counts.append(sum(phi.type == "i64" for phi in Flow(function).loops[-1].header.phis))
    assert counts == [3, 4]  # with the counter and `i`


def test_the_verifier_rejects_a_use_before_its_value():
    function = _graph()
    verify(function)
    function.start.ops.reverse()
    with pytest.raises(InvalidGraph, match="uses a later value"):
        verify(function)


def test_a_tree_of_generic_helpers_is_not_inlined_without_end():
    namespace = {"h0": str}
    for k in range(1, 7):
        exec(f"def h{k}(x): return [h{k - 1}(x), h{k - 1}(-x), h{k - 1}(x + 1), str(x)]", namespace)
    top = namespace["h6"]
    unit = Unit(top, Constants(), Settings())
    (part,) = entries.at_start(unit.task(), unit.script, top, [(guess_of(1),)])
    assert sum(len(block.ops) for block in part.function.blocks()) < 6000
