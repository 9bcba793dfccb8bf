"""From a function's bytecode to machine code that behaves as the interpreter does.

Numba reads the bytecode into its IR, and optimises and assembles the result. Its typing and
lowering are replaced, because they are where it differs from Python. Each operation here has a
native form for ordinary values, and leaves every other case to the interpreter.
"""

from __future__ import annotations

from pyhook.compiler import Refusal

from .._blueprint import Blueprint
from .._scope import Scope
from . import assemble, flow, helpers
from .program import Program

_MAX_PASSES = 64


def translate(scope: Scope) -> Blueprint:
    """Kinds are inferred by emitting the code again until a pass has widened none of them."""
    program = Program(scope, flow.emit_function)
    try:
        for _ in range(_MAX_PASSES):
            program.begin_pass()
            result = helpers.emit_entry(program)
            if program.settled and program.copies_loops:
                return program.blueprint(result, *assemble.assemble(program.module))
            program.copies_loops = program.settled
    finally:
        del program.scope  # the emitters are in cycles, which must not keep the call's arguments
    raise Refusal("the types of its variables do not settle")
