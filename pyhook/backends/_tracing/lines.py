"""Finds the user's line among the frames of a library and of pyhook."""

import contextlib
import os
from collections.abc import Iterable
from types import FrameType, ModuleType

import pyhook


def is_users(frame: FrameType, library: ModuleType) -> bool:
    folders = (os.path.dirname(each.__file__ or "") + os.sep for each in (library, pyhook))
    return not frame.f_code.co_filename.startswith((*folders, contextlib.__file__))


def last_users_line(lines: Iterable[tuple[FrameType, int]], library: ModuleType) -> str:
    """Text such as " (model.py:12)" to end a message with. Empty if no frame is the user's."""
    for frame, line in reversed(list(lines)):
        if is_users(frame, library):
            return f" ({os.path.basename(frame.f_code.co_filename)}:{line})"
    return ""
