"""Runs real programs in the interpreter, with raw Numba and with pyhook, and compares them.

The data are scikit-learn's photograph and handwritten digits. The last programs are kernels of the
installed pyperformance package. Each function is decorated and otherwise left as it is.

It starts with an unchanged script, run plainly and under `pyhook run --auto`.

A second table has ordinary Python, without Numba: objects, text and graphs.

It fails on a wrong result, or if no compiled code ran for a numerical program. It never fails on a
timing.
"""

from __future__ import annotations

import array
import copy
import logging
import math
import statistics
import subprocess
import sys
import time
import types
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numba
import numpy as np
from programs import ordinary, suite
from programs.contest import QUICK, Contest
from programs.workload import load
from sklearn import datasets

import pyhook

PROGRAMS = Path(__file__).parent / "programs"
WARM_UP, ROUNDS = 20, 25  # calls; the warm-up lets the trial against the interpreter end


class Case(NamedTuple):
    file: Path
    function: str
    arguments: Callable[[Any], tuple[Any, ...]]  # given the module
    has_loops: bool = True
    compiles: bool = True  # False if it is known to stay in the interpreter
    returns_a_time: bool = False
    numba_survives: bool = True


class Row(NamedTuple):
    """Seconds per call. `numba` is None where Numba cannot compile the program."""

    case: Case
    interpreter: float
    numba: float | None
    pyhook: float
    first_call: float
    hits: float  # their share of the calls after the warm-up

    @property
    def speed_up(self) -> float:
        return self.interpreter / self.pyhook


def photograph() -> Any:
    return datasets.load_sample_image("china.jpg").mean(axis=2) / 255


def cases() -> Iterator[Case]:
    photo, digits = photograph(), datasets.load_digits().data
    imaging, learning = PROGRAMS / "imaging.py", PROGRAMS / "learning.py"
    yield Case(imaging, "bilateral_filter", lambda _: (photo[::4, ::4].copy(),))
    yield Case(imaging, "dither", lambda _: (photo,))
    yield Case(imaging, "laplacian", lambda _: (photo,))
    yield Case(learning, "k_means", lambda _: (digits[:900].copy(), 10, 2))
    yield Case(learning, "warping_distance", lambda _: (photo[100], photo[300]))
    yield Case(imaging, "contrast", lambda _: (photo,), has_loops=False, compiles=False)

    def matrix(module: Any, cls: type) -> Any:
        return module.Random(7).RandomMatrix(cls(100, 100))

    def sparse(_: Any) -> tuple[Any, ...]:
        rows, columns = array.array("i", range(0, 50_001, 50)), array.array("i", range(1000)) * 50
        y, x, values = (array.array("d", photo.flat[:size]) for size in (1000, 1000, 50_000))
        return 1000, y, values, rows, columns, x, 10

    scimark = suite.source("scimark")
    yield Case(scimark, "FFT_transform", lambda m: (2**15, m.Random(7).RandomVector(2**15)))
    yield Case(scimark, "SOR_execute", lambda m: (1.25, matrix(m, m.Array2D), 10, None))
    yield Case(
        scimark, "LU_factor", lambda m: (matrix(m, m.ArrayList), array.array("i", [0] * 100))
    )
    yield Case(scimark, "SparseCompRow_matmult", sparse, returns_a_time=True)
    yield Case(suite.source("spectral_norm"), "eval_AtA_times_u", lambda _: ([1.0] * 300,))
    # Numba 0.68 ends the process with a segmentation fault on these nested lists.
    yield Case(
        suite.source("nbody"),
        "advance",
        lambda m: (0.01, 10_000, m.SYSTEM, m.PAIRS),
        numba_survives=False,
    )
    yield Case(suite.source("fannkuch"), "fannkuch", lambda _: (8,))
    yield Case(scimark, "MonteCarlo", lambda _: (20_000,), compiles=False)


