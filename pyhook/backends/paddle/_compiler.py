"""The compiler of one decorated function, and of all that runs between its graphs."""

from collections.abc import Callable, Iterable
from functools import cached_property, partial
from types import CodeType, FunctionType

import paddle

from pyhook import SKIP, Entry, Frame
from pyhook import guards as g
from pyhook.backends.paddle import _entries
from pyhook.backends.paddle._executor import is_inside_callee
from pyhook.backends.paddle._isolation import PrivateCaches
from pyhook.backends.paddle._layers import starts_translation
from pyhook.backends.paddle._modes import static_mode_guard
from pyhook.backends.paddle._strict_check import StrictChecks
from pyhook.backends.paddle._translate import translate_as_eager
from pyhook.compiler import Backend, FunctionCache, Hook, call_under


class _UnderHook(Backend):
    def __init__(self, answer: Callable[[Frame], object]) -> None:
        self._answer = answer

    def __call__(self, frame: Frame) -> object:
        return self._answer(frame)


class DecoratorCompiler(Backend):
    _cache: FunctionCache  # It is the decorated function's, which is the first to miss.

    def __init__(self) -> None:
        self._passed_over: dict[int, CodeType] = {}  # The key is an id, since copies are equal.
        self._caches = PrivateCaches()
        self._checks = StrictChecks()
        self._dispatchers: dict[object, Callable[..., object]] = {}

    def __call__(self, frame: Frame) -> Entry:
        if not hasattr(self, "_cache"):
            self._cache = FunctionCache(frame)
        return self._compile(frame, hook_is_on=False)

    def dispatcher(self, function: FunctionType) -> Callable[..., object]:
        # SOT makes a new function for one resume code on each translation.
        resumes = function.__name__.startswith("$")
        key = (id(function.__code__), id(function.__globals__)) if resumes else function
        if key not in self._dispatchers:
            name = f"{function.__code__.co_qualname} after a graph break" if resumes else ""
            self._dispatchers[key] = self._cache.accelerate(function, self, name)
        return self._dispatchers[key]

    @cached_property
    def under_hook(self) -> Callable[..., object]:
        hook = Hook(_UnderHook(self._offered), offers=self._is_offered, parent=self._cache)
        return partial(call_under, hook)

    def _is_offered(self, code: CodeType) -> bool:
        return starts_translation(code) and id(code) not in self._passed_over

    def _offered(self, frame: Frame) -> object:
        """For any function that is called while the hook is on."""
        if _holds_paddle_values(frame.f_locals.values()):
            return self._compile(frame, hook_is_on=True)
        return SKIP

    def _compile(self, frame: Frame, *, hook_is_on: bool) -> Entry:
        if not paddle.in_dynamic_mode():
            return Entry(frame.f_code, [static_mode_guard()])  # Paddle is tracing the caller
        _entries.refuse_if_futile(frame)
        notes = self._cache.notes
        check = self._checks.for_miss(frame, notes) if self._cache.strict else None
        translation = translate_as_eager(frame, self._caches, self, check)
        if is_inside_callee(translation.error) and translation.reason is not None:
            # This code cannot be resumed, as in a loop, but what it calls can still be compiled.
            _entries.note_break(notes, translation.reason)
            if hook_is_on:
                return Entry(frame.f_code, _same_layer(frame))
            target, guards = _entries.as_target(frame)
            self._passed_over[id(target.__code__)] = target.__code__
            return Entry(partial(self.under_hook, target), guards + _same_layer(frame))
        if hook_is_on and translation.guards is not None:
            translation.guards.append(_entries.same_globals(frame))
        return _entries.entry_for(translation, notes)


def _same_layer(frame: Frame) -> list[g.GuardNodeBase]:
    """Another layer may run the same code with no break."""
    layer = frame.f_locals.get("self")
    if not isinstance(layer, paddle.nn.Layer):
        return []
    return [g.GuardNode(g.IdMatchGuard(layer), [g.LocalVarExprNode("self")])]


def _holds_paddle_values(values: Iterable[object], depth: int = 2) -> bool:
    for value in values:
        if isinstance(value, paddle.Tensor | paddle.nn.Layer):
            return True
        if depth and isinstance(value, list | tuple | dict):
            items = value.values() if isinstance(value, dict) else value
            if _holds_paddle_values(items, depth - 1):
                return True
    return False
