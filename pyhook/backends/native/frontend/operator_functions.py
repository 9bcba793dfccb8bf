"""The functions of `operator`, written so that they can be compiled in."""

from __future__ import annotations

import operator
from typing import Any

from .stubs import hide_functions

STAND_INS: dict[Any, Any] = {
    operator.add: lambda a, b: a + b,
    operator.sub: lambda a, b: a - b,
    operator.mul: lambda a, b: a * b,
    operator.truediv: lambda a, b: a / b,
    operator.floordiv: lambda a, b: a // b,
    operator.mod: lambda a, b: a % b,
    operator.matmul: lambda a, b: a @ b,
    operator.and_: lambda a, b: a & b,
    operator.or_: lambda a, b: a | b,
    operator.xor: lambda a, b: a ^ b,
    operator.lt: lambda a, b: a < b,
    operator.le: lambda a, b: a <= b,
    operator.eq: lambda a, b: a == b,
    operator.ne: lambda a, b: a != b,
    operator.gt: lambda a, b: a > b,
    operator.ge: lambda a, b: a >= b,
    operator.getitem: lambda a, b: a[b],
    operator.contains: lambda a, b: b in a,
}
UNARY_STAND_INS: dict[Any, Any] = {
    operator.neg: lambda a: -a,
    operator.invert: lambda a: ~a,
    operator.not_: lambda a: not a,
}

hide_functions(globals(), *STAND_INS.values(), *UNARY_STAND_INS.values())
