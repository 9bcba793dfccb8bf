"""The rules that give instructions and library functions typed forms.

A rule takes the builder and the operands. It gives the result, NULL if there is none, or None if
it does not apply. It makes all its checks before its one effect.
"""

from __future__ import annotations

import bisect
import collections
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from ..frontend.script import Script
from ..ir.graph import Op
from .values import Boxed, Value

Rule = Callable[..., Any]
R = TypeVar("R", bound=Rule)

INSTRUCTIONS: dict[str, list[Rule]] = collections.defaultdict(list)
FUNCTIONS: dict[int, list[Rule]] = collections.defaultdict(list)  # by the function's identity
FINDERS: list[Callable[[Any], Rule | None]] = []  # for functions that no list could name
CALLABLES: dict[type, Rule] = {}  # for the instances of a builtin class
TAKE_DEFERRED: set[Rule] = set()
TAKE_ITEMS: set[int] = set()  # the functions whose rules take a list that is not allocated
RANKS: dict[str, int] = {}  # The rules of a module with a lower one are tried first.
LEAVE = object()  # A rule's answer that the step seldom runs, and is left to the interpreter.
_kept: list[object] = []


class Inline(NamedTuple):
    """A rule's answer that Python code is to be compiled in."""

    function: Boxed
    script: Script
    arguments: list[Value]  # and the cells, if the function is virtual
    start: int = 0  # the first step
    is_native: bool = False  # It is compiled once, and called.
    inner: Inline | None = None  # the call that it makes at its first step


class Raising(NamedTuple):
    """A rule's answer for a step whose error is often caught."""

    fails: Op
    cls: type[BaseException]
    arguments: list[Value]
    result: Callable[[], Any]  # the rule's answer otherwise
    make: Any = None  # what takes the arguments, if not the class


class Raised(NamedTuple):
    """The same for a step that always raises."""

    cls: type[BaseException]
    error: Value


def _insert(rules: list[Rule], rule: Rule) -> None:
    bisect.insort(rules, rule, key=lambda each: RANKS.get(each.__module__, len(RANKS)))


def instruction(*names: str) -> Callable[[R], R]:
    def register(rule: R) -> R:
        for name in names:
            _insert(INSTRUCTIONS[name], rule)
        return rule

    return register


def function(*functions: object) -> Callable[[R], R]:
    """For methods too, such as `list.append`. The rule finds its function in `builder.callee`."""

    def register(rule: R) -> R:
        _kept.extend(functions)
        for each in functions:
            _insert(FUNCTIONS[id(each)], rule)
        return rule

    return register


def takes_deferred(rule: R) -> R:
    TAKE_DEFERRED.add(rule)
    return rule


def rules_for(callee: object) -> list[Rule]:
    found = (finder(callee) for finder in FINDERS)
    return [*FUNCTIONS.get(id(callee), ()), *filter(None, found)]
