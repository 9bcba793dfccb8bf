"""The Python side of a kernel. It compiles, and compiles again with what the exits have seen."""

from __future__ import annotations

import _thread
import array
import collections
import contextlib
import inspect
import logging
import os
import sys
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from types import CodeType, FunctionType
from typing import Any

from pyhook.compiler import Refusal, protected, unwrap

from . import _runtime, entries, passes
from .codegen.lowering import Module
from .codegen.machine_code import MachineCode
from .frontend import folds
from .frontend.script import Script
from .ir.analysis import Flow
from .ir.graph import STRUCTURE, Check, Function
from .ir.types import number_type, numpy
from .specialise.builder import HEAP_TYPE, NEVER_MARKED
from .specialise.feedback import Feedback
from .specialise.guesses import Guess, examples_kept, guess_of
from .specialise.outside import Constants, Outside
from .specialise.task import Task

HOT_EXIT = 64  # failures of one check
MAX_COMPILES = 24
# LLVM takes long over a large module, and gains little if generic forms make up much of it.
_MOST_LINES_OPTIMISED, _LINES_PER_GENERIC_STEP = 6000, 200
_REASONS = {
    "overflow": "an integer passes 64 bits, or its NumPy type",
    "long": "an integer is too large even for the typed forms that hashes need",
    "type": "a value has another type than before",
    "index": "an index is out of range",
    "range": "an index may leave its range, or an integer may overflow, in the loop",
    "float": "a NumPy float is not finite",
    "late float": "a NumPy float is not finite",
    "value": "a global changes during the call",
    "raise": "an exception is raised",
    "poll": "a signal handler or another thread runs",
    "recursion": "the recursion is deep",
    "finaliser": "an object that may have a finaliser is freed",
    "lookup": "a name or an attribute is missing, or computed",
    "size": "an array is of a size that NumPy handles better",
    "array": "an array holds a NaN, an infinity or -0.0",
    "shape": "shapes differ, or are broadcast",
    "layout": "an array is read-only, or not in C order",
    "overlap": "arrays overlap",
    "zero": "a divisor or a step is zero",
    "errstate": "numpy.errstate or a filter asks for more than a warning",
    "observed": "types have become known",
}
_FLOAT_ERRORS = (("over", "overflow"), ("invalid", "invalid value"), ("divide", "divide by zero"))
_logger = logging.getLogger("pyhook")


class Variant:
    """The machine code for one way in: the start, or the header of a loop."""

    def __init__(self, unit: Unit, task: Task, functions: list[Function], place: Any) -> None:
        self.place, self.time = place, unit.feedback.time
        for function in functions:
            passes.optimise(function, unit.feedback.failed)
        module = Module(functions, unit.forces_exits)
        loops = [loop for each in functions for loop in Flow(each).loops]
        is_numeric = bool(functions[1:]) or any(not loop.writes & STRUCTURE for loop in loops)
        # Straight-line calls of generic forms gain nothing from a careful code generator.
        level = 2 if is_numeric else 1 if loops or not task.makes_calls else 0
        lines = module.text.count("\n")
        if task.generic_steps * _LINES_PER_GENERIC_STEP > lines > _MOST_LINES_OPTIMISED:
            level = 0
        self.code = MachineCode(module.text, 0 if unit.forces_exits else level)
        self.checks, self.generic_sites = module.checks, task.generic_sites
        self._kept = task.table.kept, tuple(module.exits)
        self._owner, self.address = _runtime.make_variant(
            self, self.code.address, self._kept[1], task.table.words, task.makes_calls
        )

    def failures(self) -> Iterator[tuple[Check, int]]:
        counts = array.array("q", _runtime.failures(self.address))
        return ((check, count) for check, count in zip(self.checks, counts, strict=True) if count)


