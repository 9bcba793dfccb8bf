"""Seeing what happened."""

from __future__ import annotations


def explain(f: object) -> str:
    from pyhook._stats import sites_of, with_children

    return "\n".join(
        line
        for site in with_children(sites_of(f))
        for line in (site.name, *map(str, site.notes.items()), *site.journal.recent)
    )


def trace(path: str) -> None:
    raise NotImplementedError
