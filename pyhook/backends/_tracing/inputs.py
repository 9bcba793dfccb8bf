"""A tensor that a call read, as an input of its graph."""

import dataclasses
from typing import Any, Self

from pyhook import guards as g
from pyhook.backends._tracing.recorder import guard_on
from pyhook.compiler import Place


@dataclasses.dataclass(frozen=True)
class TensorInput:
    name: str
    place: Place
    dims: list[int | None]  # Each size that varies is None.
    is_held: bool  # It is guarded by identity and held weakly, not fetched on each hit.

    @property
    def value(self) -> Any:
        return self.place.value

    @property
    def varies(self) -> bool:
        return None in self.dims

    def as_static(self) -> Self:
        return dataclasses.replace(self, dims=list(self.value.shape))

    def checks(self) -> list[g.GuardBase]:
        layout = g.TensorMatchGuard(self.value, dims=self.dims if self.varies else None)
        return [g.IdMatchGuard(self.value), layout] if self.is_held else [layout]

    def guard_nodes(self) -> list[g.GuardNode]:
        return [guard_on(self.place, check) for check in self.checks()]
