"""The random draws of a trace, which a checkpoint's second run has to repeat."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from pyhook.backends._tracing.threads import is_alone
from pyhook.compiler import Refusal

Drawn = list[tuple[Any, Any]]  # each operation, and a copy of its result
SHARED_GENERATOR = "draws random numbers while another thread runs the program's code"


def is_draw(operation: Any, args: Any, kwargs: dict[str, Any]) -> bool:
    if torch.Tag.nondeterministic_seeded not in operation.tags:
        return False
    if torch._C._dispatch_has_kernel_for_dispatch_key(
        operation.name(), "CompositeImplicitAutograd"
    ):
        return False
    for position, parameter in enumerate(operation._schema.arguments):
        if parameter.name == "dropout_p":  # Attention is tagged even with no dropout.
            return bool(args[position] if position < len(args) else kwargs.get("dropout_p"))
    return True


def _copy(result: Any) -> Any:
    return tree_map_only(torch.Tensor, torch.clone, result)


class Draws:
    """A graph cannot rewind a generator, so it keeps what was drawn."""

    def __init__(self) -> None:
        self.has_drawn = False
        self._kept: list[Drawn] = []
        self._repeated: Iterator[tuple[Any, Any]] | None = None

    @contextlib.contextmanager
    def keeping(self, drawn: Drawn) -> Iterator[None]:
        self._kept.append(drawn)
        try:
            yield
        finally:
            self._kept.pop()

    @contextlib.contextmanager
    def repeating(self, drawn: Drawn) -> Iterator[None]:
        outer, self._repeated = self._repeated, iter(drawn)
        try:
            yield
        finally:
            self._repeated = outer

    def repeat(self, operation: Any, args: Any) -> Any:
        """The earlier result, or NotImplemented if this draw is a new one."""
        if self._repeated is None:
            return NotImplemented
        earlier, result = next(self._repeated, (None, None))
        if earlier != operation:
            raise Refusal("a checkpoint draws other random numbers when it is run again")
        return args[0].copy_(result) if operation._schema.is_mutable else _copy(result)

    def note(self, operation: Any, result: Any) -> None:
        if not self.has_drawn and not is_alone():  # Checks rewind the generator that they share.
            raise Refusal(SHARED_GENERATOR)
        self.has_drawn = True
        for drawn in self._kept:
            drawn.append((operation, _copy(result)))
