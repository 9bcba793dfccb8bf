"""pyhook's own Python relies on the builtins, so nothing is compiled while one is replaced."""

from __future__ import annotations

import builtins
from types import BuiltinFunctionType

# Programs do replace these, and no decision of ours rests on them.
_FREE = {"abs", "breakpoint", "divmod", "input", "open", "pow", "print", "round"}
_LIVE = vars(builtins)
_GENUINE = {
    name: value
    for name, value in _LIVE.items()
    if name.islower() and name[0] != "_" and name not in _FREE
    if type(value) in (type, BuiltinFunctionType) and value.__name__ == name
}


def replaced_builtin() -> str | None:
    for name, value in _GENUINE.items():
        if _LIVE.get(name) is not value:
            return name
    return None
