"""Lets `len(x)` stay symbolic in a trace: the built-in one must return a plain int."""

import builtins
import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

from torch import Tensor


def _length(value: Any, /) -> Any:
    """The same as `len` for everything real, so other threads may meet it."""
    if isinstance(value, Tensor) and type(value).__len__ is Tensor.__len__ and value.dim():
        return value.shape[0]
    return len(value)


@contextlib.contextmanager
def symbolic_len(namespaces: Iterable[dict[str, Any]]) -> Iterator[None]:
    """Shadows `len` in these modules' globals."""
    with contextlib.ExitStack() as undo:
        for namespace in namespaces:
            if "len" not in namespace and namespace is not vars(builtins):
                namespace["len"] = _length
                undo.callback(namespace.pop, "len", None)
        yield
