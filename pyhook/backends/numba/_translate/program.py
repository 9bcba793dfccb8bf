"""What is known about a function and its helpers: tables that only widen, and one pass's output."""

from __future__ import annotations

import types
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

from llvmlite import ir

from pyhook.compiler import Refusal

from .. import _kinds as k
from .._abi import ABI
from .._blueprint import Blueprint, Location, Site
from .._scope import Scope
from .frontend import Body

_MAX_FUNCTIONS = 200
_Item = TypeVar("_Item")


class Callee(NamedTuple):
    """Code to compile: a function's own, or that of something nested in it."""

    function: k.Path  # whose globals it reads
    code: types.CodeType
    fold: str | None = None  # what becomes of the items that a generator expression yields
    stands_for: Location | None = None  # set if the code is pyhook's, doing the job of a builtin


class Instance(NamedTuple):
    """A callee for one row of argument kinds."""

    callee: Callee
    parameters: tuple[tuple[str, k.Kind], ...]


class Program:
    def __init__(self, scope: Scope, emit: Callable[[Program, Instance, Any], None]) -> None:
        self.scope = scope
        self.emit = emit  # fills in the LLVM function of an instance
        self.copies_loops = False  # which changes no kind, so it waits for the last pass
        self.recursive: set[Hashable] = set()
        self.predictions: dict[Hashable, Any] = {}
        self._bodies: dict[types.CodeType, Body] = {}
        self._kinds: dict[Hashable, k.Kind] = {}
        self._cells: dict[Hashable, int] = {}
        self._merged_into: dict[int, int] = {}
        self._input_kinds: dict[k.Path, k.Kind] = {}
        self.begin_pass()

    def begin_pass(self) -> None:
        self.settled = True
        self.module = ir.Module()
        self.functions: dict[Hashable, Any] = {}
        self.in_progress: set[Hashable] = set()
        self.sites: dict[Site, int] = {}
        self.allocated: dict[k.Kind, int] = {}
        self.written: set[k.Path] = set()
        self.written_lists: set[int] = set()
        self.irreversible_at = ABI.exposure_none
        self.runs_constructor = False
        self.does_numpy_floats = False
        self.compares_floats = False
        self._inputs: dict[k.Path, int] = {}
        self._consulted: set[Hashable] = set()

    def body(self, code: types.CodeType) -> Body:
        if len(self.functions) > _MAX_FUNCTIONS:
            raise Refusal(f"it needs more than {_MAX_FUNCTIONS} compiled helpers")
        if code not in self._bodies:
            self._bodies[code] = Body(code)
        return self._bodies[code]

    def kind_at(self, key: Hashable) -> k.Kind:
        self._consulted.add(key)
        return self._kinds.get(key, k.NEVER)

    def widen(self, key: Hashable, kind: k.Kind) -> k.Kind:
        """Another pass is needed if this one has already relied on the narrower kind."""
        old = self._kinds.get(key, k.NEVER)
        new = self.join(old, kind)
        if new != old:
            k.check_size(new)
            self._kinds[key] = new
            self.settled &= key not in self._consulted
        return self.kind_at(key)

    def join(self, left: k.Kind, right: k.Kind) -> k.Kind:
        return k.join(left, right, self.merge_lists)

    def open_list(self, origin: Hashable) -> k.OpenList:
        """All the lists that come from one place share an item kind."""
        return k.OpenList(self._root(self._cells.setdefault(origin, len(self._cells))))

    def item_kind(self, kind: k.OpenList) -> k.Kind:
        return self.kind_at(self._root(kind.cell))

    def widen_items(self, kind: k.OpenList, item: k.Kind) -> k.Kind:
        return self.widen(self._root(kind.cell), k.counted(item))

    def merge_lists(self, left: k.OpenList, right: k.OpenList) -> k.OpenList:
        kept, gone = sorted((self._root(left.cell), self._root(right.cell)))
        if kept != gone:
            self._merged_into[gone] = kept
            self.settled = False
            self.widen(kept, self.kind_at(gone))
        return k.OpenList(self._root(kept))

    def _root(self, cell: int) -> int:
        while cell in self._merged_into:
            cell = self._merged_into[cell]
        return cell

    def opened(self, kind: k.Kind, origin: Hashable) -> k.Kind:
        """`kind`, with room for its lists to come to hold other items."""
        if isinstance(kind, k.List):
            opened = self.open_list(origin)
            self.widen_items(opened, self.opened(kind.item, (origin, "item")))
            return opened
        places = iter(range(len(k.children(kind))))
        return k.rebuild(kind, lambda child: self.opened(child, (origin, next(places))))

    def closed(self, kind: k.Kind, depth: int = 0) -> k.Kind:
        """`kind` as it stands now, in the form that is stored."""
        if depth > k.MAX_NESTING:
            raise Refusal("a list holds itself, or is nested too deep")
        if isinstance(kind, k.OpenList):
            written = self._root(kind.cell) in map(self._root, self.written_lists)
            return k.List(self.closed(self.item_kind(kind), depth + 1), written)
        return k.rebuild(kind, lambda child: self.closed(child, depth + 1))

    def input(self, path: k.Path, kind: k.Kind) -> tuple[k.Kind, int]:
        """The input's open kind, and its offset among the words that the kernel passes."""
        if path not in self._inputs:
            self._inputs[path] = sum(k.width(self._input_kinds[each]) for each in self._inputs)
            self._input_kinds[path] = self.opened(kind, path)
        return self._input_kinds[path], self._inputs[path]

    def blueprint(self, result: k.Kind, machine_code: bytes, may_give_up: bool) -> Blueprint:
        sites = (
            site._replace(
                operands=tuple(map(self.closed, site.operands)), result=self.closed(site.result)
            )
            for site in self.sites
        )
        inputs = tuple((path, self.closed(self._input_kinds[path])) for path in self._inputs)
        lists = (each for _, kind in inputs for each in k.walk(kind) if isinstance(each, k.List))
        if self.runs_constructor and any(each.written for each in lists):
            raise Refusal("it changes a list, which the __init__ of its exception may change too")
        return Blueprint(
            reads=tuple(self.scope.reads.values()),
            machine_code=machine_code,
            inputs=inputs,
            result=self.closed(result),
            sites=tuple(sites),
            allocated=tuple(map(self.closed, self.allocated)),
            written=frozenset(self.written),
            recursive=bool(self.recursive),
            may_give_up=may_give_up,
            irreversible_at=self.irreversible_at,
            does_numpy_floats=self.does_numpy_floats,
            compares_floats=self.compares_floats,
        )


def number(table: dict[_Item, int], item: _Item) -> Any:
    """The item's index in one of the kernel's tables."""
    return ir.IntType(64)(table.setdefault(item, len(table)))
