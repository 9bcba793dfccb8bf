"""Asks the compiler about one call, and turns its answer into an entry."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from pyhook import _core
from pyhook import guards as g
from pyhook._entry import SKIP, Compiler, Entry, parameter_names, positional_target
from pyhook._errors import (
    AnswerTypeError,
    AnswerValueError,
    BadAnswer,
    CompileError,
    Refusal,
    type_name,
)
from pyhook._held import Held
from pyhook.guards._nodes import Check, flatten
from pyhook.guards._tensors import KindGuard

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from pyhook._frame import Frame
    from pyhook._quota import Owner
    from pyhook._site import Site

# State is scanned before a compiler runs, in case it leaves the guards to us. After this many
# scans in a row went unused, that stops.
_MOST_UNUSED_SCANS = 4


class Compilation:
    def __init__(self, site: Site, frame: Frame, compiler: Compiler, owner: Owner | None) -> None:
        self._site = site
        self._frame = frame
        self._compiler = compiler
        self._owner = owner
        self._started = time.perf_counter()

    def run(self) -> object:
        """What `Site.miss` answers."""
        frame = self._frame
        try:
            held = self._compile_or_refuse()
            outcome = frame._outcome
            if outcome is None:
                return held and held.native
            if outcome.error is not None:
                raise outcome.error
            if held is None or not held.is_compiled:
                assert self._site.cache is not None
                _core.count_fallback(self._site.cache)
                self._site.journal.ran_while_recording(held)
            return (outcome.result,)
        finally:
            frame._may_run = False
            outcome = frame._outcome = None  # an exception's traceback leads back here

    def _compile_or_refuse(self) -> Held | None:
        options, frame = self._site.options, self._frame
        try:
            with self._site.journal.compiling():
                answer = self._ask()
            return self._accept(answer)
        except Exception as error:
            if isinstance(error, (BadAnswer, *options.reraise)):
                raise
            if frame._outcome is not None and frame._outcome.error is not None:
                self._site.journal.fell_back("raised", "the recorded call raised an exception")
                return None
            return self._refuse(error)

    def _ask(self) -> object:
        site, frame = self._site, self._frame
        if site.options.built_in:
            return self._compiler(frame)
        scanned = site.unused_scans < _MOST_UNUSED_SCANS
        if scanned:
            frame._scan_now()
        answer = self._compiler(frame)
        if not frame._scan_was_used and not (isinstance(answer, Entry) and answer.guards is None):
            site.unused_scans += 1
            return answer
        site.unused_scans = 0
        if scanned or not isinstance(answer, Entry):
            return answer
        # Nothing shows that the state now is the state that the compiler saw.
        if not frame._may_run:
            raise Refusal("its state was not scanned before the compiler ran", retry=True)
        frame._scan_now()
        return self._compiler(frame)

    def _accept(self, answer: object) -> Held | None:
        site, frame = self._site, self._frame
        if answer is None:
            site.journal.fell_back("declined", "the compiler answered None")
            return None
        if answer is SKIP:
            held = Held([], None, kind="skipped", reason="the compiler answered SKIP")
            self._keep(held)
            site.journal.skipped(held)
            return held
        if not isinstance(answer, Entry):
            raise AnswerTypeError(
                f"compiler: expected it to answer an Entry, None or SKIP, got {type_name(answer)}"
            )
        target = positional_target(answer.target, frame.f_code)
        held = Held(self._checks(answer), target, on_trial=site.options.trial)
        if (site.options.built_in or frame._scan_was_used) and not self._matches(held):
            site.journal.changed_while_compiling(held, frame)
            return None
        if self._keep(held):
            site.journal.compiled(held)
        return held

    def _checks(self, answer: Entry) -> list[Check]:
        nodes = answer.guards
        if nodes is None:
            nodes = self._frame._inferred().nodes("value", "static")
        elif isinstance(nodes, dict):
            from pyhook.guards._parser import resolve

            nodes = [g.GuardNode(guard, [resolve(k, self._frame)]) for k, guard in nodes.items()]
        try:
            return self._flatten(nodes)
        except ValueError as error:
            raise AnswerValueError(error) from None

    def _flatten(self, nodes: Iterable[g.GuardNodeBase]) -> list[Check]:
        if self._owner is not None and self._site.quota.is_spent():
            nodes = [self._owner.pin(), *nodes]
        return flatten(nodes)

    def _matches(self, held: Held) -> bool:
        assert self._site.cache is not None
        return not _core.list_failures(self._site.cache, held.native, self._frame._described())

    def _keep(self, held: Held) -> bool:
        held.seconds = time.perf_counter() - self._started
        if self._owner is not None:
            held.maker = id(self._owner.value)
            held.owner = held.maker if self._owner.is_pinned_by(held.checks) else None
        if self._frame._scan_was_used or not self._frame._may_run:
            self._site.quota.guards_are_inferred = True
        try:
            return self._site.keep(held, self._frame.f_code)
        except ValueError as error:  # a local that the function does not have
            raise AnswerValueError(error) from None

    def _refuse(self, error: Exception) -> Held | None:
        site = self._site
        refusal = error if isinstance(error, Refusal) else Refusal(_describe(error))
        reason = str(refusal)
        if not site.options.fallback:
            site.journal.refused(None, error, reason, raises=True)
            raise CompileError(f"{site.name} could not be compiled: {reason}") from error
        held = None
        if not refusal.retry:
            if refusal.guards is not None:
                held = Held(self._flatten(refusal.guards), None, kind="refused", reason=reason)
            # Guards that fail already would have every call compiled again.
            if held is None or not self._matches(held):
                held = Held(self._flatten(_kinds(self._frame)), None, kind="refused", reason=reason)
            self._keep(held)
        site.journal.refused(held, error, reason, raises=False)
        return held


def _describe(error: Exception) -> str:
    try:
        return f"the compiler raised {type_name(error)}: {error}"
    except Exception:
        return f"the compiler raised {type_name(error)}"


def _kinds(frame: Frame) -> Iterator[g.GuardNode]:
    most_extras = 16
    code = frame.f_code
    for index, name in enumerate(parameter_names(code)):
        value, expr = frame._arguments[index], g.LocalVarExprNode(name)
        yield g.GuardNode(KindGuard(value), [expr])
        # A model's tensors arrive in *args and **kwargs.
        if index >= code.co_argcount + code.co_kwonlyargcount:
            items = list(value.items() if type(value) is dict else enumerate(value))
            for key, item in items[:most_extras]:
                yield g.GuardNode(KindGuard(item), [g.ItemExprNode(expr, g.ConstantExprNode(key))])
