"""What a recorded run is about to overwrite, kept so that the run can be repeated."""

import itertools
from collections.abc import Iterator
from typing import Any

import torch

from pyhook import Frame
from pyhook.backends._tracing.threads import is_alone
from pyhook.backends.torch._generators import generator_states
from pyhook.backends.torch._inputs import why_unsupported
from pyhook.backends.torch._samples import laid_out

_MOST_BYTES = 2**28
_MOST_ITEMS = 256


def _buffers(module: object, seen: set[int]) -> Iterator[Any]:
    """Without `Module.buffers`, which fails on a module that is not fully made."""
    if module is not None and id(module) not in seen:
        seen.add(id(module))
        yield from vars(module).get("_buffers", {}).values()
        for child in vars(module).get("_modules", {}).values():
            yield from _buffers(child, seen)


def _likely_inputs(frame: Frame) -> Iterator[Any]:
    for value in (*frame.f_locals.values(), *map(frame.f_globals.get, frame.f_code.co_names)):
        if issubclass(type(value), torch.nn.Module):
            yield from _buffers(value, set())
        elif type(value) in (tuple, list, dict):
            items: Any = value.values() if type(value) is dict else value
            yield from itertools.islice(items, _MOST_ITEMS)
        else:
            yield value


class SavedInputs:
    """Only the trace tells which tensors a call changes, so this copies the likely ones."""

    def __init__(self) -> None:
        self._copies: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}
        self.is_finished = False
        self._room = _MOST_BYTES

    def start(self, frame: Frame) -> None:
        self.generators_before = self.generators_after = generator_states()
        self._was_alone = is_alone()
        for x in _likely_inputs(frame):
            if type(x) is torch.Tensor:
                self.add(x)

    def add(self, x: torch.Tensor) -> None:
        if not why_unsupported(x) and id(x) not in self._copies and x.nbytes <= self._room:
            self._room -= x.nbytes
            self._copies[id(x)] = x, x.detach().clone()

    def finish(self) -> None:
        self.generators_after, self.is_finished = generator_states(), True

    def has_drawn(self) -> bool:
        """False also if another thread may have done so."""
        before, after = self.generators_before, self.generators_after
        return self._was_alone and not all(torch.equal(x, after[g]) for g, x in before.items())

    def before(self, tensor: torch.Tensor) -> torch.Tensor | None:
        """The tensor's contents before the run, with its strides, if they were kept."""
        copy = self._copies.get(id(tensor), (None, None))[1]
        is_alike = copy is None or copy.stride() == tensor.stride()
        return copy if is_alike else laid_out(copy, tensor.stride())
