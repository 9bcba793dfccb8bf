"""Values as text, without running any of the program's code."""

from __future__ import annotations


def show(value: object) -> str:
    from pyhook._observe.values import show as show_value

    return show_value(value)