def whole_array_cases() -> Iterator[Case]:
    photo, digits = photograph(), datasets.load_digits().data
    whole = PROGRAMS / "whole_arrays.py"
    yield Case(whole, "local_contrast", lambda _: (photo,), has_loops=False)
    yield Case(whole, "edge_strength", lambda _: (photo,), has_loops=False)
    yield Case(
        whole, "soft_clusters", lambda _: (digits.copy(), digits[:10].copy()), has_loops=False
    )


def with_raw_numba(module: Any, name: str) -> Any:
    """Numba needs each helper decorated too."""
    for key, value in list(vars(module).items()):
        if isinstance(value, types.FunctionType):
            setattr(module, key, numba.njit(value))
    return getattr(module, name)


def numbers(value: Any) -> list[float]:
    """All the numbers in a result or an argument."""
    if isinstance(value, (np.ndarray, array.array)):
        return np.ravel(value).tolist()
    if isinstance(value, (list, tuple)):
        return [number for item in value for number in numbers(item)]
    if hasattr(value, "__dict__"):
        return numbers(list(vars(value).values()))
    return [] if value is None else [value]


class Contender:
    def __init__(self, case: Case, decorate: Callable[[Any, str], Any]) -> None:
        module = load(case.file)
        self._case = case
        self._arguments = case.arguments(module)
        self.function = decorate(module, case.function)
        self.best = math.inf

    def run(self) -> tuple[float, Any]:
        """The time of one call on fresh arguments, and all that the call made or changed."""
        arguments = copy.deepcopy(self._arguments)
        start = time.process_time()
        result = self.function(*arguments)
        seconds = time.process_time() - start
        self.best = min(self.best, seconds)
        return seconds, (None if self._case.returns_a_time else result, arguments)


def try_raw_numba(case: Case) -> Contender | None:
    contender = Contender(case, with_raw_numba)
    try:
        with warnings.catch_warnings(action="ignore"):
            contender.run()
    except (numba.core.errors.NumbaError, numba.core.errors.UnsupportedBytecodeError, TypeError):
        return None
    return contender


def accelerated(case: Case, **options: Any) -> Contender:
    return Contender(case, lambda module, name: pyhook.accelerate(getattr(module, name), **options))


def check(outcome: Any, expected: list[float]) -> None:
    np.testing.assert_allclose(numbers(outcome), expected, rtol=1e-9, atol=1e-12)


def check_a_hit(contender: Contender, expected: list[float]) -> bool:
    """Checks one more call's result, and tells whether compiled code gave it."""
    hits = pyhook.stats(contender.function).hits
    check(contender.run()[1], expected)
    return pyhook.stats(contender.function).hits > hits


def measure(case: Case) -> Row:
    """Every contender has its default settings."""
    plain, ours = Contender(case, getattr), accelerated(case)
    raw = try_raw_numba(case) if case.numba_survives else None
    expected = numbers(plain.run()[1])
    first_call, outcome = ours.run()
    check(outcome, expected)
    for _ in range(WARM_UP):
        ours.run()
    ours.best, before = math.inf, pyhook.stats(ours.function).hits
    for index in range(ROUNDS):
        if index < 2 or plain.best < 2 * ours.best:
            plain.run()
        if raw is not None:
            raw.run()
        ours.run()
    hits = (pyhook.stats(ours.function).hits - before) / ROUNDS
    if not check_a_hit(ours, expected) and case.compiles:
        # The trial may choose the interpreter on a busy machine, and this setting has no trial.
        forced = accelerated(case, fallback=False)
        if not any(check_a_hit(forced, expected) for _ in range(3)):
            sys.exit(f"no compiled code ran:\n{pyhook.explain(forced.function)}")
    return Row(case, plain.best, raw.best if raw else None, ours.best, first_call, hits)


