"""The compiler of one decorated function: finds or makes a blueprint, and links it."""

from __future__ import annotations

import dis
from typing import Any

import numpy as np

from pyhook import Entry
from pyhook.compiler import Backend, FunctionCache, History, Refusal

from . import _kinds as k
from . import _store
from ._blueprint import Blueprint
from ._link import link
from ._scope import ROOT, Scope, digest


class Compiler(Backend):
    """Numbers, strings and the strides of views are relied on, until they are seen to change."""

    def __init__(self) -> None:
        self._history = History()
        self._changing: set[k.Path] = set()
        self._compiles_for_changes = 0

    def __call__(self, frame: Any) -> Entry:
        if int(np.__version__.partition(".")[0]) < 2:
            raise Refusal(f"the Numba back end needs NumPy 2, not {np.__version__}", guards=[])
        changing = len(self._changing)
        scope = Scope(frame, self._may_freeze)
        try:
            signature = self._signature(frame, scope)
            stored = _store.load(signature)
            found = self._reuse(frame, stored)
            if found is None:
                from ._translate import translate  # imports Numba

                blueprint = translate(scope)
                _store.save(signature, [*stored, blueprint])
            else:
                blueprint, scope = found
        except Refusal as refusal:
            raise Refusal(str(refusal), guards=scope.nodes) from refusal.__cause__
        finally:
            self._compiles_for_changes += len(self._changing) > changing
        self._note(FunctionCache(frame).notes, blueprint, scope, from_disk=found is not None)
        return Entry(link(blueprint, scope), scope.nodes)

    def _may_freeze(self, path: k.Path, value: object) -> bool:
        if self._history.varies(path, k.spell(value)):
            self._changing.add(path)
        # After one recompile for a changed value, treat all scalars as inputs.
        return path not in self._changing and not self._compiles_for_changes

    @staticmethod
    def _signature(frame: Any, scope: Scope) -> str:
        """Reads the arguments that the code mentions. The others need no guard."""
        code = frame.f_code
        mentioned = set(code.co_cellvars)
        for instruction in dis.get_instructions(code):
            if instruction.opcode in dis.haslocal:
                names = instruction.argval
                mentioned.update(names if isinstance(names, tuple) else [names])
        kinds = [
            k.describe(scope.read((("argument", index),))) if name in mentioned else ""
            for index, name in enumerate(code.co_varnames[: len(frame.arguments)])
        ]
        scope.read(ROOT)
        return f"{digest(code)}{kinds}"

    def _reuse(self, frame: Any, stored: list[Blueprint]) -> tuple[Blueprint, Scope] | None:
        for blueprint in stored:
            scope = Scope(frame, self._may_freeze)
            if self._matches(blueprint, scope):
                return blueprint, scope
        return None

    def _matches(self, blueprint: Blueprint, scope: Scope) -> bool:
        for path, expected, scope.location in blueprint.reads:
            try:
                kind = scope.read(path)
            except Refusal:
                return False
            if kind != expected:
                if path[-1][0] == "cell":  # closures of one function can then share their code
                    self._changing.add(path)
                return False
        return True

    def _note(
        self, notes: dict[str, object], blueprint: Blueprint, scope: Scope, from_disk: bool
    ) -> None:
        notes["machine code"] = "loaded from the disk cache" if from_disk else "compiled"
        fetched = [scope.places[path] for path, _ in blueprint.inputs if len(path) > 1]
        if fetched:
            notes["read on each call"] = ", ".join(place.label for place in fetched)
