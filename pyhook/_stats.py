"""Counters, and starting afresh."""

from __future__ import annotations

from types import CodeType, FunctionType, MethodType
from typing import Any, NamedTuple

from pyhook import _core
from pyhook._errors import type_name
from pyhook._site import Site, all_sites


class Stats(NamedTuple):
    hits: int = 0
    misses: int = 0
    compiles: int = 0  # entries made
    fallbacks: int = 0  # calls that ran in the interpreter
    entries: int = 0  # held now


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


def own_stats(site: Site) -> Stats:
    if site.cache is None:
        return Stats()
    hits, misses, fallbacks, *_ = _core.cache_counters(site.cache)
    entries = sum(held.is_compiled for held in list(site.held.values()))
    return Stats(hits, misses, site.compiles, fallbacks, entries)


def with_children(sites: list[Site]) -> list[Site]:
    return [each for site in sites for each in (site, *with_children(list(site.children)))]


def stats(f: object) -> Stats:
    """The counters of a decorated function, or of one that was called under `enable`."""
    return Stats(*map(sum, zip(*map(own_stats, with_children(sites_of(f))), strict=True)))


def reset(f: object = None) -> None:
    """Drops the entries and counters of `f`, or of everything. Running calls complete."""
    for site in all_sites() if f is None else sites_of(f):
        site.reset()
