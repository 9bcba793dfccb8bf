"""The Python side of a kernel. It compiles, and compiles again with what has been seen since."""

from __future__ import annotations

import _thread
import collections
import contextlib
import re
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from pyhook.compiler import Refusal, in_background, is_native, protected, unwrap

from . import _runtime, economy, entries, faults, reasons
from .entries import Part
from .frontend import adaptors, callers, folds
from .frontend.script import Script
from .garbage import collector_held_off
from .ir.graph import Check
from .ir.types import LONG_BITS, numpy
from .library.calls import is_compilers, is_foreign, package_of
from .specialise import layouts, links
from .specialise.builder import CHANGED, NEVER_MARKED
from .specialise.feedback import Feedback
from .specialise.guesses import WIDE, distinct, examples_kept, guess_of, is_permanent
from .specialise.outside import Constants, Outside
from .specialise.sizes import NeedsProfile
from .specialise.task import Task
from .variant import HELPER, Place, Variant, generate

WARM_UP = 400_000  # the steps that are worth a compile
HOT_EXIT = 64  # failures of one check
MAX_COMPILES_OF_ONE_PLACE = 12
_COMPILES_THAT_OMIT = 2  # Code that keeps coming to new lines must not use up its compiles.
# Other packages' functions are looked into at once up to a number, and then only if called often.
_MOST_EAGER, _FOREIGN_CALLS = 60, 100
_SELDOM_LOOP = (
    "importlib",
    "_frozen_importlib",
    "_frozen_importlib_external",
    "logging",
    "numpy",
    "warnings",
)
_CALLS_TO_OBSERVE, _FEW_STEPS, _MANY_STEPS = 310, 2000, 50_000
_DEEPEST_ADAPTOR = 4
_WORTH_RESUMING = 1.0  # seconds of the budget
_DIGIT, _WIDEST_RESULT = 30, 190  # bits of an int with one digit, and of a typed form
# These do not fail for having been hoisted.
_FAIL_ANYWHERE = ("value", "lookup", "layout", "storage", "size", "large")

_URGENT = ("observed", "late float", "late warning", "range", "threads")


class Settings(NamedTuple):
    in_background: bool = False
    hurries: bool = False  # The caller waits for quick code, and only promotion is put off.
    has_budget: bool = False  # Only what is likely to pay is compiled.
    # Only tests choose others than the rest.
    warm_up: int = WARM_UP
    profiles_first: bool | None = None  # By default, if the arguments alone do not say enough.
    forces_exits: bool = False  # Each check also fails when `force_exit`'s count runs out.
    is_strict: bool = False  # A fault in the compiler raises, and no package has to wait.