class Unit:
    def __init__(self, function: FunctionType, constants: Constants, forces_exits: bool) -> None:
        self.function, self._constants, self.forces_exits = function, constants, forces_exits
        self.feedback = Feedback()
        self.script = Script.of(function.__code__)
        self._scripts: dict[Hashable, tuple[CodeType, Script | None]] = {
            (id(self.script.code), ""): (self.script.code, self.script)
        }
        self.variants: list[Variant] = []  # Old ones stay, since a call may still be in one.
        self._installed: dict[Any, Variant] = {}
        self._guesses: list[tuple[Guess, ...]] = []
        self._lock = _thread.allocate_lock()
        self.kernel = _runtime.Kernel(self, function, self.script.address, self.script.parameters)

    def script_of(self, code: CodeType, fold: str = "") -> Script | None:
        if (id(code), fold) not in self._scripts:
            script = None
            with contextlib.suppress(Refusal):
                script = folds.fold_script(code, fold) if fold else Script.of(code)
            self._scripts.setdefault((id(code), fold), (code, script))
        return self._scripts[id(code), fold][1]

    def task(self, outside: Outside | None = None) -> Task:
        numpy()
        package = str(self.function.__globals__.get("__name__")).partition(".")[0]
        return Task(self.script_of, self.feedback, outside or Outside(self._constants), package)

    def _names(self) -> set[str]:
        return {name for code, _ in list(self._scripts.values()) for name in code.co_names}

    def start(self, arguments: Sequence[Any], outside: Outside) -> Variant:
        task = self.task(outside)
        guesses = list(map(guess_of, arguments))
        for guess, name in zip(guesses, self.script.code.co_varnames, strict=False):
            guess.place = name
        functions = entries.at_start(task, self.script, self.function, [(g,) for g in guesses])
        names = self._names()
        self._guesses = [(guess.detached(names),) for guess in guesses]
        return self._install(Variant(self, task, functions, (None, 0)))

    def _install(self, variant: Variant) -> Variant:
        self.variants.append(variant)
        self._installed[variant.place] = variant
        self._point(variant.place, variant.address)
        return variant

    def _point(self, place: tuple[Script | None, int], address: int) -> None:
        script, index = place
        _runtime.install(self.kernel, script.address if script else 0, index, address)

    def _compile(self, place: Any, build: Callable[[Task], list[Function]]) -> None:
        """A failure leaves the rest to the interpreter, and never reaches the program."""
        if len(self.variants) >= MAX_COMPILES:
            _runtime.stop_compiling(self.kernel)
        elif self._lock.acquire(False):
            try:
                for variant in list(self._installed.values()):
                    self._absorb(variant)
                with protected(), examples_kept():
                    task = self.task()
                    self._install(Variant(self, task, build(task), place))
            except Exception as error:
                _runtime.stop_compiling(self.kernel)
                if self.forces_exits and not isinstance(error, Refusal):
                    raise
                name = self.function.__qualname__
                _logger.warning("%s is not compiled again, but interpreted: %r", name, error)
            finally:
                self._lock.release()

    def _absorb(self, variant: Variant) -> None:
        """A check before a loop fails only once, however long the loop then runs."""
        for check, _ in variant.failures():
            if (
                check.reason in ("range", "float", "errstate", "value", "size")
                or check.hoisted_from
            ):
                self._mark(variant, check)

    def _mark(self, variant: Variant, check: Check) -> bool:
        feedback = self.feedback
        if check.hoisted_from is not None:
            feedback.failed.add((check.site, "hoisted"))
        if any(feedback.learnt.get(origin, 0) > variant.time for origin in check.origins):
            return True
        if check.reason in ("float", "late float", "errstate"):
            feedback.failed.add((None, "float"))
        elif check.reason in NEVER_MARKED:
            return check.hoisted_from is not None
        elif check.hoisted_from is None or check.reason in ("value", "lookup", "layout", "size"):
            feedback.failed.add((check.site, check.reason))
        return True

    # The run-time calls the next five.

    def compile_entry(self) -> None:
        self._compile(
            (None, 0), lambda t: entries.at_start(t, self.script, self.function, self._guesses)
        )

    def compile_loop(
        self, script: Script, index: int, function: FunctionType, values: dict[int, Any]
    ) -> None:
        self._compile(
            (script, index), lambda t: entries.at_loop(t, script, index, function, values)
        )

    def exited(
        self, variant: Variant, number: int, failures: int, seen: tuple[Any, ...], errors: int
    ) -> None:
        check = variant.checks[number]
        if self.forces_exits and _runtime.force_exit(0) == 0:
            return
        if seen:
            self.feedback.learn(check.origins, seen[0], self._names())
        is_urgent = check.reason in ("observed", "late float", "range") or check.hoisted_from
        is_stale = (failures >= HOT_EXIT or is_urgent) and self._mark(variant, check)
        if is_stale and self._installed.get(variant.place) is variant:
            del self._installed[variant.place]
            self._point(variant.place, 0)
        if check.reason == "late float":
            _warn_late(check, errors)

    def observed(self, subject: tuple[Any, tuple[Hashable, ...]], value: object) -> bool:
        """Whether typed forms are likely to pay for such a value."""
        cls, np = type(value), numpy()
        self.feedback.learn(subject[1], value, self._names())
        is_number = number_type(cls) is not None and (cls is not int or abs(value) < 2**63)  # type: ignore[arg-type]
        if cls is int and not is_number:
            self.feedback.failed.add((subject[0], "overflow"))
        is_own = (
            sys.modules.get(cls.__module__) is None or cls.__module__ == self.function.__module__
        )
        is_instance = is_own and bool(cls.__flags__ & HEAP_TYPE)
        return (
            is_number or is_instance or cls in (list, tuple, array.array, range, np and np.ndarray)
        )

    def resolve(
        self, callee: object, arguments: tuple[Any, ...], names: tuple[str, ...] | None
    ) -> tuple[FunctionType, int, tuple[Any, ...]] | None:
        """For a call that is to take no C stack: the function, its script and its parameters."""
        function = unwrap(callee)
        script = self.script_of(function.__code__) if type(function) is FunctionType else None
        if script is None or script.parameters != script.code.co_argcount:
            return None
        if names or len(arguments) != script.parameters:
            count = len(arguments) - len(names or ())
            keywords = dict(zip(names or (), arguments[count:], strict=True))
            bare = FunctionType(
                function.__code__, {}, None, function.__defaults__, function.__closure__
            )
            try:
                bound = inspect.signature(bare).bind(*arguments[:count], **keywords)
            except (TypeError, ValueError):
                return None
            bound.apply_defaults()
            arguments = bound.args
        return function, script.address, arguments

    def exits(self) -> collections.Counter[str]:
        counts: collections.Counter[str] = collections.Counter()
        for variant in self.variants:
            for check, count in variant.failures():
                if check.reason in _REASONS or check.reason not in NEVER_MARKED:
                    reason = _REASONS.get(check.reason, "a value needs the interpreter's care")
                    where = f"at {position(check.site)}" if is_users(check.site) else "in a builtin"
                    counts[f"{reason} {where}"] += count
        return counts


def _line(site: tuple[Script, int]) -> int:
    script, index = site
    return script.steps[index if index >= 0 else max(-index - 2, 0)].line


def is_users(site: tuple[Script, int]) -> bool:
    return _line(site) > 0 and site[0].code.co_filename != folds.__file__


def position(site: tuple[Script, int]) -> str:
    return f"{os.path.basename(site[0].code.co_filename)}:{_line(site)}"


def _warn_late(check: Check, errors: int) -> None:
    """NumPy's warnings for a loop that ran with no checks of its own."""
    modes = numpy().geterr()
    for bit, (name, words) in enumerate(_FLOAT_ERRORS):
        if errors >> bit & 1 and modes[name] == "warn":
            where = check.site[0].code.co_filename, _line(check.site)
            warnings.warn_explicit(
                f"{words} encountered in scalar arithmetic", RuntimeWarning, *where
            )
