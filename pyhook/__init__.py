"""Run compiled code in place of a Python function, safely and at nearly no cost per call."""

try:
    from pyhook._core import Fallback, GuardMismatch
except ModuleNotFoundError:  # In the checkout's root, the sources hide the installed package.
    __path__ = __import__("pkgutil").extend_path(__path__, __name__)[1:]
    from pyhook._core import Fallback, GuardMismatch

from pyhook import _core, guards
from pyhook._diagnostics import settings as _settings
from pyhook._diagnostics.settings import trace
from pyhook._dispatch import old_pickles as _old_pickles  # noqa: F401
from pyhook._dispatch.decorator import accelerate
from pyhook._dispatch.entry import SKIP, Entry
from pyhook._dispatch.frame import Frame, Recording, infer
from pyhook._dispatch.hook import disable, enable
from pyhook._dispatch.notebook import load_ipython_extension, unload_ipython_extension  # noqa: F401
from pyhook._dispatch.stats import explain, reset, stats
from pyhook._errors import CannotGuard, CompileError
from pyhook._headers import get_include
from pyhook._process.background import wait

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
    "wait",
]

# A subinterpreter may get a copy of the extension without its start-up check.
_core.require_main_interpreter()
_settings.configure_from_environment()
