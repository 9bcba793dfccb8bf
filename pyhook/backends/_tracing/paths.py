"""Follows paths in one call, and puts stand-ins at their ends."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from pyhook import Frame
from pyhook.backends._tracing.codegen import FunctionWriter
from pyhook.backends._tracing.threads import is_alone
from pyhook.compiler import MISSING, Step, split_arguments

Path = tuple[Step, ...]


class CallPaths:
    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        self._names = frame.f_code.co_varnames[: len(frame.arguments)]

    def new_function(self) -> FunctionWriter:
        """An empty function with a target's parameters."""
        return FunctionWriter(f"a{index}" for index in range(len(self._names)))

    def read(self, path: Path) -> Any:
        """The value there now, or MISSING."""
        value, steps = self._start(path)
        for step in steps:
            value = MISSING if value is MISSING else step.read(value)
        return value

    def expression(self, body: FunctionWriter, path: Path) -> str:
        """Python that reads the same place on a hit. Only for a path that `read` can follow."""
        value, steps = self._start(path)
        kind, key = path[0]
        text = f"a{self._names.index(key)}" if kind == "argument" else body.constant(value)
        for step in steps:
            text = body.shared(text)  # Many paths start alike.
            if step.kind == "item" and type(value) in (dict, list, tuple):
                text = f"{text}[{body.constant(step.key)}]"
            else:
                text = f"{body.constant(step.reader(value))}({text}, {body.constant(step.key)})"
            value = step.read(value)
        return text

    def _start(self, path: Path) -> tuple[Any, Path]:
        """The object that the path starts from, and the steps from there."""
        if not path or path[0].kind not in ("argument", "object"):
            return self._frame.function, path
        kind, key = path[0]
        return key if kind == "object" else self._frame.arguments[self._names.index(key)], path[1:]

    def is_private(self, path: Path) -> bool:
        """Whether only this call can see the place: a parameter, or one of *args or **kwargs."""
        code = self._frame.f_code
        kind, key = path[0]
        variadic = self._names[code.co_argcount + code.co_kwonlyargcount :]
        return kind == "argument" and (len(path) == 1 or (len(path) == 2 and key in variadic))

    def can_stand_in(self, path: Path) -> bool:
        return self.is_private(path) or (is_alone() and self._writer(path) is not None)

    @contextlib.contextmanager
    def standing_in(
        self, stand_ins: list[tuple[Path, object]]
    ) -> Iterator[tuple[tuple[Any, ...], dict[str, Any]]]:
        """Puts each stand-in in its place, and gives the arguments to call the function with."""
        bound = dict(zip(self._names, self._frame.arguments, strict=True))
        with contextlib.ExitStack() as undo:
            for path, stand_in in stand_ins:
                name = path[0].key
                if not self.is_private(path):
                    write = self._writer(path)
                    assert write is not None
                    undo.callback(self._restore, path, write, stand_in, self.read(path))
                    write(stand_in)
                elif len(path) == 1:
                    bound[name] = stand_in
                else:
                    variadic = bound[name]
                    bound[name] = dict(variadic) if type(variadic) is dict else list(variadic)
                    bound[name][path[1].key] = stand_in
            yield split_arguments(self._frame.f_code, tuple(bound.values()))

    def _restore(
        self, path: Path, write: Callable[[Any], None], stand_in: object, original: object
    ) -> None:
        if self.read(path) is stand_in:
            write(original)

    def _writer(self, path: Path) -> Callable[[Any], None] | None:
        return path[-1].writer(self.read(path[:-1]))
