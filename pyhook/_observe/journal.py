"""What has happened at one site."""

from __future__ import annotations

import contextlib
import logging
import weakref
from collections import deque

from pyhook import _core

_log = logging.getLogger("pyhook")


class Journal:
    def __init__(self, site):
        self._site = weakref.ref(site)
        self.recent = deque(maxlen=32)

    def _note(self, text, level=logging.INFO):
        self.recent.append(text)
        _log.log(level, "%s %s", self._site().name, text)

    def _failures(self, held, frame):
        found = _core.list_failures(self._site().cache, held.native, frame._described())
        return "; ".join(f"{held.checks[i].expr.stringify()} fails {held.checks[i].guard!r}" for i, _ in found[:5])

    def is_watched(self):
        return _log.isEnabledFor(logging.INFO)

    def reset(self):
        self.recent.clear()

    def missed(self, frame, caller):
        held = list(self._site().held.values())
        self._note("missed: " + (self._failures(held[-1], frame) if held else "first call"))

    def compiling(self):
        return contextlib.nullcontext()

    def compiled(self, held):
        self._note("compiled")

    def skipped(self, held):
        self._note(held.reason)

    def refused(self, held, error, reason, *, raises):
        self._note(f"fell back: {reason}", logging.WARNING if held else logging.INFO)

    def changed_while_compiling(self, held, frame):
        self._note(f"fell back: state changed while compiling: {self._failures(held, frame)}")

    def fell_back(self, kind, reason):
        self._note(f"fell back: {reason}")

    def limit_reached(self, is_first):
        self._note("reached max_entries", logging.WARNING if is_first else logging.INFO)

    def target_declined(self, held, fallback):
        self._note(f"fell back: {fallback}")

    def trial_ended(self, held, won):
        self._note(f"trial {'won' if won else 'lost'} {held.trial_ns}")

    def dropped(self, held):
        self._note("dropped an entry")

    def debugger_seen(self):
        self._note("fell back: a debugger is tracing")
