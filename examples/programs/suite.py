"""Sixteen programs of the installed pyperformance package, unchanged and at their default sizes.

The one exception is barnes_hut, which takes 20 steps and not 100, to keep a call under a second.
Where an entry function takes a number of loops, it gets enough for about 0.1 s, as from pyperf.
The whole call is timed, with the set-up that the program leaves out of its own clock.

PyPy imports this too, so it needs neither pyhook nor NumPy.
"""

from __future__ import annotations

import copy
import importlib.util
import random
import tempfile
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from .workload import Workload, load

BARNES_HUT_STEPS = 20


def source(name: str) -> Path:
    spec = importlib.util.find_spec("pyperformance")
    assert spec is not None and spec.origin is not None, "pyperformance is not installed"
    return Path(spec.origin).parent / f"data-files/benchmarks/bm_{name}/run_benchmark.py"


def workload(name: str, prepare: Callable[[Any], None] | None = None) -> Workload:
    """Each has a fresh copy of the module, which `prepare` may decorate first."""
    module = load(source(name))
    if prepare:
        prepare(module)
    return PROGRAMS[name](module)


class Picture:
    """A file for a program to draw in. Reading removes it, so a later call must write it again."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory()
        self.path = Path(self._folder.name, "picture.ppm")

    def read(self) -> bytes:
        content = self.path.read_bytes()
        self.path.unlink()
        return content


def barnes_hut(m: Any) -> Workload:
    """The entry keeps nothing, so a probe gives the particles and their energy after some steps."""

    def simulate(particles: list[Any]) -> Any:
        for _ in range(3):
            m.advance_system(particles, m.DEFAULT_THETA, m.TIME_STEP, 1000, 800)
        return m.calculate_system_energy(particles)

    return Workload(
        m.bench_quadtree_nbody,
        lambda: (1, m.DEFAULT_PARTICLES, BARNES_HUT_STEPS, m.DEFAULT_THETA),
        returns_a_time=True,
        probe=Workload(
            simulate, lambda: (m.create_deterministic_galaxy(m.DEFAULT_PARTICLES, 500, 400),)
        ),
    )


def chaos(m: Any) -> Workload:
    """Each call leaves the random stream in a known state, and a probe writes the picture."""
    calls: list[tuple[Any, ...]] = []
    options = SimpleNamespace(
        thickness=m.DEFAULT_THICKNESS,
        width=m.DEFAULT_WIDTH,
        height=m.DEFAULT_HEIGHT,
        iterations=m.DEFAULT_ITERATIONS,
        rng_seed=m.DEFAULT_RNG_SEED,
        filename=None,
    )
    # The splines exist only within `main`, which hands the entry to its runner.
    m.main(SimpleNamespace(metadata={}, bench_func=lambda *call: calls.append(call)), options)
    _, draw, *sizes, _, seed = calls[0]
    picture = Picture()
    probe = Workload(draw, lambda: (*sizes, picture.path, seed), picture.read)
    return Workload(draw, lambda: (*sizes, None, seed), random.getstate, probe=probe)


def comprehensions(m: Any) -> Workload:
    """The entry asserts how many widgets it sorted, and a probe gives them in order."""

    def fill_trays(loops: int) -> list[Any]:
        widgets = m.make_some_widgets()
        return [m.WidgetTray(owner % 3, widgets) for owner in range(loops)]

    probe = Workload(fill_trays, lambda: (300,))
    return Workload(m.bench_comprehensions, lambda: (5000,), returns_a_time=True, probe=probe)


def deltablue(m: Any) -> Workload:
    """It prints any constraint that fails, and leaves its planner behind."""

    def arguments() -> tuple[int]:
        m.planner = None
        return (100,)

    return Workload(m.delta_blue, arguments, lambda: m.planner)


def fannkuch(m: Any) -> Workload:
    """It returns the most flips."""
    return Workload(m.fannkuch, lambda: (m.DEFAULT_ARG,))


def float_(m: Any) -> Workload:
    """It returns the greatest point."""
    return Workload(m.benchmark, lambda: (m.POINTS,))


def generators(m: Any) -> Workload:
    """The entry asserts the walk of a small tree, and a probe gives that of a large one."""

    def walk(size: int) -> list[int]:
        values = []
        for value in m.tree(range(size)):
            values.append(value)
        return values

    probe = Workload(walk, lambda: (10_000,))
    return Workload(m.bench_generators, lambda: (4,), returns_a_time=True, probe=probe)


def go(m: Any) -> Workload:
    """It returns its move, counts the moves that it tried, and draws from the random stream."""

    def arguments() -> tuple[()]:
        m.TIMESTAMP = m.MOVES = 0
        return ()

    return Workload(m.versus_cpu, arguments, lambda: (m.TIMESTAMP, m.MOVES, random.getstate()))


def hexiom(m: Any) -> Workload:
    """It raises unless it finds the known solution."""
    return Workload(m.main, lambda: (16, m.DEFAULT_LEVEL), returns_a_time=True)


def meteor_contest(m: Any) -> Workload:
    """It raises unless it finds the known solutions."""
    board, cells, pieces = m.get_puzzle(m.WIDTH, m.HEIGHT)
    tables = m.get_footprints(board, cells, pieces), m.get_senh(board, cells)
    return Workload(
        m.bench_meteor_contest,
        lambda: (1, board, pieces, m.SOLVE_ARG, *tables),
        returns_a_time=True,
    )


def nbody(m: Any) -> Workload:
    """It moves the module's bodies, which each call finds back at their start."""
    start = copy.deepcopy(m.SYSTEM)

    def arguments() -> tuple[Any, ...]:
        for index, (position, velocity, _) in enumerate(m.SYSTEM):
            position[:], velocity[:], _ = start[index]
        return 1, m.DEFAULT_REFERENCE, m.DEFAULT_ITERATIONS

    return Workload(m.bench_nbody, arguments, lambda: m.SYSTEM, returns_a_time=True)


