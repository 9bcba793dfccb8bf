"""`python -m pyhook`, and the `pyhook` command."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Sequence

from pyhook._cli import CommandError


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    is_module = arguments[2:3] == ["-m"]
    program = arguments[2 + is_module :]
    try:
        # The parser and the other commands take longer to import than a short program runs.
        if arguments[:2] == ["run", "--auto"] and program and not program[0].startswith("-"):
            from pyhook._cli.auto import run_here

            return run_here(program, is_module=is_module)
        return _parse_and_run(arguments)
    except CommandError as error:
        print(f"pyhook: {error}", file=sys.stderr)
        return 2


def _parse_and_run(arguments: list[str]) -> int:
    import argparse

    from pyhook._cli import report, run

    parser = argparse.ArgumentParser(
        prog="pyhook", description="Speed up a program, or see why its calls missed or fell back."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    run.add_to(commands.add_parser("run", help="run a program, then print a table by function"))
    report.add_to(
        commands.add_parser("report", help="turn a trace into a table, a page or a chart")
    )
    options = parser.parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status: int = options.command(options)
        sys.stdout.flush()
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        return 130
    return status


if __name__ == "__main__":
    sys.exit(main())
