"""One trace file. Each line is one appending write, so threads and processes need no lock."""

from __future__ import annotations

import json
import linecache
import os
import stat
import sys
import time
from _thread import get_native_id
from collections.abc import Callable
from typing import Any

from pyhook._diagnostics.events import TRACE_FORMAT, TRACE_VERSION, Event
from pyhook._diagnostics.lines import LineNote
from pyhook._diagnostics.program import HotSpot, ProgramExplanation
from pyhook._text import Where, one_line

_MOST_SOURCES = 10_000
_MOST_DECORATOR_LINES = 8
_LONGEST_SOURCE = 300
_MOST_SPOTS, _MOST_LINES = 200, 400  # in a profile, and in one of its functions
CONTEXT = 4  # lines that are quoted before a marked one
_HEADER = {"format": TRACE_FORMAT, "version": TRACE_VERSION}

_encode = json.JSONEncoder(separators=(",", ":")).encode


def find_definition(first: Where, text_at: Callable[[Where], str]) -> Where:
    """The line with a function's `def`. Its code's first line is that of its first decorator."""
    file, start = first
    for line in range(start, start + _MOST_DECORATOR_LINES):
        text = text_at((file, line)).lstrip()
        if text.startswith(("def ", "async def ")):
            return file, line
        if not text or (line == start and not text.startswith("@")):
            break
    return first


def _line_fields(note: LineNote) -> dict[str, Any]:
    return note._replace(text=note.text.expandtabs(4)[:_LONGEST_SOURCE])._asdict()


class TraceFile:
    """An open trace file. Any of its methods may raise OSError."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._descriptor = -1
        self._sources: set[Where] = set()
        self.functions: set[tuple[str, str, int]] = set()  # that this process has compiled or hit
        self._profile: dict[object, dict[str, Any]] = {}  # as it was last written
        try:
            # Without O_NONBLOCK, a pipe that nobody reads would hang the program.
            flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK
            descriptor = os.open(path, flags, 0o666)
        except ValueError as error:  # The path has a null byte.
            raise OSError(str(error)) from None
        self._status = os.fstat(descriptor)
        self._descriptor = descriptor
        os.set_blocking(descriptor, True)

    def __del__(self, close: Any = os.close) -> None:
        """The file is closed only here, because now no thread can be writing to it."""
        if self._descriptor >= 0 and self._is_open():
            close(self._descriptor)

    def is_same(self, other: TraceFile) -> bool:
        return os.path.samestat(self._status, other._status)

    def begin(self) -> None:
        """Refuses a file that is not a trace, and ends a line that a crash left unfinished."""
        # Output that is redirected to a file has the program's own lines in it.
        is_output = self.path.startswith(("/dev/", "/proc/"))
        if stat.S_ISREG(self._status.st_mode) and self._status.st_size and not is_output:
            with open(self.path, "rb") as old:
                first, ours = old.read(100), _encode(_HEADER)[:-2].encode()
                if not ours.startswith(first[: len(ours)]):
                    raise OSError("it exists and is not a trace")
                old.seek(-1, os.SEEK_END)
                if old.read(1) != b"\n":
                    self._append(b"\n")
        self.announce()

    def announce(self) -> None:
        """Writes the line that says that this process has started."""
        self.functions, self._profile = set(), {}
        program = " ".join(sys.orig_argv[1:3])
        python = sys.version.partition(" ")[0]
        self._write("start", {"python": python, "program": one_line(program, 200)})

    def write(self, event: Event) -> None:
        fields: dict[str, Any] = {
            "thread": get_native_id(),
            "function": event.function,
            "file": event.file,
            "line": event.line,
            "kind": event.kind,
            "reason": event.reason,
            "count": event.times,
        }
        if event.event in ("compile", "hit") and len(self.functions) < _MOST_SOURCES:
            self.functions.add(event[:3])
        find_definition((event.file, event.line), self._quote)
        if event.caller is not None:
            fields["caller"] = event.caller
            self._quote(event.caller)
        if event.differences:
            fields["differences"] = [each._asdict() for each in event.differences]
            for where in filter(None, (each.where for each in event.differences)):
                self._quote(where)
        if event.entry is not None:
            fields["entry"] = event.entry
        if event.seconds:
            fields["seconds"] = round(event.seconds, 7)
        self._write(event.event, fields)

    def write_profile(self, program: ProgramExplanation) -> None:
        """Writes what has changed. Older readers take these lines for quotes of no file."""
        parts: dict[object, dict[str, Any]] = {}
        if program.seconds or program.compile_seconds:
            parts[None] = {"seconds": program.seconds, "compile_seconds": program.compile_seconds}
        for spot in program.spots[:_MOST_SPOTS]:
            parts[spot[:3]] = self._spot_fields(spot)
        for key, part in parts.items():
            if self._profile.get(key) != part:
                self._profile[key] = part
                self._write("source", {"file": "", "line": 0, "text": "", "profile": part})

    def _spot_fields(self, spot: HotSpot) -> dict[str, Any]:
        lines = sorted(sorted(spot.lines, key=lambda each: -each.weight)[:_MOST_LINES])
        for each in lines:
            if each.text:  # Otherwise the file may have changed since it was imported.
                for line in range(max(each.line - CONTEXT, 1), each.line):
                    self._quote((each.file, line))
        return spot._asdict() | {"lines": list(map(_line_fields, lines))}

    def _quote(self, where: Where) -> str:
        """Copies a source line into the trace, whose reader may lack the file. Gives it once."""
        if where in self._sources or len(self._sources) >= _MOST_SOURCES:
            return ""
        self._sources.add(where)
        file, line = where
        if file not in linecache.cache and not os.path.isfile(file):
            return ""
        try:
            text = linecache.getline(file, line).rstrip().expandtabs(4)[:_LONGEST_SOURCE]
        except (SyntaxError, ValueError):  # It cannot be decoded.
            return ""
        if text:
            self._write("source", {"file": file, "line": line, "text": text})
        return text

    def _write(self, name: str, fields: dict[str, Any]) -> None:
        first = _HEADER if name == "start" else {"version": TRACE_VERSION}
        record = {**first, "event": name, "time": round(time.time(), 6), "pid": os.getpid()}
        self._append(f"{_encode(record | fields)}\n".encode())

    def _append(self, data: bytes) -> None:
        if not self._is_open():
            raise OSError("the program has closed it")
        while data:  # A short write means a full disk, which the next write reports.
            data = data[os.write(self._descriptor, data) :]

    def _is_open(self, fstat: Any = os.fstat) -> bool:
        """A program that closes every descriptor may have opened its own file under this number."""
        try:
            now = fstat(self._descriptor)
        except OSError:
            return False
        return (now.st_dev, now.st_ino) == (self._status.st_dev, self._status.st_ino)
