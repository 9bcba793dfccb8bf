"""Whether another thread could meet a stand-in that a trace puts in a global."""

from __future__ import annotations

import sys
import sysconfig
import threading
import traceback
from types import FrameType

_LIBRARIES = (*map(sysconfig.get_path, ("stdlib", "purelib", "platlib")), "<frozen ")


def is_alone() -> bool:
    frames, current = sys._current_frames(), threading.current_thread()
    return all(
        thread is current or _is_bystander(thread, frames.get(thread.ident or 0))
        for thread in threading.enumerate()
    )


def _is_bystander(thread: threading.Thread, top: FrameType | None) -> bool:
    """An idle worker of a pool, such as Inductor's, or a library's own daemon."""
    if top is None:
        return False
    if (top.f_globals.get("__name__"), top.f_code.co_name) == (
        "concurrent.futures.thread",
        "_worker",
    ):
        return True
    stack = traceback.walk_stack(top)
    return thread.daemon and all(f.f_code.co_filename.startswith(_LIBRARIES) for f, _ in stack)
