"""`python -m pyhook`, and the `pyhook` command."""

from __future__ import annotations

import argparse
import io
import os
import sys
from collections.abc import Sequence

from pyhook._cli import CommandError, report, run


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="pyhook", description="See what pyhook compiled, and why calls missed or fell back."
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
    except CommandError as error:
        print(f"pyhook: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        return 130
    return status


if __name__ == "__main__":
    sys.exit(main())
