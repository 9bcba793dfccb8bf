"""Tensors that share memory in eager mode. A static graph copies where eager mode makes a view."""

from collections import Counter
from collections.abc import Iterable, Sequence

from pyhook.backends.paddle._sot import Variable, variables

_VIEW_MAKERS = frozenset(
    """__getitem__ as_complex as_real as_strided broadcast_to chunk contiguous detach diagonal
    expand expand_as flatten imag moveaxis narrow permute real reshape slice split squeeze
    strided_slice swapaxes t transpose unbind unflatten unfold unsqueeze view view_as
    Flatten Identity Unflatten""".split()  # noqa: SIM905
)


class Views:
    """Which tensors of one graph are views, of what, and made where."""

    def __init__(self) -> None:
        self._bases: dict[str, Variable] = {}
        self._positions: dict[str, object] = {}

    def note(self, name: str, inputs: Sequence[Variable], result: Variable, at: object) -> None:
        if name not in _VIEW_MAKERS or not inputs:
            return
        if not isinstance(inputs[0], variables.TensorVariable):
            return
        if name == "__getitem__" and _tensors(inputs[1:]):
            return  # Indexing by a tensor copies.
        for view in _tensors([result]):
            self._bases[view.id] = self._base(inputs[0])
            self._positions[view.id] = at

    def is_shared(self, tensor: Variable) -> bool:
        """Whether a write to this tensor would show anywhere else."""
        return (
            tensor.tracker.is_traceable()
            or tensor.id in self._bases
            or any(base is tensor for base in self._bases.values())
        )

    def escaping(self, outputs: Iterable[Variable]) -> set[object]:
        """Where those outputs were made that share memory with an input or with each other."""
        tensors = _tensors(outputs)
        sharers = Counter(self._base(tensor).id for tensor in tensors)
        return {
            self._positions[view.id]
            for view in tensors
            if (base := self._bases.get(view.id)) is not None
            and (base.tracker.is_traceable() or sharers[base.id] > 1)
        }

    def _base(self, tensor: Variable) -> Variable:
        return self._bases.get(tensor.id, tensor)


def _tensors(found: Iterable[Variable]) -> list[Variable]:
    return [
        inner
        for variable in found
        for inner in variable.flatten_inner_vars()
        if isinstance(inner, variables.TensorVariable)
    ]
