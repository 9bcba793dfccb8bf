"""Takes the place of Paddle's frame hook, so that `to_static` is served by pyhook."""

import inspect
import threading
from collections.abc import Callable
from functools import partial
from types import CodeType
from typing import Any

import paddle
from paddle.framework import core

from pyhook import SKIP, Entry, Frame
from pyhook.backends.paddle import _entries
from pyhook.backends.paddle._layers import starts_translation
from pyhook.backends.paddle._sot import (
    exceptions,
    executor_cache,
    program_translator,
    psdb,
    translate,
    utils,
)
from pyhook.backends.paddle._static_call import StaticCall
from pyhook.backends.paddle._strict_check import StrictChecks
from pyhook.backends.paddle._translate import Translation, translate_as_to_static
from pyhook.compiler import Backend, FunctionCache, Hook, call_under, swap_hook

_Cache = executor_cache.OpcodeExecutorCache
_StaticFunction = program_translator.SymbolicStaticFunction
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_SOT_CALLBACK = next(
    constant
    for constant in translate.symbolic_translate.__code__.co_consts
    if isinstance(constant, CodeType) and constant.co_name == "callback"
)
_paddles_set_eval_frame = core.set_eval_frame
_paddles_clear = _Cache.clear


class _StaticCompiler(Backend):
    """Translates as SOT's own cache would, for one choice of training mode and back end."""

    passes_on = (exceptions.SotErrorBase,)

    def __init__(self) -> None:
        self.callback: Any = None  # SOT's, which holds the options of the latest call
        self._checks = StrictChecks()

    def __call__(self, frame: Frame) -> object:
        code = frame.f_code
        if code.co_exceptiontable or code.co_flags & _SUSPENDS:
            return SKIP  # SOT's own hook does not simulate these either.
        _entries.refuse_if_futile(frame)
        _Cache().translate_count += 1
        cache = FunctionCache(frame)
        notes = cache.notes
        strict = cache.strict or utils.ENV_SOT_ENABLE_STRICT_GUARD_CHECK.get()
        check = self._checks.for_miss(frame, notes) if strict else None
        translation = translate_as_to_static(frame, _options_of(self.callback), check)
        _raise_as_sot_would(translation, code)
        if translation.provisional:
            return None
        if translation.code is None and _covers_callees(translation, code):
            target, guards = _entries.as_target(frame)
            return Entry(partial(_without_hook, target), guards + (translation.guards or []))
        if translation.resumes and translation.guards is not None:
            translation.guards.append(_entries.same_globals(frame))
        return _entries.entry_for(translation, notes)


def _raise_as_sot_would(translation: Translation, code: CodeType) -> None:
    error = translation.error
    if isinstance(error, exceptions.FallbackError) and code in psdb.NO_FALLBACK_CODES:
        raise exceptions.InnerError(f"{code.co_name} should not fallback, but got '{error}'")
    if isinstance(error, exceptions.FallbackError | exceptions.SotCapturedException):
        if utils.is_strict_mode():
            raise error
    elif error is not None:
        raise exceptions.InnerError(translation.summary) from error


def _covers_callees(translation: Translation, code: CodeType) -> bool:
    """Whether what a function calls stays in eager mode with it."""
    if translation.error is None:
        # The graph is too small. A closure's entry would last only as long as that closure.
        return not code.co_freevars
    return getattr(translation.error, "disable_eval_frame", True)


def _without_hook(function: Callable[..., object], *args: object) -> object:
    callback = _set_eval_frame(None)
    try:
        return function(*args)
    finally:
        _set_eval_frame(callback)


class _Thread(threading.local):
    def __init__(self) -> None:
        self.displaced: list[object] = []  # by `to_static` calls within `enable`


class _StaticHook(Hook):
    """A class of its own, to be told from the hooks of `enable`."""

    compiler: _StaticCompiler


_thread = _Thread()
_hooks: dict[tuple[object, object], _StaticHook] = {}


def _set_eval_frame(callback: Any) -> Any:
    """As Paddle's own. A callback that is not SOT's still gets Paddle's hook."""
    previous = _paddles_set_eval_frame(None)
    hook = swap_hook(None)
    try:  # Paddle's hook keeps its hands off a frame with a try block
        if isinstance(hook, _StaticHook):
            previous = previous or hook.compiler.callback
            hook = _thread.displaced.pop()
        if getattr(callback, "__code__", None) is _SOT_CALLBACK and is_installed():
            _thread.displaced.append(hook)
            hook, callback = _hook_for(callback), None
    finally:
        swap_hook(hook)
        if callback is not None:
            _paddles_set_eval_frame(callback)
    return previous


def _hook_for(callback: Any) -> _StaticHook:
    options = _options_of(callback)
    key = (options["training"], options.get("backend"))
    hook = _hooks.get(key)
    if hook is None:
        hook = _hooks.setdefault(key, _StaticHook(_StaticCompiler(), offers=starts_translation))
    hook.compiler.callback = callback
    return hook


def _options_of(callback: Any) -> Any:
    return callback.__closure__[0].cell_contents


def _call_static(static: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Takes the place of `StaticFunction.__call__`."""
    _paddles_set_eval_frame(None)
    call = getattr(static, "_pyhook_call", None)
    if call is None:
        call = static._pyhook_call = StaticCall(static)
    is_translated = static._program_trans.enable_to_static and paddle.in_dynamic_mode()
    if not is_translated or call.is_unusual:
        return super(_StaticFunction, static).__call__(*args, **kwargs)
    args = call.arguments(static, args, kwargs)
    if static._class_instance is None:
        is_training = static._training
    else:
        args = (static.class_instance, *args)
        is_training = args[0].training if hasattr(args[0], "training") else static._is_train_mode()
    hook = _hook_for(call.callbacks[1 if is_training else 0])
    displaced = _thread.displaced
    depth = len(displaced)
    displaced.append(None)  # `call_under` itself puts back the hook that it displaces.
    try:
        return call_under(hook, static._dygraph_function, *args, **kwargs)
    finally:
        del displaced[depth:]


def _drop_entries() -> None:
    while _hooks:
        _hooks.popitem()[1].reset()


def _clear(cache: object) -> None:
    _paddles_clear(cache)
    _drop_entries()


def is_installed() -> bool:
    return core.set_eval_frame is _set_eval_frame


def install() -> None:
    core.set_eval_frame = _set_eval_frame
    _Cache.clear = _clear
    _StaticFunction.__call__ = _call_static


def uninstall() -> None:
    if is_installed():
        core.set_eval_frame = _paddles_set_eval_frame
        _Cache.clear = _paddles_clear
        del _StaticFunction.__call__
        _drop_entries()
