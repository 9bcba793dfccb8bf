"""What a serious back end needs beyond `Frame` and `Entry`. docs/backends.md explains each name."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from types import CodeType, FunctionType
from typing import Any

from pyhook import _core
from pyhook._bytecode.decoding import Instruction, instructions, variable_names
from pyhook._call import positional_copy, split_arguments
from pyhook._core import MISSING, call_under, class_lookup, own_attribute, referents
from pyhook._core import set_handler as swap_hook
from pyhook._diagnostics.counters import Stats
from pyhook._diagnostics.lines import LineNote
from pyhook._dispatch.compilers import Backend, Compiler, protected
from pyhook._dispatch.frame import Frame
from pyhook._dispatch.handler import Handler
from pyhook._dispatch.options import Options
from pyhook._dispatch.site import Site
from pyhook._errors import Refusal, type_name
from pyhook._libraries import settings_of
from pyhook._process.background import submit as in_background
from pyhook._process.disk_cache import load as load_artefact
from pyhook._process.disk_cache import store as store_artefact
from pyhook._process.forks import hold_across_fork
from pyhook._state.builder import aliasing_nodes as distinct_guards
from pyhook._state.effects import Effect, EffectKind, Write
from pyhook._state.history import History
from pyhook._state.paths import Place, Step
from pyhook._state.reader import StateReader
from pyhook.guards import GuardNodeBase
from pyhook.guards._lookups import CallExpr, KeysGuard, ObjectExpr
from pyhook.guards._views import view_of

__all__ = [
    "MISSING",
    "Backend",
    "CallExpr",
    "Effect",
    "EffectKind",
    "FunctionCache",
    "GuardBuilder",
    "History",
    "Hook",
    "Instruction",
    "Interpreting",
    "KeysGuard",
    "LineNote",
    "ObjectExpr",
    "Place",
    "Recorder",
    "Refusal",
    "Step",
    "Write",
    "call_under",
    "class_lookup",
    "distinct_guards",
    "hold_across_fork",
    "in_background",
    "instructions",
    "is_native",
    "load_artefact",
    "own_attribute",
    "positional_copy",
    "protected",
    "referents",
    "settings_of",
    "split_arguments",
    "store_artefact",
    "swap_hook",
    "unwrap",
    "variable_names",
    "view_of",
]


def _checked(frame: Frame) -> Frame:
    if not isinstance(frame, Frame):
        raise TypeError(f"frame: expected a pyhook.Frame, got {type_name(frame)}")
    return frame


class FunctionCache:
    """The cache that a frame missed in."""

    def __init__(self, frame: Frame) -> None:
        self._site: Site = _checked(frame)._site
        self.notes = self._site.notes
        """`pyhook.explain` shows these."""
        self.fallback = self._site.options.fallback
        self.strict = self._site.options.strict
        self.background = self._site.options.background

    def stats(self) -> Stats:
        return self._site.stats()

    def accelerate(
        self, function: FunctionType, compiler: Compiler, name: str = ""
    ) -> Callable[..., Any]:
        """A part of the function gets a cache too, which is kept, counted and reset with this."""
        return self._site.child(function, compiler, name)


class Hook(Handler):
    """A compiler for `call_under` and `swap_hook`. Its entries last as long as it does."""

    def __init__(
        self,
        compiler: Compiler,
        *,
        offers: Callable[[CodeType], bool] | None = None,
        parent: FunctionCache | None = None,
    ) -> None:
        site = None if parent is None else parent._site
        super().__init__(compiler, site.options if site else Options(), parent=site, offers=offers)


class GuardBuilder(StateReader):
    """Reads the state outside a call, and guards what it reads."""

    def __init__(self, frame: Frame) -> None:
        super().__init__(_checked(frame)._call)


class Recorder:
    """Records the real call and any traces of it, and guards all that they read.

    The back end answers for what is exempt: the tensors of the library `tensors_of` and operations
    on them; the numbers whose labels are in `numbers`; with `operands`, the data of arguments that
    are another library's arrays; whatever code in the package `code_of` does; and with `writes`,
    the writes that plain stores can make again. `on_tensor` gets each exempt tensor's place before
    the call can change that tensor.
    """

    def __init__(
        self,
        frame: Frame,
        *,
        tensors_of: str = "",
        numbers: Collection[str] = (),
        operands: bool = False,
        code_of: str = "",
        writes: bool = False,
        on_tensor: Callable[[Place], object] | None = None,
    ) -> None:
        from pyhook._inference.record.call_recorder import CallRecorder
        from pyhook._inference.record.recorder import Exemptions
        from pyhook._libraries.rule_book import rule_book

        exempt = Exemptions(tensors_of, numbers, operands, code_of, writes)
        self._original = _checked(frame)._original
        self._recorder = recorder = CallRecorder(frame._call, rule_book(), exempt)
        recorder.on_tensor = on_tensor
        self.effects: list[Effect] = recorder.effects
        self.tensors: Sequence[Place] = recorder.tensors
        self.numbers = recorder.numbers
        """Each int and float that was read, by its label."""
        self.operands = recorder.operands

    def record(self) -> Any:
        """Runs the real call as `Frame.record` does, and gives its result."""
        self._original.require_unrun()
        self._original.holds_signals = self._recorder.exempt.writes
        return self._recorder.run(self._original.run)

    def run(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Calls the frame's function again, or something that calls it."""
        return self._recorder.run(functools.partial(function, *args, **kwargs))

    @contextlib.contextmanager
    def substituting(self, substitute: Callable[[Any, tuple[Any, ...]], Any]) -> Iterator[None]:
        """`substitute(function, args)` may give another callable for each call that is recorded."""
        self._recorder.substitute = substitute
        try:
            yield
        finally:
            self._recorder.substitute = None

    follow_callees = staticmethod(_core.show_callees)
    """Exempt code calls this before it calls back into the program, which is then recorded."""

    @property
    def writes(self) -> list[Write]:
        """The exempt writes of the last run, in order."""
        return self._recorder.settled

    @property
    def takes_lock(self) -> bool:
        """Whether a run took an outside lock, which a target that makes its writes would not."""
        return self._recorder.takes_lock

    def rewound(self, writes: Sequence[Write]) -> contextlib.AbstractContextManager[None]:
        """Undoes these writes for a `with` block. The entry's guards are for that earlier state."""
        self._original.as_on_entry = functools.partial(_rewound, writes)
        return _rewound(writes)

    def add_effect(self, action: str) -> None:
        """For an effect that only the back end can see."""
        self.effects.append(Effect(EffectKind.OTHER, action))

    def guards(self) -> list[GuardNodeBase]:
        return self._recorder.guards()

    def places(self, value: object) -> list[Place]:
        """Where an outside object was read, in order. None for a scalar or a new object."""
        first = self._recorder.tracked.get(id(value))
        return [first, *self._recorder.aliases.get(id(value), ())] if first else []


@contextlib.contextmanager
def _rewound(writes: Sequence[Write]) -> Iterator[None]:
    with contextlib.ExitStack() as redo:
        for write in reversed(writes):
            write.undo()
            redo.callback(write.store, write.owner, write.key, write.value)
        yield


class Interpreting:
    """Within its `with` block, this thread's decorated functions run in the interpreter."""

    def __enter__(self) -> None:
        self._was_interpreting = _core.set_interpreting(True)

    def __exit__(self, *_: object) -> None:
        _core.set_interpreting(self._was_interpreting)


def unwrap(value: Any) -> Any:
    """The function or model that `accelerate` was given, or else the value itself."""
    if issubclass(type(value), _core.BoundDispatcher):
        return value.__wrapped__
    return value._function if issubclass(type(value), _core.Dispatcher) else value


def is_native(value: Any) -> bool:
    """Whether a decorated function is sure to get the native back end."""
    backend = value._decorator.keywords["backend"]
    if backend == "auto":
        return not any(name in sys.modules for name in ("torch", "paddle", "jax"))
    return backend in ("native", "numba")
