"""Every internal of Paddle's SOT that this package uses, in one place."""

# ruff: noqa: F401
# mypy: implicit-reexport

from typing import Any

from paddle.jit.dy2static import program_translator
from paddle.jit.dy2static import utils as static_utils
from paddle.jit.sot import infer_meta, psdb, translate, utils
from paddle.jit.sot.opcode_translator import skip_files
from paddle.jit.sot.opcode_translator.executor import (
    executor_cache,
    function_graph,
    guard,
    opcode_executor,
    pycode_generator,
    variable_stack,
    variables,
    virtual_frame,
)
from paddle.jit.sot.opcode_translator.executor import tracker as trackers
from paddle.jit.sot.opcode_translator.executor.variables import basic
from paddle.jit.sot.opcode_translator.executor.variables import callable as callables
from paddle.jit.sot.opcode_translator.executor.variables import container as containers
from paddle.jit.sot.opcode_translator.executor.variables import iter as iterators
from paddle.jit.sot.symbolic import compile_cache, interpreter, statement_ir
from paddle.jit.sot.symbolic_shape import constraints
from paddle.jit.sot.symbolic_shape import operators as symbolic_operators
from paddle.jit.sot.utils import exceptions

# SOT's stand-in for a value during simulation. Its tracker says how a frame reaches that value.
Variable = Any
