"""The call that a compiler is asked about."""

from __future__ import annotations

from types import FunctionType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from pyhook._entry import parameter_names, split_arguments
from pyhook._errors import type_name

if TYPE_CHECKING:
    from pyhook._inference import Inferred
    from pyhook._site import Site
    from pyhook.guards import GuardNodeBase


class Recording(NamedTuple):
    """One watched run: its result, guards on all that it read, and its side effects."""

    result: Any
    guards: list[GuardNodeBase]
    effects: list[str]


class Outcome(NamedTuple):
    result: Any
    error: BaseException | None


class Frame:
    """A call, with its parameters bound. It is safe to keep."""

    __module__ = "pyhook"

    def __init__(self, function: FunctionType, arguments: tuple[Any, ...], site: Site) -> None:
        self.function = function
        self.f_code = code = function.__code__
        self.f_globals: dict[str, Any] = function.__globals__
        self.f_builtins: dict[str, Any] = getattr(function, "__builtins__")  # noqa: B009
        self.f_locals: dict[str, Any] = dict(zip(parameter_names(code), arguments, strict=True))
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            try:
                self.f_locals[name] = cell.cell_contents
            except ValueError:  # not assigned yet
                continue
        self._arguments = arguments
        self._site = site
        self._may_run = True
        self._outcome: Outcome | None = None
        self._scan: Inferred | None = None
        self._scan_was_used = False

    def __repr__(self) -> str:
        return f"<pyhook.Frame of {self.f_code.co_qualname}>"

    def record(self) -> Recording:
        """Runs this call once, watching it. That run is the call: no target or fallback follows."""
        self._require_unrun()
        from pyhook._inference import record

        return record(self)

    def _require_unrun(self) -> None:
        if not self._may_run:
            raise RuntimeError("record() runs the call, so only once, and only while compiling")

    def _described(self) -> tuple[object, ...]:
        """The call as the extension takes it."""
        return self._arguments, self.function, self.f_globals, self.f_builtins

    def _call_arguments(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return split_arguments(self.f_code, self._arguments)

    def _call_original(self) -> Any:
        """Runs the real call. What comes of it goes to the caller, whatever the compiler says."""
        self._require_unrun()
        self._may_run = False
        args, kwargs = self._call_arguments()
        try:
            result = self.function(*args, **kwargs)
        except BaseException as error:
            self._outcome = Outcome(None, error)
            raise
        self._outcome = Outcome(result, None)
        return result

    def _scan_now(self) -> Inferred:
        if self._scan is None:
            from pyhook._inference import scan

            self._scan = scan(self)
        return self._scan

    def _inferred(self) -> Inferred:
        self._scan_was_used = True
        return self._scan_now()


def infer(
    frame: Frame,
    *,
    scalars: Literal["value", "type"] = "value",
    shapes: Literal["static", "dynamic"] = "static",
) -> list[GuardNodeBase]:
    """Guard nodes on the arguments, and on all outside state that the function's code can read.

    `scalars="type"` and `shapes="dynamic"` loosen the guards on the arguments. Raises
    `CannotGuard` where no guards would be sound.
    """
    if not isinstance(frame, Frame):
        raise TypeError(f"frame: expected a pyhook.Frame, got {type_name(frame)}")
    return frame._inferred().nodes(scalars, shapes)
