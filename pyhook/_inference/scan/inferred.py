"""The outcome of a scan, which gives exact or loosened guards on the arguments."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from pyhook import guards as g
from pyhook._errors import CannotGuard
from pyhook._state.builder import tensor_guards
from pyhook._state.paths import Place
from pyhook.guards._lookups import CallExpr


def types_in(value: Any) -> object:
    """A container of scalars, with each of them replaced by its type."""
    if type(value) is dict:
        return {key: types_in(item) for key, item in value.items()}
    if type(value) is list or type(value) is tuple:
        return type(value)(map(types_in, value))
    return type(value)


def _nodes(guards: list[Any], expr: Any, place: Place) -> list[Any]:
    return [g.GuardNode(guard, [expr], where=place.where) for guard in guards]


class ArgumentGuards(NamedTuple):
    """The guards on an argument: exact, and loosened to its type or rank."""

    is_tensor: bool
    exact: list[Any]
    loosened: list[Any]

    @classmethod
    def of_value(cls, value: object, place: Place) -> Self:
        exact = _nodes([g.ValueMatchGuard(value)], place.expr, place)
        if type(value) in (list, tuple, dict):
            guard, expr = g.ValueMatchGuard(types_in(value)), CallExpr(types_in, place.expr)
            return cls(False, exact, _nodes([guard], expr, place))
        if isinstance(value, (int, float, complex, str, bytes)) or hasattr(value, "ndim"):
            return cls(False, exact, _nodes([g.TypeMatchGuard(type(value))], place.expr, place))
        return cls(False, exact, exact)

    @classmethod
    def of_tensor(cls, tensor: object, place: Place) -> Self:
        exact, loosened = tensor_guards(tensor), tensor_guards(tensor, dynamic=True)
        return cls(True, _nodes(exact, place.expr, place), _nodes(loosened, place.expr, place))


def _is_loose(name: str, given: object, exact: str, loose: str) -> bool:
    if not isinstance(given, str) or given not in (exact, loose):
        raise ValueError(f"{name}: expected {exact!r} or {loose!r}, got {given!r}")
    return given == loose


class Inferred(NamedTuple):
    reads: int
    fixed: Sequence[Any] = ()
    loose: Sequence[ArgumentGuards] = ()
    failure: str | None = None
    fails_while: Sequence[Any] = ()

    def nodes(self, scalars: str = "value", shapes: str = "static") -> list[Any]:
        loose_scalars = _is_loose("scalars", scalars, "value", "type")
        loose_shapes = _is_loose("shapes", shapes, "static", "dynamic")
        if self.failure is not None:
            raise CannotGuard(self.failure, guards=list(self.fails_while) or None)
        nodes = []
        for each in self.loose:
            is_loosened = loose_shapes if each.is_tensor else loose_scalars
            nodes += each.loosened if is_loosened else each.exact
        return [*self.fixed, *nodes]