def run_a_script_both_ways() -> None:
    script, outputs = PROGRAMS.parent / "orbit.py", set()
    for name, command in (("python", ()), ("pyhook run --auto", ("-m", "pyhook", "run", "--auto"))):
        print(f"$ {name} examples/{script.name}", flush=True)
        start = time.perf_counter()
        output = subprocess.check_output([sys.executable, *command, script], text=True)
        print(f"{output}The whole process took {time.perf_counter() - start:.2f} s.\n")
        outputs.add(output)
    if len(outputs) > 1:
        sys.exit("the two runs printed different results")


def compare() -> None:
    print("Milliseconds per call. Each pyhook result is checked against the interpreter's.\n")
    columns = ("interpreter", "raw Numba", "pyhook", "speed-up", "of Numba's", "first call", "hits")
    print(f"{'':<22}" + "".join(f"{column:>12}" for column in columns))
    speed_ups = {}
    for case in (*cases(), *whole_array_cases()):
        row = measure(case)
        speed_ups[case.function] = row.speed_up
        cells = (
            f"{row.interpreter * 1e3:.2f}",
            "fails" if row.numba is None else f"{row.numba * 1e3:.2f}",
            f"{row.pyhook * 1e3:.2f}",
            f"{row.speed_up:.2f}x",
            "" if row.numba is None else f"{row.pyhook / row.numba:.2f}x",
            f"{row.first_call * 1e3:.0f}",
            f"{row.hits:.0%}",
        )
        print(f"{case.function:<22}" + "".join(f"{cell:>12}" for cell in cells), flush=True)
    worst = min(speed_ups, key=speed_ups.__getitem__)
    print(
        f"\nGeometric mean of all {len(speed_ups)} speed-ups: "
        f"{statistics.geometric_mean(speed_ups.values()):.1f}x. "
        f"The worst: {speed_ups[worst]:.2f}x ({worst})."
    )


def compare_ordinary_python() -> None:
    print("\nOrdinary Python, from pyperformance, difflib and examples/programs.\n")
    columns = ("kind", "interpreter", "pyhook", "speed-up", "first call", "hits")
    print(f"{'':<22}" + "".join(f"{column:>12}" for column in columns))
    for name, (kind, define) in ordinary.PROGRAMS.items():
        contest = Contest(define, QUICK)
        contest.warm_up()
        result = contest.finish()
        if result.wrong:
            sys.exit(f"{name}: {result.wrong}")
        cells = (
            kind,
            f"{result.interpreter * 1e3:.2f}",
            f"{result.pyhook * 1e3:.2f}",
            f"{result.speed_up:.2f}x",
            f"{result.first_call * 1e3:.0f}",
            f"{result.hits:.0%}",
        )
        print(f"{name:<22}" + "".join(f"{cell:>12}" for cell in cells), flush=True)


def change_a_global() -> None:
    print("\nSIGMA_BRIGHTNESS goes from 0.1 to 0.5, after both have compiled bilateral_filter.\n")
    image = photograph()[::8, ::8].copy()
    module, numbas_module = load(PROGRAMS / "imaging.py"), load(PROGRAMS / "imaging.py")
    contenders = {
        "raw Numba": with_raw_numba(numbas_module, "bilateral_filter"),
        "pyhook": pyhook.accelerate(module.bilateral_filter),
    }
    for function in contenders.values():
        function(image)
    module.SIGMA_BRIGHTNESS = numbas_module.SIGMA_BRIGHTNESS = 0.5

    logger = logging.getLogger("pyhook")
    logger.addHandler(logging.StreamHandler(sys.stdout))
    logger.setLevel(logging.INFO)
    results = {name: function(image) for name, function in contenders.items()}
    expected = module.bilateral_filter(image)
    print(f"\n{'interpreter':<12} contrast {expected.std():.6f}")
    for name, result in results.items():
        verdict = "right" if np.allclose(result, expected) else "stale"
        print(f"{name:<12} contrast {result.std():.6f}  {verdict}")
    np.testing.assert_allclose(results["pyhook"], expected)


if __name__ == "__main__":
    run_a_script_both_ways()
    compare()
    compare_ordinary_python()
    change_a_global()
