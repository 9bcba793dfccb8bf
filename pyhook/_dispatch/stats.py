"""Counters, explanations, and starting afresh."""

from __future__ import annotations

from types import CodeType, FunctionType, MethodType
from typing import TYPE_CHECKING, Any

from pyhook import _core
from pyhook._diagnostics.counters import Stats
from pyhook._diagnostics.journal import Report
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


def explain(f: object) -> Explanation:
    """The entries of `f`, their guards, and why recent calls missed or fell back.

    The result prints as text, renders in a notebook, and has the same data as attributes.
    """
    return _core.call_under(None, _explain, f)  # `enable` is not offered what this calls.


def _explain(f: object) -> Explanation:
    from pyhook._diagnostics import explanation

    return explanation.explain(f, [site.report() for site in sites_of(f)])


def reset(f: object = None) -> None:
    """Drops the entries and counters of `f`, or of everything. Running calls complete."""
    for site in all_sites if f is None else sites_of(f):
        site.reset()
