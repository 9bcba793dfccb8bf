"""The machine code and the record of a loop that may run on several threads."""

from __future__ import annotations

import array
from collections.abc import Iterable
from typing import Any

from .codegen.lowering import Module
from .codegen.machine_code import MachineCode
from .ir.graph import Function
from .reasons import position

# src/native/parallel.cpp has these, and the words of a site.
_VERDICTS = (
    "has not run",
    "on several threads",
    "too short for threads",
    "bound by memory",
    "its turns overlap in memory",
    "another thread or process can reach what it writes",
    "a check has failed",
)
_VERDICT, _WORDS = 1, 5


class LoopSite:
    def __init__(self, site: Any, function: Function) -> None:
        self.site, self._code = site, MachineCode(Module(function, False).text, 2)
        self._words = array.array("q", [self._code.address] + [0] * (_WORDS - 1))
        self.address = self._words.buffer_info()[0]

    @property
    def verdict(self) -> str:
        """On the last time that it was looked at."""
        return _VERDICTS[self._words[_VERDICT]]


def describe(sites: Iterable[LoopSite]) -> str:
    found = {position(each.site): each.verdict for each in sites if each.verdict != _VERDICTS[0]}
    return ", ".join(f"{where} ({verdict})" for where, verdict in found.items())
