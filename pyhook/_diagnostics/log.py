"""The `pyhook` logger. `logging` is slow to import, so it is imported only when needed."""

from __future__ import annotations

import _thread
import functools
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, cast

from pyhook._process.environment import OFF, ON, setting

if TYPE_CHECKING:
    import logging

SILENT, DEBUG, INFO, WARNING = 0, 10, 20, 30
_LEVELS = {"debug": DEBUG, "info": INFO, "warning": WARNING, "error": 40, "critical": 50}
_LEVELS |= {"warn": WARNING} | dict.fromkeys(ON, INFO)

F = TypeVar("F", bound=Callable[..., None])

# A handler may itself call a function that misses.
_threads_logging: set[int] = set()


@functools.cache
def _logger() -> logging.Logger:
    import logging

    return logging.getLogger("pyhook")


def is_enabled(level: int) -> bool:
    if level == SILENT or (level < WARNING and "logging" not in sys.modules):
        return False
    return _logger().isEnabledFor(level)


def write(level: int, message: str, where: tuple[str, int] | None = None) -> None:
    """`where` becomes the record's `pathname` and `lineno`."""
    thread = _thread.get_ident()
    if thread in _threads_logging or not is_enabled(level):
        return
    try:
        _threads_logging.add(thread)
        logger = _logger()
        file, line = where or (__file__, 0)
        logger.handle(logger.makeRecord(logger.name, level, file, line, message, (), None))
    finally:
        _threads_logging.discard(thread)


def never_raises(function: F) -> F:
    """Logs and swallows an exception, because a failure to report must not stop the program."""

    @functools.wraps(function)
    def report(*args: Any, **kwargs: Any) -> None:
        try:
            function(*args, **kwargs)
        except Exception as error:
            try:
                write(DEBUG, f"pyhook could not report an event: {type(error).__name__}")
            except Exception:
                return

    return cast(F, report)


def configure_from_environment() -> None:
    level = setting("PYHOOK_LOG", (*_LEVELS, *OFF), "debug, info, warning or error")
    if level in OFF:
        return
    import logging

    def is_not_printed_already(record: logging.LogRecord) -> bool:
        return not any(
            getattr(each, "stream", None) is sys.stderr and each.level <= record.levelno
            for each in (logging.root.handlers if _logger().propagate else ())
        )

    handler = logging.StreamHandler()
    handler.addFilter(is_not_printed_already)
    _logger().addHandler(handler)
    _logger().setLevel(_LEVELS[level])
