"""Slow pure-Python functions from PyPI, with one default decorator on each.

Each has its own process and no disk cache. Its result, its arguments after the call and what it
printed are compared exactly with the interpreter's. The targets are for the third that was set
aside, which --quick and --tuning leave out.
"""

import isolated
import speed_ups
from programs.contest import Result
from timing import Report

# isort: split
import corpus  # It needs the path to `programs`, which the imports above set.


def measure(report: Report, name: str, label: str) -> float:
    try:
        fields, _ = isolated.run("entry", corpus.__name__, name)
    except isolated.Failed as failure:
        return speed_ups.report_loss(report, label, str(failure))
    return speed_ups.report_speed_up(report, label, Result(*fields))


def measure_short_run(report: Report, name: str, label: str) -> float:
    try:
        speed_up = isolated.run("short_run", corpus.__name__, name)
    except isolated.Failed as failure:
        return speed_ups.report_loss(report, label, str(failure))
    report.row(f"  {isolated.SHORT_RUN} s of it under enable(), with its compiles", speed_up)
    return speed_up


def main() -> None:
    parser = speed_ups.options(__doc__)
    part = parser.add_mutually_exclusive_group()
    part.add_argument("--tuning", action="store_true", help="only the functions to tune on")
    part.add_argument("--set-aside", action="store_true", help="only the others")
    parser.add_argument("--blind", action="store_true", help="numbers for the names set aside")
    options = parser.parse_args()
    is_quick = options.quick or options.explain
    if is_quick and options.set_aside:
        parser.error("--quick is for tuning, so it cannot run what was set aside")
    known = {} if options.set_aside else corpus.TUNING
    if not (options.tuning or is_quick):
        known = known | corpus.SET_ASIDE
    names = speed_ups.chosen(parser, options.names, known)
    if is_quick:
        speed_ups.quick(names, corpus.workload, options.explain)

    report = Report()
    for title, functions in (("tuned on", corpus.TUNING), ("set aside", corpus.SET_ASIDE)):
        judges, measured, short_runs = functions is corpus.SET_ASIDE, {}, {}
        if functions.keys().isdisjoint(names):
            continue
        print(f"\nCorpus: the functions that were {title}")
        for number, name in enumerate(functions, 1):
            if name in names:
                label = f"function {number}" if judges and options.blind else name
                measured[label] = measure(report, name, label)
                short_runs[label] = measure_short_run(report, name, label)
        has_targets = judges and len(measured) == len(functions)
        speed_ups.report_summary(report, measured, *((10, 0.75) if has_targets else (None, None)))
        report.headline("short runs under enable()", short_runs)
    report.finish()


if __name__ == "__main__":
    main()
