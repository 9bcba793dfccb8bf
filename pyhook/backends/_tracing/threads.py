"""Whether another thread could meet a stand-in that a trace puts in a global."""

import sys
import sysconfig
import threading
import traceback
from types import FrameType

_LIBRARIES = (*map(sysconfig.get_path, ("stdlib", "purelib", "platlib")), "<frozen ")


def is_alone() -> bool:
    frames, current = sys._current_frames(), threading.current_thread()
    return all(
        thread is current or _runs_no_user_code(thread, frames.get(thread.ident or 0))
        for thread in threading.enumerate()
    )


def _runs_no_user_code(thread: threading.Thread, top: FrameType | None) -> bool:
    """An idle worker of a thread pool, such as Inductor's, or a library's own daemon."""
    if top is None:
        return False
    module = top.f_globals.get("__name__")
    if module == "concurrent.futures.thread" and top.f_code.co_name == "_worker":
        return True
    stack = traceback.walk_stack(top)
    return thread.daemon and all(f.f_code.co_filename.startswith(_LIBRARIES) for f, _ in stack)
