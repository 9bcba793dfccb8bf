"""A trace in Chrome's Trace Event format, which Perfetto opens."""

import json
from collections.abc import Iterable, Iterator
from typing import IO, Any

from pyhook._cli.reading import Record
from pyhook._text import one_line, place, title

_MOST_COUNTERS = 20_000


def converting(records: Iterable[Record], file: IO[str]) -> Iterator[Record]:
    """Passes the records on, and writes each to `file` on the way."""
    file.write('{"displayTimeUnit":"ms","traceEvents":[')
    hits: dict[tuple[int, str], int] = {}
    separator = "\n"
    for record in records:
        if (event := _converted(record, hits)) is not None:
            file.write(separator + json.dumps(event))
            separator = ",\n"
        yield record
    file.write("\n]}\n")


def _converted(record: Record, hits: dict[tuple[int, str], int]) -> dict[str, Any] | None:
    if record.event == "source":
        return None
    reason, pid = one_line(record.reason), record.pid
    if record.event == "start":
        return {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": f"python {reason}"}}
    function = title(record.function, record.file, record.line)
    end = round(record.time * 1e6)
    common = {"cat": record.event, "ts": end, "pid": pid, "tid": record.thread}
    if record.event == "hit":
        key = pid, function
        if key not in hits and len(hits) >= _MOST_COUNTERS:
            key = pid, "other functions"
        hits[key] = hits.get(key, 0) + record.times
        return {"ph": "C", "name": key[1], **common, "args": {"hits": hits[key]}}
    details = {"kind": one_line(record.kind), "reason": reason, "count": record.times}
    if record.caller is not None:
        details["caller"] = place(record.caller)
    event = {"name": f"{record.event} {function}", **common, "args": details}
    if record.event in ("compile", "refusal"):
        length = round(record.seconds * 1e6)
        return {"ph": "X", **event, "ts": end - length, "dur": length}
    return {"ph": "i", "s": "t", **event}
