"""`pyhook report`."""

import argparse
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable
from typing import IO

from pyhook._cli import CommandError
from pyhook._cli.chrome import converting
from pyhook._cli.page import page
from pyhook._cli.reading import Reader, Record
from pyhook._cli.summary import Summary
from pyhook._cli.table import table


def add_to(parser: argparse.ArgumentParser) -> None:
    parser.description = "Prints a trace as a table by function."
    parser.add_argument("trace", help="a file from pyhook.trace, PYHOOK_TRACE or run --trace")
    for option, suffix, what in (
        ("--html", ".html", "a self-contained page"),
        ("--chrome", ".chrome.json", "a trace for Perfetto"),
    ):
        help = f"also write {what} (default: the trace's name with {suffix})"
        parser.add_argument(option, nargs="?", const="", metavar="FILE", help=help)
    parser.set_defaults(command=report)


def report(options: argparse.Namespace) -> int:
    html = _output("--html", options.html, options.trace, ".html")
    chrome = _output("--chrome", options.chrome, options.trace, ".chrome.json")
    if html and chrome and os.path.abspath(html) == os.path.abspath(chrome):
        raise CommandError(f"--html and --chrome both name {html!r}")
    reader = Reader(options.trace)
    try:
        # Nothing is written until the whole trace has proved readable.
        with tempfile.TemporaryFile("w+", encoding="ascii") as converted:
            records: Iterable[Record] = converting(reader, converted) if chrome else reader
            summary = Summary(records)
            if chrome:
                converted.seek(0)
                with _create(chrome) as file:
                    shutil.copyfileobj(converted, file)
        if html:
            with _create(html) as file:
                file.write(page(summary, os.path.basename(options.trace), reader.warnings()))
    except OSError as error:
        name = repr(error.filename) if error.filename else "the report"
        raise CommandError(f"cannot write {name}: {error.strerror or error}") from None
    print(table(summary), flush=True)
    for line in [*reader.warnings(), *(f"pyhook: wrote {name}" for name in (html, chrome) if name)]:
        print(line, file=sys.stderr)
    return 0


def _output(option: str, path: str | None, trace: str, suffix: str) -> str | None:
    if path is None:
        return None
    path = path or os.path.splitext(trace)[0] + suffix
    if os.path.exists(path) and os.path.exists(trace) and os.path.samefile(path, trace):
        raise CommandError(f"{option}: {path!r} is the trace itself")
    return path


def _create(path: str) -> IO[str]:
    return open(path, "w", encoding="utf-8")
