"""What happens on a miss: record the real call, trace it, and compile that.

A call is traced only if all its effects are writes that can be undone, and made again on a hit.
"""

import abc
from collections.abc import Callable, Iterable, Sequence
from typing import ClassVar

from pyhook import Entry, Frame
from pyhook import guards as g
from pyhook.backends._tracing.background import Background
from pyhook.backends._tracing.paths import CallPaths, Path
from pyhook.backends._tracing.recorder import TracingRecorder, guard_on, visible
from pyhook.backends._tracing.threads import is_alone
from pyhook.backends._tracing.variation import Variation
from pyhook.compiler import (
    Backend,
    CallExpr,
    Effect,
    EffectKind,
    FunctionCache,
    Place,
    Refusal,
    Write,
    settings_of,
)

_FIRST_USE_CALLS = 3
_EXACT_REFUSALS = 4
_MOST_UNUSED_ENTRIES = 5


class FinalRefusal(Refusal):
    """A trace with more constants would end in the same way."""


class Miss(abc.ABC):
    """One call that no entry matched. A library fills in how to trace and compile it."""

    library: ClassVar[str]
    title: ClassVar[str]  # the library's name in messages
    takes_operands: ClassVar[bool] = False  # NumPy arguments become inputs of the graph.

    def __init__(self, frame: Frame, variation: Variation) -> None:
        self.frame = frame
        self.cache = FunctionCache(frame)
        self.variation = variation
        self.paths = CallPaths(frame)
        self.modes = self.mode_guards()
        self.varying = variation.varying_numbers(self.paths)
        inputs = {label for label, path in self.varying.items() if self.may_be_input(path)}
        self.recorder = TracingRecorder(
            frame,
            self.library,
            inputs,
            operands=self.takes_operands,
            on_tensor=self.tensor_watcher(),
        )
        self.background: Background | None = None  # if the compile is to go there
        self.result: object = None
        self._token = object()

    def mode_guards(self) -> list[g.GuardNode]:
        return settings_of(self.library).guards()

    def may_be_input(self, number: Path) -> bool:
        return True

    def tensor_watcher(self) -> Callable[[Place], object] | None:
        """What gets the place of each tensor, before the call can change it."""
        return None

    def record(self) -> None:
        """Runs the call for real."""
        settings = settings_of(self.library).current()
        self.result = self.recorder.record()
        if settings_of(self.library).current() != settings:
            self.note_write(f"one of {self.title}'s settings changed", verb="leaves")

    def real_outcome(self, traced: list[Write]) -> tuple[object, ...]:
        """What the real run returned, and stored where a trace made these writes."""
        return visible(self.result, self.recorder.real_counterparts(traced))

    def note_write(self, subject: str, verb: str) -> None:
        self.recorder.effects.append(Effect(EffectKind.WRITE, subject, verb=verb))

    def unsupported(self) -> str | None:
        """Why a tensor that the call read rules out a trace."""
        return None

    @abc.abstractmethod
    def compile(self) -> Entry:
        """Raises `Refusal` where one graph cannot stand for the call."""

    @abc.abstractmethod
    def refusal_guards(self, tensor: object) -> list[g.GuardBase]:
        """A refusal lasts while a tensor that the call read passes these."""

    def refused(self) -> list[g.GuardNodeBase]:
        """The guards under which a refusal lasts, so that removing its cause ends it."""
        nodes = [*self.recorder.guards(), *self.modes]
        for place in self.recorder.tensors:
            nodes += [guard_on(place, guard) for guard in self.refusal_guards(place.value)]
        return nodes

    def require_few_values(self, constants: Sequence[Place]) -> None:
        """Refuses once values that have to be compiled in have changed too often."""
        # Arrays are told apart by the miss that read them, since their addresses are reused.
        values = frozenset(
            (place.label, repr(place.value) if type(place.value) in (int, float) else self._token)
            for place in constants
        )
        if constants and not self.variation.history.allows_constant("constants", values):
            raise Refusal(f"{constants[0].label} keeps changing, and can only be a constant")

    def value_guards(self, places: Iterable[Place]) -> list[g.GuardNode]:
        return [guard_on(place, g.ValueMatchGuard(place.value)) for place in places]


