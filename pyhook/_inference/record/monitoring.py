"""Runs a function while the core shows each frame and chosen instructions to two callbacks.

On 3.11 the core installs a trace function itself. Later versions need a sys.monitoring tool, which
all threads that are recording share.
"""

import contextlib
import os
import sys
import threading
from types import CodeType
from typing import Any

from pyhook import _core

_monitoring: Any = getattr(sys, "monitoring", None)
_TOOL_IDS = (4, 3, 5)  # The lower ones are kept for debuggers, coverage and profilers.


class _Tool:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.users = 0
        self.id: int | None = None
        self.codes: dict[int, CodeType] = {}

    def __enter__(self) -> None:
        with self.lock:
            self.users += 1
            if self.id is not None:
                return
            self.id = next((n for n in _TOOL_IDS if _monitoring.get_tool(n) is None), None)
            if self.id is None:
                return
            events = _monitoring.events
            _monitoring.use_tool_id(self.id, "pyhook")
            for event in (events.PY_START, events.PY_RESUME, events.PY_THROW):
                _monitoring.register_callback(self.id, event, _core.frame_entered)
            _monitoring.register_callback(self.id, events.INSTRUCTION, _core.instruction_reached)
            _monitoring.set_events(self.id, events.PY_START | events.PY_RESUME | events.PY_THROW)

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.users -= 1
            if self.users or self.id is None:
                return
            tool, self.id = self.id, None
            _monitoring.set_events(tool, 0)
            while self.codes:
                _monitoring.set_local_events(tool, self.codes.popitem()[1], 0)
            _monitoring.free_tool_id(tool)

    def after_fork(self) -> None:
        self.lock = threading.RLock()


_tool = _Tool()
os.register_at_fork(after_in_child=_tool.after_fork)
events_on = contextlib.nullcontext() if _monitoring is None else _tool


def show_instructions(code: CodeType) -> None:
    if _tool.id is not None and id(code) not in _tool.codes:
        _monitoring.set_local_events(_tool.id, code, _monitoring.events.INSTRUCTION)
        _tool.codes[id(code)] = code
