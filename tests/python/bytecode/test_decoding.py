"""The recorder reads operands straight from a frame, so its stack depths must be exact."""

import asyncio.base_events
import contextlib
import dataclasses
import dis
import inspect
import traceback

import pytest

from pyhook._bytecode import decoding as bytecode
from pyhook._inference.record import operations, plans
from pyhook._inference.scan import summaries


def functions_in(code):
    if code.co_flags & inspect.CO_OPTIMIZED:
        yield code
    for nested in bytecode.nested_code(code):
        yield from functions_in(nested)


@pytest.mark.parametrize("module", [asyncio.base_events, contextlib, dataclasses, traceback])
def test_real_code_is_decoded_as_dis_does_and_its_operands_lie_on_its_stack(module):
    functions = list(functions_in(compile(inspect.getsource(module), module.__name__, "exec")))
    assert functions
    for code in functions:
        listed = {each.offset: each for each in dis.get_instructions(code)}
        for each in bytecode.instructions(code):
            if each.name in ("LOAD_GLOBAL", "LOAD_ATTR", "LOAD_DEREF", "FOR_ITER", "JUMP_FORWARD"):
                assert each.value == listed[each.offset].argval
        depths = bytecode.stack_depths(code).values()
        assert min(depths) == 0
        assert max(depths) <= code.co_stacksize
        base = len(bytecode.variable_names(code))
        for first, _, _, (handler, value, *_) in filter(None, plans.plan_of(code)):
            assert (first >= base) != (handler in (operations.load_cell, operations.store_cell))
            assert handler is not operations.unknown or value == "LOAD_BUILD_CLASS"
        doubt = summaries.summary_of(code).unguardable
        assert doubt is None or "class" in doubt[0]
