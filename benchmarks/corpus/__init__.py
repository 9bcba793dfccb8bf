"""Slow pure-Python functions from PyPI, run unchanged from where pip puts them.

They were chosen, and sized to 20 to 200 ms a call, before any was tried with pyhook. Each third one
in alphabetical order was then set aside. Each definition imports its own package, so that a process
loads only what it measures.
"""

from collections.abc import Callable
from types import FunctionType, ModuleType

from programs.workload import Workload

from . import set_aside, tuning


def _definitions(module: ModuleType) -> dict[str, Callable[[], Workload]]:
    return {
        name: value
        for name, value in vars(module).items()
        if isinstance(value, FunctionType) and value.__module__ == module.__name__
    }


TUNING, SET_ASIDE = _definitions(tuning), _definitions(set_aside)


def workload(name: str) -> Workload:
    return (TUNING | SET_ASIDE)[name]()
