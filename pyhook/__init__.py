"""Run compiled code in place of a Python function, safely and at nearly no cost per call."""

try:
    from pyhook import _core
except ImportError:  # in the checkout's root, the sources hide the installed package
    __path__ = __import__("pkgutil").extend_path(__path__, __name__)
    from pyhook import _core

from pyhook import guards
from pyhook._accelerate import accelerate
from pyhook._core import Fallback, GuardMismatch
from pyhook._enabling import disable, enable
from pyhook._entry import SKIP, Entry
from pyhook._errors import CannotGuard, CompileError
from pyhook._frame import Frame, Recording, infer
from pyhook._headers import get_include
from pyhook._observe import explain, trace
from pyhook._stats import reset, stats

__all__ = [
    "SKIP",
    "CannotGuard",
    "CompileError",
    "Entry",
    "Fallback",
    "Frame",
    "GuardMismatch",
    "Recording",
    "accelerate",
    "disable",
    "enable",
    "explain",
    "get_include",
    "guards",
    "infer",
    "reset",
    "stats",
    "trace",
]

# A subinterpreter may get a copy of the extension without its start-up check.
_core.require_main_interpreter()
