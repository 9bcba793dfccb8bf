"""The offsets and enumerators that compiled code shares with C++. See src/native/abi.cpp."""

import types

from pyhook import _core

ABI = types.SimpleNamespace(**_core.abi_constants())
