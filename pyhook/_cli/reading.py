"""Reads a trace a line at a time, and validates every field."""

import json
from collections.abc import Iterator
from typing import IO, Any, NamedTuple, get_args

from pyhook._cli import CommandError
from pyhook._diagnostics.events import TRACE_FORMAT, TRACE_VERSION, EventName
from pyhook._diagnostics.lines import KINDS, LineNote
from pyhook._diagnostics.program import HotSpot
from pyhook._text import Where

LONGEST_LINE = 1 << 20  # characters
_MOST_LINES_NAMED = 5
_LARGEST = 1 << 63
_LATEST = 1e11  # seconds, which is the year 5138
_EVENTS = set(get_args(EventName))


class Record(NamedTuple):
    """One line. A "start" has its program, and a "source" its text, in `reason`."""

    event: str
    time: float
    pid: int
    reason: str
    file: str = ""
    line: int = 0
    function: str = ""
    thread: int = 0
    kind: str = ""
    times: int = 1
    seconds: float = 0.0
    caller: Where | None = None
    expression: str = ""  # of the first difference
    read_at: Where | None = None  # where that expression was read
    # These two are parts of a profile, which a "source" carries.
    sampled: tuple[float, float] | None = None  # seconds in all, and those spent compiling
    spot: HotSpot | None = None


class Reader:
    def __init__(self, path: str) -> None:
        self._path = path
        self._damaged: list[int] = []
        self._damaged_count = 0
        self._cut_line = 0

    def __iter__(self) -> Iterator[Record]:
        try:
            with open(self._path, encoding="utf-8-sig", errors="surrogateescape") as file:
                yield from self._records(file)
        except OSError as error:
            raise CommandError(f"cannot read {self._path!r}: {error.strerror or error}") from None

    def warnings(self) -> list[str]:
        """What was skipped, once the trace has been read."""
        found = []
        if self._damaged_count:
            more = self._damaged_count - len(self._damaged)
            lines = ", ".join(map(str, self._damaged)) + f" and {more:,} more" * (more > 0)
            noun = "line" if self._damaged_count == 1 else "lines"
            found.append(f"skipped the damaged {noun} {lines}")
        if self._cut_line:
            found.append(f"the last line ({self._cut_line}) is cut short, and was skipped")
        return [f"pyhook: {self._path!r}: {text}" for text in found]

    def _records(self, file: IO[str]) -> Iterator[Record]:
        number, has_begun, readable = 0, False, 0
        while line := file.readline(LONGEST_LINE):
            number += 1
            try:
                record = self._parse(line)
            except (ValueError, LookupError, TypeError, RecursionError):
                if line.isspace():
                    continue
                if not has_begun and not line.startswith(f'{{"format":"{TRACE_FORMAT}"'):
                    problem = f"line {number} is not one of its events, as JSON in UTF-8"
                    raise CommandError(f"{self._path!r} is not a pyhook trace: {problem}") from None
                self._skip(number, line, file)
                record = None
            has_begun = True
            if record is not None:
                readable += 1
                yield record
        if self._damaged_count and not readable:
            raise CommandError(f"{self._path!r} is damaged: none of its lines can be read")
        if not has_begun:
            raise CommandError(f"{self._path!r} is not a pyhook trace: it is empty")

    def _skip(self, number: int, line: str, file: IO[str]) -> None:
        while len(line) == LONGEST_LINE and not line.endswith("\n"):
            line = file.readline(LONGEST_LINE)
        if not line.endswith("\n"):
            self._cut_line = number
            return
        self._damaged_count += 1
        if len(self._damaged) < _MOST_LINES_NAMED:
            self._damaged.append(number)

    def _parse(self, line: str) -> Record:
        """Raises for a damaged line. `_records` lists the exceptions, and shows none of them."""
        fields = json.loads(line)
        version = _integer(fields["version"])
        if version > TRACE_VERSION and (fields.get("format") == TRACE_FORMAT or "event" in fields):
            raise CommandError(
                f"{self._path!r} is a trace of version {version}, and this pyhook reads version "
                f"{TRACE_VERSION}; upgrade pyhook to read it"
            )
        event, time, pid = fields["event"], _seconds(fields["time"]), _integer(fields["pid"])
        if version != TRACE_VERSION:
            raise ValueError
        if event == "start" and fields["format"] == TRACE_FORMAT:
            return Record(event, time, pid, _text(fields["program"]))
        file, number = _text(fields["file"]), _integer(fields["line"])
        if event == "source":
            record = Record(event, time, pid, _text(fields["text"]), file, number)
            return _with_profile(record, fields["profile"]) if "profile" in fields else record
        if event not in _EVENTS:
            raise ValueError
        first = differences[0] if (differences := fields.get("differences")) else None
        return Record(
            event,
            time,
            pid,
            _text(fields["reason"]),
            file,
            number,
            _text(fields["function"]),
            _integer(fields["thread"]),
            _text(fields["kind"]),
            _integer(fields["count"]),
            _seconds(fields.get("seconds", 0.0)),
            _where(fields.get("caller")),
            "" if first is None else _text(first["expression"]),
            None if first is None else _where(first["where"]),
        )


def _with_profile(record: Record, part: Any) -> Record:
    seconds = _seconds(part["seconds"])
    if "function" not in part:
        return record._replace(sampled=(seconds, _seconds(part["compile_seconds"])))
    name = _text(part["function"]), _text(part["file"]), _integer(part["line"])
    native = min(_seconds(part["native_seconds"]), seconds)
    lines = tuple(_line(each) for each in part["lines"] if each["kind"] in KINDS)
    return record._replace(spot=HotSpot(*name, seconds, native, _text(part["state"]), lines))


def _line(fields: Any) -> LineNote:
    if not 0 <= fields["weight"] < _LARGEST:
        raise ValueError
    where = _text(fields["file"]), _integer(fields["line"]), _text(fields["function"])
    words = (_text(fields[name]) for name in ("reason", "advice", "text"))
    return LineNote(*where, fields["kind"], fields["weight"], *words)


def _text(value: object) -> str:
    if type(value) is not str:
        raise ValueError
    return value


def _integer(value: object) -> int:
    if type(value) is not int or not 0 <= value < _LARGEST:
        raise ValueError
    return value


def _seconds(value: Any) -> float:
    if type(value) is bool or not 0 <= value < _LATEST:
        raise ValueError
    return float(value)


def _where(value: Any) -> Where | None:
    return None if value is None else (_text(value[0]), _integer(value[1]))
