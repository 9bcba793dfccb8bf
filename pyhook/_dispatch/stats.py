"""Counters, explanations, and starting afresh."""

from __future__ import annotations

from types import CodeType, FunctionType, MethodType
from typing import TYPE_CHECKING, Any, overload

from pyhook import _core
from pyhook._diagnostics import program
from pyhook._diagnostics.counters import Stats
from pyhook._diagnostics.journal import Report
from pyhook._dispatch import auto
from pyhook._dispatch.site import Site, all_sites
from pyhook._errors import type_name

if TYPE_CHECKING:
    from pyhook._diagnostics.explanation import Explanation


def sites_of(f: Any) -> list[Site]:
    """A decorator's site, or those that `enable` has made for a plain function."""
    cls = type(f)
    if issubclass(cls, _core.BoundDispatcher):
        return [f._pyhook_dispatcher._site]
    if issubclass(cls, _core.Dispatcher):
        return [f._site]
    if cls in (MethodType, staticmethod, classmethod):
        return sites_of(f.__func__)
    if cls in (FunctionType, CodeType):
        return _core.sites_on(f if cls is CodeType else f.__code__)
    if not callable(f):
        raise TypeError(f"f: expected a function or a callable object, got {type_name(f)}")
    call = _core.class_lookup(cls, "__call__")
    return sites_of(call) if isinstance(call, FunctionType | _core.Dispatcher) else []


def reports_of(f: object) -> list[Report]:
    """One for each site of `f`, and for each site under those."""
    return [each for site in sites_of(f) for each in site.report().with_children()]


def stats(f: object) -> Stats:
    """The counters of a decorated function, or of one that was called under `enable`."""
    return Stats.total(report.stats for report in reports_of(f))


def _all_reports() -> list[Report]:
    """One for each site that is not under another."""
    reports = [site.report() for site in all_sites]
    nested = {child.journal for report in reports for child in report.children}
    return [report for report in reports if report.journal not in nested]


program.reporters.append(_all_reports)


@overload
def explain() -> program.ProgramExplanation: ...
@overload
def explain(f: object) -> Explanation: ...
def explain(f: object = _core.MISSING) -> Explanation | program.ProgramExplanation:
    """What runs natively in `f`, what holds the rest back, and why recent calls missed.

    With no argument: where the program's time went, what was compiled, and what holds it back.
    The result prints as text, renders in a notebook, and has the same data as attributes.
    """
    return _core.call_under(None, _explain, f)  # `enable` is not offered what this calls.


def _explain(f: object) -> Explanation | program.ProgramExplanation:
    if f is _core.MISSING:
        return program.explain_program(_all_reports())
    from pyhook._diagnostics import explanation

    return explanation.explain(f, [site.report() for site in sites_of(f)])


def reset(f: object = None) -> None:
    """Drops the entries and counters of `f`, or of everything. Running calls complete."""
    for site in all_sites if f is None else sites_of(f):
        site.reset()
    if f is None:
        _core.call_under(None, auto.sampling.reset)