def nqueens(m: Any) -> Workload:
    """The entry drops its solutions, and a probe gives those of a smaller board."""

    def solve(queens: int) -> list[Any]:
        return list(m.n_queens(queens))

    return Workload(m.bench_n_queens, lambda: (8,), probe=Workload(solve, lambda: (7,)))


def pyflate(m: Any) -> Workload:
    """It raises unless what it unpacked has the known checksum."""
    archive = str(source("pyflate").parent / "data" / "interpreter.tar.bz2")
    return Workload(m.bench_pyflake, lambda: (1, archive), returns_a_time=True)


def raytrace(m: Any) -> Workload:
    """Each call writes its picture, in one write of 30 kB."""
    picture = Picture()
    return Workload(
        m.bench_raytrace,
        lambda: (1, m.DEFAULT_WIDTH, m.DEFAULT_HEIGHT, picture.path),
        picture.read,
        returns_a_time=True,
    )


def richards(m: Any) -> Workload:
    """It returns whether its counts are the known ones, and leaves every task and packet behind."""

    def arguments() -> tuple[int]:
        m.taskWorkArea.taskList = None  # Otherwise the list grows with each call.
        return (1,)

    return Workload(m.Richards().run, arguments, lambda: m.taskWorkArea)


def spectral_norm(m: Any) -> Workload:
    """The entry drops its vectors, and a probe gives them."""

    def iterate(size: int) -> Any:
        return m.eval_AtA_times_u(m.eval_AtA_times_u([1] * size))

    probe = Workload(iterate, lambda: (m.DEFAULT_N,))
    return Workload(m.bench_spectral_norm, lambda: (1,), returns_a_time=True, probe=probe)


PROGRAMS: dict[str, Callable[[Any], Workload]] = {
    define.__name__.rstrip("_"): define
    for define in (
        *(barnes_hut, chaos, comprehensions, deltablue, fannkuch, float_, generators, go, hexiom),
        *(meteor_contest, nbody, nqueens, pyflate, raytrace, richards, spectral_norm),
    )
}
