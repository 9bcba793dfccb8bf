"""Sixteen of pyperformance's programs, with a decorator on the entry function and with none.

Each measurement has its own process and no disk cache. Outcomes are compared exactly with the
interpreter's: examples/programs/suite.py says what the outcome is for each program.

LLVM's own memory is what a process's peak gains from importing pyhook and compiling one small loop.
Whatever more the compiler needs for a real program counts against pyhook.
"""

import shutil
import statistics

import isolated
import speed_ups
from programs import suite
from programs.contest import Result
from timing import Report


def one_decorator(report: Report, name: str, llvm: float) -> tuple[Result, float]:
    fields, (peak, settled) = isolated.run("entry", suite.__name__, name)
    result, plain = Result(*fields), isolated.run("interpreter_memory", suite.__name__, name)
    counted = speed_ups.report_speed_up(report, name, result)
    delay = result.first_call - result.interpreter
    report.row("  cold first call: seconds more than the interpreter's", delay, at_most=5)
    report.row(
        "  peak memory less LLVM's own: times the interpreter's",
        (peak - llvm) / plain,
        at_most=1.2,
        detail=f"{peak:.0f} MB less {llvm:.0f} MB, against {plain:.0f} MB",
    )
    report.row("  megabytes in all, once it has settled", settled)
    return result, counted


def every_function(report: Report, name: str, entry: Result) -> None:
    case = "  a decorator on every function: times the speed of one on the entry"
    try:
        result = Result(*isolated.run("everywhere", suite.__name__, name))
        if result.wrong:
            raise isolated.Failed(result.wrong)
    except isolated.Failed as failure:
        report.row(case, 0, at_least=0.9, detail=f"FAILED: {failure}")
    else:
        ratio = result.speed_up / entry.speed_up
        report.row(case, ratio, at_least=0.9, detail=speed_ups.describe(result))


def no_decorator(report: Report, name: str) -> float:
    label = "  under enable()"
    try:
        fields, behind = isolated.run("undecorated", suite.__name__, name)
    except isolated.Failed as failure:
        return speed_ups.report_loss(report, label, str(failure))
    result = Result(*fields)
    if result.wrong:
        return speed_ups.report_loss(report, label, result.wrong)
    detail = f"{result.pyhook * 1e3:.2f} ms; at first it fell {behind:.1f} s behind"
    least = speed_ups.LEAST_SPEED_UP
    report.row(f"{label}: speed-up", result.speed_up, at_least=least, detail=detail)
    return result.speed_up


def with_pypy(report: Report, name: str, interpreter: float) -> dict[str, float]:
    pypy = shutil.which("pypy3")
    if pypy is None:
        return {}
    try:
        seconds = isolated.run("pypy", suite.__name__, name, python=pypy)
    except isolated.Failed as failure:
        print(f"    PyPy failed: {failure}")
        return {}
    report.row("  PyPy: speed-up", interpreter / seconds, detail=f"{seconds * 1e3:.2f} ms")
    return {name: interpreter / seconds}


def main() -> None:
    parser = speed_ups.options(__doc__)
    options = parser.parse_args()
    names = speed_ups.chosen(parser, options.names, suite.PROGRAMS)
    if options.quick or options.explain:
        speed_ups.quick(names, suite.workload, options.explain)
    report = Report(f"Programs, at default sizes (barnes_hut: {suite.BARNES_HUT_STEPS} steps)")
    llvm = isolated.run("compiler_memory")
    ours: dict[str, float] = {}
    undecorated: dict[str, float] = {}
    pypys: dict[str, float] = {}
    for name in names:
        try:
            result, ours[name] = one_decorator(report, name, llvm)
        except isolated.Failed as failure:
            ours[name] = speed_ups.report_loss(report, name, str(failure))
        else:
            every_function(report, name, result)
            pypys |= with_pypy(report, name, result.interpreter)
        undecorated[name] = no_decorator(report, name)
    print()
    whole = ours.keys() == suite.PROGRAMS.keys()
    speed_ups.report_summary(report, ours, *((4, 12 / 16) if whole else (None, None)))
    print("Under enable()")
    speed_ups.report_summary(report, undecorated, 3.5 if whole else None, None)
    share = statistics.geometric_mean(undecorated[name] / ours[name] for name in names)
    report.row("times the decorated figure", share, at_least=0.85 if whole else None)
    if pypys:
        report.headline("PyPy", pypys)
    report.finish()


if __name__ == "__main__":
    main()
