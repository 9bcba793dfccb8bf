"""Finds the submodules that a model's methods call directly, as `generate` calls an encoder."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from types import FunctionType, MethodType
from typing import Any

from pyhook._dispatch.methods import Accelerate, Forward, is_being_recorded, shadowing
from pyhook.guards._libraries import REGISTERED

Path = tuple[str, ...]  # the names that lead from the model to a submodule

_MOST_WATCHED_CALLS = 64


class ModelForward(Forward):
    """While a method runs, those submodules have an accelerated `forward` too."""

    def __init__(self, model: Any, accelerate: Accelerate) -> None:
        super().__init__(model, accelerate)
        self._watched_methods: set[str] = set()
        self._called: dict[Path, Forward] = {}

    @contextlib.contextmanager
    def during(self, method: str) -> Iterator[None]:
        if self.bound() is None:
            yield
        elif method in self._watched_methods:
            with self.installed():
                yield
        else:
            self._watched_methods.add(method)
            with contextlib.closing(_Watch(self, dict(self._modules()))) as watch:
                watch.start()
                yield

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            paths = list(self._called)
            for forward in filter(None, [self, *map(self.forward_at, paths)]):
                stack.enter_context(shadowing(forward.model, forward.bound()))
            yield

    def forward_at(self, path: Path) -> Forward | None:
        """It follows a submodule that has been replaced, and lets go of the old one."""
        module = self.model
        for name in path:
            if (module := self._children(module).get(name)) is None:
                self._called.pop(path, None)
                return None
        forward = self._called.setdefault(path, Forward(module, self.accelerate)) if path else self
        forward.model = module
        return forward

    def _children(self, module: Any) -> dict[str, Any]:
        name = REGISTERED[self.package].submodule_dict if self.package else ""
        children: dict[str, Any] = getattr(module, "__dict__", {}).get(name, {})
        return children

    def _modules(self) -> Iterator[tuple[Path, Any]]:
        """Leaves out the library's own single layers, which gain nothing on their own."""
        pending: list[tuple[Path, Any]] = [((), self.model)]
        seen, own = {id(None)}, f"{self.package}."
        while pending:
            path, module = pending.pop()
            if id(module) not in seen:
                seen.add(id(module))
                children = self._children(module)
                pending += [((*path, name), child) for name, child in children.items()]
                if children or not path or not type(module).__module__.startswith(own):
                    yield path, module


class _Watch:
    """For a method's first call: each module has a `forward` that reports a call.

    They are gone while a module runs, so no entry depends on them. The watch ends at the first call
    of the model itself.
    """

    def __init__(self, root: ModelForward, modules: dict[Path, Any]) -> None:
        self._root = root
        self._modules = modules
        self._shadows = contextlib.ExitStack()
        self._thread: int | None = None  # the method's, while it is being watched
        self._calls = 0

    def start(self) -> None:
        self._shadows.close()
        for path, module in self._modules.items():
            if (function := Forward(module, self._root.accelerate).function()) is not None:
                probe = MethodType(self._probe(path, function), module)
                self._shadows.enter_context(shadowing(module, probe))
        self._thread = threading.get_ident()

    def close(self) -> None:
        self._thread, self._modules = None, {}
        self._shadows.close()

    def _probe(self, path: Path, function: FunctionType) -> Callable[..., Any]:
        found: list[Callable[..., Any]] = []  # The method may keep the probe, and call it again.

        @functools.wraps(function)
        def probe(module: Any, /, *args: object, **kwargs: object) -> object:
            if is_being_recorded() or self._thread != threading.get_ident():
                return (found[0] if found else function)(module, *args, **kwargs)
            self._thread = None
            self._calls += 1
            self._shadows.close()
            forward = self._root.forward_at(path)
            found[:] = [forward.dispatcher(function) if forward else function]
            self._shadows.enter_context(self._root.installed())
            result = found[0](module, *args, **kwargs)
            if path and self._calls < _MOST_WATCHED_CALLS:
                self.start()
            return result

        return probe