def _may_be_set_up(effects: Iterable[Effect]) -> bool:
    """A set-up for a stand-in may call anything, but then it stores what it has found."""
    kinds = {each.kind for each in effects}
    return EffectKind.WRITE in kinds if EffectKind.CALL in kinds else bool(kinds)


class TracingBackend(Backend, abc.ABC):
    compiles_in_background = True

    def __init__(self, model_class: type | None = None) -> None:
        self.variation = Variation(model_class)
        self._background = Background()
        self._effects: set[tuple[Effect, bool]] = set()
        self._retries = 0
        self._refusals = 0
        self._hits = 0
        self._unused_entries = 0  # that write, and were made since the last hit

    @abc.abstractmethod
    def start(self, frame: Frame) -> Miss: ...

    def __call__(self, frame: Frame) -> Entry | None:
        miss = self.start(frame)
        if failure := self._background.failure:
            miss.cache.notes["compiles on the caller's thread, since"] = failure
        elif miss.cache.background:
            miss.background = self._background
        miss.record()
        # This comes first, since operations on such a tensor have effects of their own.
        if reason := miss.unsupported():
            raise self._refusal(miss, reason)
        writes = [write for write in miss.recorder.real_writes if write.lasts]
        has_new_counter = bool(writes) and self.variation.note_changes(miss.paths, miss.recorder)
        effects, is_traced = miss.recorder.effects, False
        written = [write.effect for write in writes]
        if written and not effects:
            # Most writes are a set-up. For the rest, the next call shows which sizes vary.
            if self._may_be_first_use({(each, False) for each in written}, has_new_counter):
                return self._try_again(miss, f"has a side effect: {written[0]}")
            self._require_replay(miss, written[0])
        if not effects:
            try:
                with miss.recorder.rewound(writes):
                    entry = miss.compile()
            except Refusal as refusal:
                if refusal.retry:
                    raise
                effects, is_traced = miss.recorder.traced_effects, True
                if not _may_be_set_up(effects):
                    raise self._refusal(miss, str(refusal)) from None
            else:
                self._retries = 0
                return entry
        reason = f"has a side effect: {effects[0]}" + ", when it is traced" * is_traced
        is_first_use = self._may_be_first_use({(effect, is_traced) for effect in effects})
        self._effects |= {(effect, False) for effect in written}
        if not is_first_use:
            raise self._refusal(miss, reason)
        return self._try_again(miss, reason)

    def _require_replay(self, miss: Miss, effect: Effect) -> None:
        if not is_alone():  # They would see the writes being undone, and then a trace's.
            reason = f"has a side effect while another thread runs the program's code: {effect}"
            alone = CallExpr(is_alone, label="whether no other thread runs the program's code")
            miss.modes.append(g.GuardNode(g.ValueMatchGuard(False), [alone]))
            raise self._refusal(miss, reason)
        hits = miss.cache.stats().hits + self._background.waits
        self._unused_entries = self._unused_entries + 1 if hits == self._hits else 1
        self._hits = hits
        if self._unused_entries > _MOST_UNUSED_ENTRIES:
            reason = f"has a side effect that keeps each call from being like the last: {effect}"
            raise self._refusal(miss, reason)

    def _try_again(self, miss: Miss, reason: str) -> Entry | None:
        if miss.cache.fallback:  # Otherwise a refusal would be an error, and this is none yet.
            raise Refusal(f"{reason}; will be tried again", retry=True)
        return None

    def _may_be_first_use(self, effects: set[tuple[Effect, bool]], is_news: bool = False) -> bool:
        """Whether these effects could be a library's set-up, or a warning that it gives once."""
        if (effects & self._effects and not is_news) or self._retries >= _FIRST_USE_CALLS:
            return False
        self._effects |= effects
        self._retries += 1
        return True

    def _refusal(self, miss: Miss, reason: str) -> Refusal:
        """State that differs on every call, such as a counter, would have each call recorded.

        So after a few refusals, one covers all calls with the same kinds of argument.
        """
        self._refusals += 1
        state = miss.refused()
        return Refusal(reason, guards=state if self._refusals <= _EXACT_REFUSALS else None)
