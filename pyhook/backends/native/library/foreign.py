"""Calls of other libraries' own machine code."""

from __future__ import annotations

import functools
import sys

from ..ir.graph import Op
from ..specialise.builder import Builder


@functools.cache
def _holder(address: int) -> bytes:
    return address.to_bytes(8, sys.byteorder)


def function_at(b: Builder, address: int) -> Op:
    """It is read from an object, since code that held an address could not be kept on disk."""
    return b.load("ptr", b.object(_holder(address)), "bytes.items")
