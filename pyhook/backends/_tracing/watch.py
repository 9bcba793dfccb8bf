"""A watch that tells a trace's side effects from those of the real run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from pyhook._inference import Watch


class TracingWatch(Watch):
    traced_effects: Sequence[str] = ()
    """Those of the last trace. A library may set itself up anew for the type of a stand-in."""

    def run(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().run(function, *args, **kwargs)
        finally:
            self.traced_effects = [f"{effect}, when it is traced" for effect in self.effects]