class Unit:
    max_compiles = 200

    def __init__(self, function: FunctionType, constants: Constants, settings: Settings) -> None:
        self.function, self._constants, self.settings = function, constants, settings
        self._package = package_of(function)
        self.feedback = Feedback()
        self.script = Script.of(function.__code__)
        self.feedback.note_script(self.script)
        self._scripts: dict[Hashable, tuple[CodeType, Script | None]] = {
            (id(self.script.code), ""): (self.script.code, self.script)
        }
        self._nesting: dict[Script, int] = {}  # of the stand-ins for adaptors, in one another
        self._resumed: dict[Script, Script] = {}  # the generator of each resumer
        self._kept: list[object] = []  # what the run-time knows by its address
        self.variants: list[Variant] = []  # Old ones stay, since a call may still be in one.
        self.installed: dict[Place, Variant] = {}
        self._promoting: dict[Variant, int] = {}  # in the background, with their lines
        self._compiles = 0
        self._lock = _thread.allocate_lock()
        self._foreign = 0
        self._clock = self._calls = 0  # as the trial last saw them
        self._was_stepped = self._has_stopped = False
        self._budget = economy.Budget()
        self.given_up: dict[Script, str] = {}  # with the reasons
        self._given_out = {self.script} if self.script.stops else set()  # as generators
        self.kernel = self._make_kernel()

    def _make_kernel(self) -> _runtime.Kernel:
        return _runtime.Kernel(self, self.function, self.script.address, self.settings.warm_up)

    def script_of(self, code: CodeType, fold: str = "", site: Hashable = None) -> Script | None:
        """Each site has a fold or a builtin's code of its own, and so a profile of its own."""
        key = (id(code), fold, site) if fold or site else (id(code), "")
        if key not in self._scripts:
            script = None
            with contextlib.suppress(Refusal):
                script = folds.fold_script(code, fold) if fold else Script.of(code)
                self.feedback.note_script(script)
            self._scripts.setdefault(key, (code, script))
        return self._scripts[key][1]

    def _known_script(self, code: CodeType) -> Script | None:
        return self._scripts.get((id(code), ""), (code, None))[1]

    def task(self, outside: Outside | None = None) -> Task:
        numpy()
        outside = outside or Outside(self._constants)
        return Task(self.script_of, self._known_script, self.feedback, outside, self._package)

    def _names(self) -> set[str]:
        return {name for code, _ in list(self._scripts.values()) for name in code.co_names}

    def start(self, arguments: Sequence[Any], outside: Outside) -> Variant | None:
        """Compiles from the arguments alone. None if the first calls are to give a profile."""
        if self.settings.profiles_first or self.script.stops:
            return None
        task = self.task(outside)
        task.may_wait = self.settings.profiles_first is None
        guesses = list(map(guess_of, arguments))
        for guess, name in zip(guesses, self.script.code.co_varnames, strict=False):
            guess.place = name
        with collector_held_off():
            try:
                rows = [(each,) for each in guesses]
                parts = entries.at_start(task, self.script, self.function, rows)
            except NeedsProfile:
                task.drop_graphs()
                return None
            return self._install(task, parts, (self.script, -1), self.function)

    def _install(
        self, task: Task, parts: list[Part], place: Place, function: FunctionType | None
    ) -> Variant | None:
        """What is left reads no live object, and the code checks all that it assumes."""
        settings, link = self.settings, parts[0].link

        def install() -> Variant:
            was_quick = bool(link and link.variant and link.variant.is_quick)
            made = generate(task, parts, place, function, settings.forces_exits, settings.hurries)
            self._compiles += 1
            self.variants += made
            for each in made:
                if each.link is not None:
                    each.connect()
                    if task.runs(each.link.script)[0]:  # Others rest on one call's arguments.
                        self.feedback.links[each.link.script] = each.link
            if place[1] != HELPER:
                self._link(made[0])
            if made[0].with_quick_code() and not was_quick:
                if place[1] != HELPER and made[0].entries_to_wait:
                    made[0].await_promotion()
                else:  # A helper's callers may be past their own promotion.
                    self.promote(made[0])
            return made[0]

        def job() -> None:
            try:
                with self._compiling(place[0]):
                    install()
            finally:
                _runtime.set_waiting(self.kernel, False)

        # LLVM does one thing at a time, and a large promotion takes long.
        is_busy = any(lines > economy.LARGE for lines in list(self._promoting.values()))
        if not settings.in_background or (settings.hurries and not is_busy):
            return install()
        # On another thread, an import would wait for the GIL after each of its system calls.
        from .codegen import llvm  # noqa: F401

        _runtime.set_waiting(self.kernel, True)
        in_background(job)
        return None

    def _shown(self, script: Script) -> Script:
        """A resumer's time is its generator's."""
        return self._resumed.get(script, script)

    def _link(self, variant: Variant) -> None:
        script, index = variant.place
        self.installed[variant.place] = variant
        _runtime.install(script.address, index, variant.address, self._shown(script).code)
        price = self.settings.warm_up * variant.lines // economy.LARGE
        _runtime.set_price(script.address, price)
        if variant.lines > economy.LARGE and economy.runs_long(script):
            self.feedback.compiled_apart.add(script)

    def _retire(self, variant: Variant) -> None:
        """A helper takes with it all that leads to it."""
        lost = variant.link
        for each in self.live():
            if each is variant or (lost is not None and lost in links.reached(each.calls)):
                if each.link is None:
                    del self.installed[each.place]
                    _runtime.install(each.place[0].address, each.place[1], 0, None)
                    _runtime.set_price(each.place[0].address, 0)
                elif self.feedback.links.get(each.place[0]) is each.link:
                    del self.feedback.links[each.place[0]]

    def _reached(self, others: Iterable[links.Link] = ()) -> list[Variant]:
        installed = list(self.installed.values())
        called = links.reached([*others, *(link for each in installed for link in each.calls)])
        return [*installed, *(each.variant for each in called)]

    def running(self) -> list[Variant]:
        """Those that are installed, and the helpers that they call."""
        return self._reached()

    def live(self) -> list[Variant]:
        """With the helpers that a later compile may call."""
        return self._reached(list(self.feedback.links.values()))

    def _give_up(self, script: Script, reason: str) -> None:
        self.given_up[script] = reason
        _runtime.leave_to_interpreter(script.address)

    @contextlib.contextmanager
    def _compiling(self, script: Script) -> Iterator[None]:
        """A failure leaves the function to the interpreter, and never reaches the program."""
        try:
            yield
        except Refusal as refusal:
            self._give_up(script, str(refusal))
        except Exception as error:
            if faults.is_programs(error):
                raise
            self._give_up(script, f"the compiler raised {error!r}")
            if self.settings.is_strict:
                raise
            faults.log(error)

    def _compiles_of(self, place: Place) -> int:
        return sum(each.place == place for each in self.variants)

    def _is_worn_out(self, place: Place) -> bool:
        return self._compiles_of(place) >= MAX_COMPILES_OF_ONE_PLACE

    def _compile(
        self, place: Place, function: FunctionType | None, build: Callable[[Task], list[Part]]
    ) -> Part | None:
        """Gives the part for the place, if that has new code or soon will."""
        script, made = place[0], None
        if not self._may_go_on(0):
            return None
        if self._is_worn_out(place):
            self._give_up(script, f"it was compiled {MAX_COMPILES_OF_ONE_PLACE} times")
        elif self._lock.acquire(False):
            start = time.thread_time()
            try:
                for variant in self.live():
                    self._absorb(variant)
                with self._compiling(script), protected(script.code), collector_held_off():
                    with examples_kept():
                        task = self.task()
                        task.may_omit = self._compiles_of(place) < _COMPILES_THAT_OMIT
                        parts = build(task)
                    if parts:
                        self._install(task, parts, place, function)
                        made = parts[0]
                    else:
                        task.drop_graphs()
            finally:
                self._budget.compile_seconds += time.thread_time() - start
                self._lock.release()
        return made

    def _replace(self, helper: Variant) -> bool:
        """Compiles it again on its own. False unless its callers can use what it has become."""
        link, place = helper.link, helper.place
        if link is None or not link.script.runs()[0] or self._is_worn_out(place):
            return False
        made = self._compile(place, None, lambda task: entries.for_link(task, link))
        return made is not None and made.link is link

    def _weights(self) -> list[economy.Weights]:
        return [each.weights for each in list(self.installed.values())]

    def _may_go_on(self, seconds: float) -> bool:
        """While it may not, the interpreter gets all that has no compiled code."""
        is_flat = self.settings.has_budget and self._compiles >= economy.MANY_VARIANTS
        is_spent = is_flat and self._budget.left(self.kernel.clock, self._weights()) < seconds
        self._has_stopped = is_spent or self._compiles >= self.max_compiles
        _runtime.set_stopped(self.kernel, self._has_stopped)
        return not self._has_stopped

    @property
    def compile_seconds(self) -> float:
        """Of all compiles but the first, which the miss has timed."""
        return self._budget.compile_seconds

    @property
    def pause(self) -> str:
        """Why it compiles nothing for now, if that is so."""
        if self._compiles >= self.max_compiles:
            return f"stopped after {self._compiles} compiles, so the rest is interpreted"
        spent = f"{self._budget.compile_seconds:.1f} s"
        return f"paused after {spent}, so the rest is interpreted for now" * self._has_stopped

    def _absorb(self, variant: Variant) -> None:
        """A check before a loop fails only once, however long the loop then runs."""
        for check, count in variant.failures():
            is_early = check.reason in ("range", "float", "errstate", "value", "size", "large")
            is_due = is_early or check.hoisted_from or count >= HOT_EXIT
            if is_due and self._mark(variant, check) and variant.link is not None:
                variant.link.is_stale = True

    def _mark(self, variant: Variant, check: Check) -> bool:
        """Whether another compile can do better."""
        feedback = self.feedback
        if check.reason in ("digits", "NaN", "unset", "kept error"):
            feedback.failed.add((check.site[0], check.reason))
        if check.reason in (*CHANGED, "digits") or variant.is_surprised_at(check.site):
            return True
        if any(feedback.learnt.get(origin, 0) > variant.time for origin in check.origins):
            feedback.failed.add((check.site[0], "mixed"))
            return True
        if check.hoisted_from is not None:
            feedback.failed.add((check.site, "hoisted"))
        elif check.reason in ("after", "raise"):
            return variant.has_new_exceptions()
        if check.reason in ("float", "late float", "errstate"):
            feedback.failed.add((None, "float"))
        elif check.reason in NEVER_MARKED:
            return check.hoisted_from is not None or check.reason == "unseen"
        elif check.hoisted_from is None or check.reason in _FAIL_ANYWHERE:
            feedback.failed.add((check.site, check.reason))
        return True

    def exits(self) -> collections.Counter[str]:
        counts: collections.Counter[str] = collections.Counter()
        for variant in self.variants:
            for check, count in variant.failures():
                if text := reasons.describe(check):
                    counts[text] += count
        return counts

    # The run-time calls the rest.

    def compile_start(self, script: Script, function: FunctionType) -> None:
        guesses = [script.profile.get((-1, place), ()) for place in range(script.parameters)]
        is_fixed = function is self.function or is_permanent(function)

        def build(task: Task) -> list[Part]:
            parts = entries.at_start(task, script, function, guesses, is_fixed)
            generator = self._resumed.get(script)
            if generator and not economy.is_worth_a_resumer(task, parts, generator):
                _runtime.leave_to_interpreter(script.address)  # The run-time then resumes it.
                return []
            return parts

        self._compile((script, -1), function if is_fixed else None, build)

    def compile_loop(
        self, script: Script, index: int, function: FunctionType, values: dict[int, Any]
    ) -> None:
        # Once a part is compiled, the profile no longer has all that it does for an item.
        is_new = script.stops and not any(each.place[0] is script for each in self.variants)
        is_light = is_new and economy.is_light(script, script in self._given_out, self.given_up)
        if is_light and not self.settings.is_strict:
            self._give_up(script, "it is a generator that does little for each item")
            return
        self._compile(
            (script, index), None, lambda t: entries.at_loop(t, script, index, function, values)
        )

    def promote(self, variant: Variant) -> None:
        def job() -> None:
            start = time.thread_time()
            try:
                with self._compiling(variant.place[0]):
                    variant.promote()
            finally:
                self._promoting.pop(variant, None)
            self._budget.compile_seconds += time.thread_time() - start

        if self.settings.in_background:
            self._promoting[variant] = sum(each.lines for each in variant.with_quick_code())
            in_background(job)
        elif self._may_go_on(0):
            with protected(variant.place[0].code):
                job()

    def exited(
        self,
        variant: Variant,
        number: int,
        failures: int,
        waste: int,
        seen: tuple[Any, ...],
        errors: int,
        may_compile: bool,
    ) -> None:
        check = variant.checks[number]
        if self.settings.forces_exits:
            _runtime.force_exit(left := _runtime.force_exit(-1))
            if left >= 0:
                return
        if check.reason in CHANGED:
            self.feedback.note_change(seen[0], variant.time)
        elif seen:
            self.feedback.learn(check.origins, seen[0], self._names())
        is_urgent = check.reason in _URGENT or check.reason in CHANGED
        is_often = failures >= (2 if waste > WARM_UP else HOT_EXIT)
        is_costly = is_often and waste >= self.settings.warm_up
        is_due = is_urgent or is_costly or (check.hoisted_from and failures > 1)
        if is_due and variant in self.live():
            self._absorb(variant)
            if self._mark(variant, check) and not (may_compile and self._replace(variant)):
                self._retire(variant)
        if check.reason in ("late float", "late warning"):
            reasons.warn_late(check, errors)

    @faults.contained()
    def sampled(self, script: Script, index: int, place: int, value: object) -> None:
        numpy()
        key, bits = (index or -1, place), value.bit_length() if type(value) is int else 0
        guess = WIDE if bits > LONG_BITS else guess_of(value).detached()
        earlier = script.profile.get(key, ())
        if key == (-1, 0) and script.code.co_name == "__init__":
            layouts.reserve_places(guess.cls)
        if type(value) is float and value != value and index:
            self.feedback.failed |= {(script, "NaN"), ((script, index), "NaN")}
        if bits > _DIGIT:
            self.feedback.failed.add((script, "digits"))
        for reason, most in ("overflow", 63), ("long", _WIDEST_RESULT):
            if bits > most and index and script.steps[index].name not in ("LOAD_FAST", "CALL"):
                self.feedback.failed.add(((script, index), reason))
        if 63 < bits <= LONG_BITS:
            guess.example, earlier = value, (guess, *earlier)
        script.profile[key] = distinct([*earlier, guess])

    @faults.contained((0, False))
    def callee(self, function: FunctionType, is_hot: bool) -> tuple[int, bool]:
        """The address of its script, zero if it has none, or minus the calls to wait for.

        The second item says whether a long call counts for many.
        """
        self._kept.append(function.__code__)
        if is_compilers(function):
            return 0, False
        if not is_hot and not self.settings.is_strict and is_foreign(function, self._package):
            package = package_of(function)
            if package in _SELDOM_LOOP or self._foreign == _MOST_EAGER:
                return -_FOREIGN_CALLS, package not in _SELDOM_LOOP
            self._foreign += 1
        script = self.script_of(function.__code__)
        return script.address if script else 0, False

    @faults.contained((0, False))
    def unforeseen_callee(self, function: FunctionType, is_hot: bool) -> tuple[int, bool]:
        """A package's C code calls back for long work that it does once, such as a compile."""
        if is_hot or not is_foreign(function, self._package) or is_compilers(function):
            return self.callee(function, is_hot)
        self._kept.append(function.__code__)
        return -_FOREIGN_CALLS, False

    @faults.contained((None, 0, False))
    def fold(
        self, consumer: object, code: CodeType, caller: Script, index: int
    ) -> tuple[object, int, bool]:
        gathers = any(consumer is each for each in folds.GATHERING)
        name = "list" if gathers else folds.NAMES.get(id(consumer))
        is_plain = consumer is sorted or not caller.steps[index].value
        script = self.script_of(code, name, (caller, index)) if name and is_plain else None
        return (consumer, script.address, gathers) if script else (None, 0, False)

    @faults.contained((None, 0))
    def stand_in(self, cls: type, consumer: Script, index: int) -> tuple[object, int]:
        """The function that makes a turn of such an iterator, and its script for this loop."""
        function = adaptors.STAND_INS[cls]
        depth = self._nesting.get(consumer, 0) + 1
        if depth > _DEEPEST_ADAPTOR:
            return None, 0
        script = self.script_of(function.__code__, "", (consumer, index))
        assert script is not None
        self._nesting[script] = depth
        return function, script.address

    @faults.contained()
    def regex(self, pattern: re.Pattern[Any]) -> object:
        with protected():
            from .frontend import regexes

            return regexes.translate(pattern)

    @faults.contained((None, 0))
    def resumer(self, generator: Script) -> tuple[object, int]:
        """The function that gives a builtin the next item, and its script for this generator."""
        function = callers.next_for_builtin
        script = self.script_of(function.__code__, "", generator)
        if script is None or not generator.returns_none():
            return None, 0
        self._resumed[script] = generator
        return function, script.address

    def adopted(self, generator: Script) -> None:
        self._given_out.add(generator)

    def unwrapped(self, decorated: Any) -> Any:
        self._kept.append(decorated)
        return unwrap(decorated) if is_native(decorated) else None

    def is_warming_up(self, clock: int, epoch: int) -> bool:
        """Whether the last call was mostly stepped, or soon will be, with a compile in sight."""
        if any(each not in self.given_up for each in list(self._given_out)):
            return True  # The trial would time only the making of the generator.
        if self.script.stops:
            return False
        steps, self._clock = clock - self._clock, clock
        self._calls += 1
        self._was_stepped = steps > _MANY_STEPS or self._has_stopped
        self._budget.note_call(steps)
        if self._has_stopped and not self._may_go_on(_WORTH_RESUMING):
            return False
        variant = self.installed.get((self.script, -1))
        if variant is not None and not epoch and variant.generic_sites:
            return self._calls < _CALLS_TO_OBSERVE
        is_stepped = steps > _FEW_STEPS or (variant is None and not epoch)
        return is_stepped and clock - epoch < 5 * self.settings.warm_up

    def may_be_slower(self) -> bool:
        gains_little = economy.gains_little(self._weights(), self._was_stepped)
        return self._budget.is_mostly_stepped or gains_little
