"""The offsets and enumerators that compiled code shares with C++. See src/native/abi.cpp."""

import types

from pyhook import _core as runtime

__all__ = ["ABI", "runtime"]

ABI = types.SimpleNamespace(**runtime.abi_constants())
