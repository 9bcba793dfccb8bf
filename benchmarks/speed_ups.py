"""What the benchmarks of ordinary Python share: their options, their rows and the quick mode."""

import argparse
import os
import statistics
import sys
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from timing import LEAST_HITS, Report

import pyhook

sys.path.insert(0, str(Path(__file__).parent.parent / "examples"))

from programs.contest import QUICK, Contest, Result
from programs.workload import Workload

LEAST_SPEED_UP = 0.95
LOSS = 0.1  # A crash, a wrong answer or a run over the time limit counts as this speed-up.


def options(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("names", nargs="*", metavar="NAME", help="the default is all of them")
    parser.add_argument("--quick", action="store_true", help="short runs, all in this process")
    parser.add_argument("--explain", action="store_true", help="--quick, with pyhook.explain")
    return parser


def chosen(parser: argparse.ArgumentParser, names: list[str], known: Collection[str]) -> list[str]:
    for name in names:
        if name not in known:
            parser.error(f"no program is called {name!r}; there are {', '.join(known)}")
    return names or list(known)


def describe(result: Result) -> str:
    return (
        f"{result.pyhook * 1e3:.2f} ms against {result.interpreter * 1e3:.1f} ms; "
        f"first call {result.first_call:.1f} s, longest {result.longest_call:.1f} s; "
        f"{result.hits:.0%} hits"
    )


def report_loss(report: Report, name: str, reason: str) -> float:
    report.row(f"{name}: FAILED, and counted as", LOSS, at_least=LEAST_SPEED_UP, detail=reason)
    return LOSS


def report_speed_up(report: Report, name: str, result: Result) -> float:
    """Gives the speed-up that counts. Falling back is no loss, but it cannot earn a gain."""
    if result.wrong:
        return report_loss(report, name, result.wrong)
    report.row(
        f"{name}: speed-up", result.speed_up, at_least=LEAST_SPEED_UP, detail=describe(result)
    )
    return result.speed_up if result.hits >= LEAST_HITS else min(result.speed_up, 1.0)


def report_summary(
    report: Report, speed_ups: Mapping[str, float], mean: float | None, doubled: float | None
) -> None:
    """`mean` and `doubled`, the share that is at least 2 times faster, are the targets."""
    count, worst = len(speed_ups), min(speed_ups, key=speed_ups.__getitem__)
    gains = sum(speed_up >= 2 for speed_up in speed_ups.values())
    measured = statistics.geometric_mean(speed_ups.values())
    report.row(f"geometric mean of {count}", measured, at_least=mean)
    detail = f"{gains} of {count}"
    report.row("share at 2 times or more", gains / count, at_least=doubled, detail=detail)
    report.row("the worst", speed_ups[worst], at_least=LEAST_SPEED_UP, detail=worst)


def quick(names: list[str], workload: Callable[[str], Workload], explain: bool) -> None:
    """Exits with 1 only for a wrong answer, since these times are too rough for a target."""
    os.environ["PYHOOK_CACHE_DIR"] = "off"
    speed_ups, wrong = [], False
    for name in names:
        print(f"{name:<28}", end="", flush=True)  # A crash then shows whose it is.
        contest = Contest(lambda name=name: workload(name), QUICK)
        contest.warm_up()
        result = contest.finish()
        verdict = f"WRONG: {result.wrong}" if result.wrong else "right"
        print(f"{result.speed_up:>7.2f}x  {describe(result)}; {verdict}", flush=True)
        if explain:
            print(pyhook.explain(contest.ours.function), flush=True)
        speed_ups.append(result.speed_up)
        wrong |= bool(result.wrong)
    if len(names) > 1:
        print(f"{'geometric mean':<28}{statistics.geometric_mean(speed_ups):>7.2f}x")
    sys.exit(wrong)
